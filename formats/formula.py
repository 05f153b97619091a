"""A typed formula in x to a base state. The text is parsed and walked, never executed."""

import ast
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from ..errors import StateError
from ..solvers.fourier import grid
from .formula_text import FormulaText
from .resampling import seam_notes
from .state import BaseState
from .variables import counted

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
_DECIMAL_COMMA = "a comma only separates a function's arguments; write a decimal point, as in 0.5"
_TOO_DEEP = f"the formula nests more than {MAX_DEPTH} operations"
_BRACKETS = "put each comparison beside & or | in brackets, as in (x > 0.2) & (x < 0.4)"


def evaluate_formula(text: str, dimensions: int = 1) -> BaseState:
    """Sample text such as `0.5*sin(2*pi*x)`. Each of x, y and z runs over [0, 1)."""
    formula, tree = _parse(text, 3)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    needed = [count for count, name in enumerate("xyz", 1) if name in used]
    dimensions = max(1, dimensions, *needed)
    points = FORMULA_POINTS if dimensions == 1 else _FIELD_POINTS[dimensions]
    axes = [grid(points)] * dimensions
    mesh = dict(zip("xyz", np.meshgrid(*axes, indexing="ij"), strict=False))
    with np.errstate(all="ignore"):
        result = _evaluate(formula, tree, mesh, depth=0)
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


def check_formula(text: str, dimensions: int | None) -> None:
    """Refuse a mistake, or a coordinate that a state with so many axes lacks."""
    _parse(text, dimensions or 3)


def _parse(text: str, dimensions: int) -> tuple[FormulaText, ast.expr]:
    if len(text) > MAX_LENGTH:
        raise StateError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    formula = FormulaText.of(text)
    if not formula.source:
        raise StateError("the formula is empty; try 0.5*sin(2*pi*x)")
    formula.check([*"xyz"[:dimensions], *CONSTANTS], FUNCTIONS, ALLOWED)
    try:
        tree = ast.parse(formula.source, mode="eval").body
    except SyntaxError as error:
        cause = error.msg.partition(";")[0]
        raise formula.mistake((error.offset or 1) - 1, f"it cannot be parsed ({cause})") from None
    except (RecursionError, MemoryError):
        raise StateError(_TOO_DEEP) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple):
            raise formula.mistake(node.elts[0].end_col_offset or 0, _DECIMAL_COMMA)
        # & and | bind more tightly than <, so x > 0.2 & x < 0.4 is not what it seems.
        if _is_logic(node) and not all(
            isinstance(side, ast.Compare | ast.operator) or _is_logic(side)
            for side in ast.iter_child_nodes(node)
        ):
            raise formula.mistake(node.col_offset, _BRACKETS)
    return formula, tree


def _is_logic(node: ast.AST) -> TypeGuard[ast.BinOp]:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _evaluate(
    formula: FormulaText, node: ast.expr, mesh: dict[str, np.ndarray], depth: int
) -> np.ndarray:
    """A node's value as a float array, so that no step costs more than a pass over the points."""
    if depth > MAX_DEPTH:
        raise StateError(_TOO_DEEP)

    def apply(function: Function, *operands: ast.expr) -> np.ndarray:
        result = function(*(_evaluate(formula, operand, mesh, depth + 1) for operand in operands))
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
            sides = [_evaluate(formula, side, mesh, depth + 1) for side in (first, *others)]
            holds = np.ones_like(mesh["x"])
            for comparison, lower, upper in zip(ops, sides, sides[1:], strict=False):
                holds *= OPERATORS[type(comparison)](lower, upper)
            return holds
        case ast.Call(ast.Name(id=name), arguments, []) if name in FUNCTIONS:
            function, count = FUNCTIONS[name]
            if len(arguments) != count:
                what = f"{name} takes {counted(count, 'argument')}, not {len(arguments)}"
                if len(arguments) > count:
                    what += f"; {_DECIMAL_COMMA}"
                raise formula.mistake(node.col_offset, what)
            return apply(function, *arguments)
    raise formula.mistake(node.col_offset, f"this is not allowed; {ALLOWED}")
