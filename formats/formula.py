"""A typed formula in x to a base state. The text is parsed and walked, never executed."""

import ast
import re
from collections.abc import Callable

import numpy as np

from ..errors import StateError
from ..solvers.fourier import grid
from .resampling import seam_notes
from .state import BaseState

FORMULA_POINTS = 2000
_FIELD_POINTS = {2: 256, 3: 64}
MAX_LENGTH = 1000
MAX_DEPTH = 100

Function = Callable[..., np.ndarray]

CONSTANTS = {"pi": np.pi, "e": np.e}
# Each with its number of arguments.
FUNCTIONS: dict[str, tuple[Function, int]] = {
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tan": (np.tan, 1),
    "atan": (np.arctan, 1),
    "sinh": (np.sinh, 1),
    "cosh": (np.cosh, 1),
    "tanh": (np.tanh, 1),
    "sech": (lambda value: 1 / np.cosh(value), 1),
    "exp": (np.exp, 1),
    "log": (np.log, 1),
    "sqrt": (np.sqrt, 1),
    "abs": (np.abs, 1),
    "sign": (np.sign, 1),
    "floor": (np.floor, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (np.where, 3),
}
OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}
ALLOWED = (
    f"a formula may use numbers, x, y, z, {', '.join(CONSTANTS)}, + - * / % ^, < <= > >=, & | "
    f"and {', '.join(FUNCTIONS)}"
)
# Python's own ^ binds more loosely than +, so it is replaced before parsing.
SPELLINGS = str.maketrans(
    {
        "^": "**",
        "π": "pi",
        "−": "-",
        "×": "*",
        "·": "*",
        "²": "**2",
        "³": "**3",
        "≤": "<=",
        "≥": ">=",
    }
)
# A name and an equals sign in front, a library's prefix, and the dot of MATLAB's .* ./ and .^
PASTED = re.compile(
    r"^\w+ ?(\([xyzt0, ]+\))? ?=(?!=)|\b(np|numpy|jnp|math|torch)\.(?=[a-z])|\.(?=[*/^])"
)
_DECIMAL_COMMA = "a comma only separates a function's arguments; write a decimal point, as in 0.5"
_BRACKETS = "put each comparison beside & or | in brackets, as in (x > 0.2) & (x < 0.4)"


def evaluate_formula(text: str, dimensions: int = 1) -> BaseState:
    """Sample text such as `0.5*sin(2*pi*x)`. Each of x, y and z runs over [0, 1)."""
    tree = _parse(text)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    dimensions = max(dimensions, *(count for count, name in enumerate("xyz", 1) if name in used), 1)
    points = FORMULA_POINTS if dimensions == 1 else _FIELD_POINTS[dimensions]
    mesh = dict(zip("xyz", np.meshgrid(*[grid(points)] * dimensions, indexing="ij"), strict=False))
    with np.errstate(all="ignore"):
        result = _evaluate(tree, mesh, depth=0)
    values = np.broadcast_to(result, mesh["x"].shape).astype(np.float64)
    if not np.isfinite(values).all():
        point = int(np.argmin(np.isfinite(values)))
        where = ", ".join(f"{name} = {axis.flat[point]:g}" for name, axis in mesh.items())
        raise StateError(
            f"the formula gives {values.flat[point]} at {where}; it must be finite and real"
        )
    note = f"Sampled the formula on {' × '.join([str(points)] * dimensions)} points of [0, 1)."
    if dimensions > 1:
        return BaseState(
            values, (note, "The formula's coordinates are shares of the domain's length.")
        )
    return BaseState(values, (note, *seam_notes(values)))


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise StateError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    source = PASTED.sub("", " ".join(text.split())).translate(SPELLINGS).strip()
    if not source:
        raise StateError("the formula is empty; try 0.5*sin(2*pi*x)")
    if "#" in source:
        raise StateError(f"'#' is not allowed; {ALLOWED}")
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise StateError(
            f"the formula cannot be parsed; close every bracket and write products out, "
            f"as in 2*pi*x; {ALLOWED}"
        ) from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple) and re.search(r"\d,\d", source):
            raise StateError(_DECIMAL_COMMA)
        # & and | bind more tightly than <, so x > 0.2 & x < 0.4 is not what it seems.
        if _is_logic(node) and not all(
            isinstance(side, ast.Compare | ast.operator) or _is_logic(side)
            for side in ast.iter_child_nodes(node)
        ):
            raise StateError(_BRACKETS)
    return tree


def _is_logic(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _evaluate(node: ast.expr, mesh: dict[str, np.ndarray], depth: int) -> np.ndarray:
    """Every value is a float array, so no step costs more than one pass over the points."""
    if depth > MAX_DEPTH:
        raise StateError(f"the formula nests more than {MAX_DEPTH} operations")

    def apply(function: Function, *operands: ast.expr) -> np.ndarray:
        result = function(*(_evaluate(operand, mesh, depth + 1) for operand in operands))
        return np.asarray(result, dtype=np.float64)

    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return np.asarray(float(str(number)))  # through text, a huge integer becomes inf
        case ast.Name(id=name) if name in mesh:
            return mesh[name]
        case ast.Name(id=name) if name in CONSTANTS:
            return np.asarray(CONSTANTS[name])
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return apply(OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return apply(OPERATORS[type(op)], left, right)
        case ast.Compare(first, ops, others) if all(type(op) in OPERATORS for op in ops):
            sides = [_evaluate(side, mesh, depth + 1) for side in (first, *others)]
            holds = np.ones_like(mesh["x"])
            for comparison, lower, upper in zip(ops, sides, sides[1:], strict=False):
                holds *= OPERATORS[type(comparison)](lower, upper)
            return holds
        case ast.Call(ast.Name(id=name), arguments, []) if name in FUNCTIONS:
            function, count = FUNCTIONS[name]
            if len(arguments) != count:
                hint = f"; {_DECIMAL_COMMA}" * (len(arguments) > count)
                raise StateError(f"{name} takes {count} argument(s), not {len(arguments)}{hint}")
            return apply(function, *arguments)
    raise StateError(f"{_describe(node)} is not allowed; {ALLOWED}")


def _describe(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), keywords=[]):
            return repr(name[:40])
        case ast.Constant(value=value):
            return repr(value)[:40]
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.BoolOp(op=op):
            return f"the operator {type(op).__name__}"
    return f"Python's {type(node).__name__} syntax"
