"""The defaults of a problem, from the model, the solver and the equation."""

from typing import Any, NamedTuple

import numpy as np

from ..core.grid import Grid, as_product
from ..core.space import Space
from ..errors import RequestError
from ..models.metadata import ModelMetadata
from ..models.task import MAX_VALUES, MIN_POINTS, one_or_each
from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode
from ..solvers.registry import get_equation
from . import limits
from .checked import without_none
from .definition import CompleteDefinition, Definition
from .modes import MODE_FIELDS, default_modes
from .spaces import declared_for, declared_space, grid_axes, on_points_of, plain_space

DEFAULT_DEMOS = 5
_BANDWIDTH = {1: 16, 2: 8, 3: 4}
# A base state with more points than this is a fine picture of a function, and no model's grid.
_MAX_GRID_FROM_BASE = 1024


class _Declared(NamedTuple):
    """What the user, the model or the solver has fixed. Each is None if nobody has."""

    n: int | tuple[int, ...] | None
    length: float | tuple[float, ...] | None
    channels: int | None
    horizon: float | None


def completed(
    given: Definition, model: ModelMetadata, solver: ModelMetadata | None
) -> CompleteDefinition:
    """The definition with every default filled in. What cannot be measured is refused."""
    equation = get_equation(given.equation) if given.equation else None
    if equation and model.equation not in (None, equation.name):
        raise RequestError(
            f"model {model.name!r} is for {model.equation}, not {equation.name}; "
            f"choose a model of {equation.name}"
        )
    limits.check_what_is_given(given, model)
    if given.inputs is not None and not given.named_inputs:
        # A map of one argument is called like a step that takes no time.
        given = given.model_copy(update={"states": given.inputs, "inputs": None, "horizon": 0.0})
    declared = _Declared(*(_agreed(name, given, model, solver) for name in _Declared._fields))
    horizon = _horizon(declared.horizon, equation) if given.has_state else 0.0
    space = _space(given, declared, equation, is_map=not (horizon or equation))
    basis = _basis(given, space, model, solver)

    fields: dict[str, Any] = dict.fromkeys(Definition.model_fields) | {"base_seed": 0}
    fields |= defaults(equation, model, space, basis, given.source.count)
    fields |= without_none(dict(given))
    fields |= {
        "truth": solver.name if solver else None,
        "n": one_or_each(space.shape) if min(space.shape) >= MIN_POINTS else None,
        "length": one_or_each(space.length) if isinstance(space, Grid) else 1.0,
        "channels": space.given_channels,
        "horizon": horizon,
        "basis": basis,
    }
    if given.is_test_set:
        fields["base"] = None
    if equation and not solver and given.data is None:
        equation.check(fields["eta"])
        if equation.horizon and not given.assumed:
            guessed = [name for name in ("horizon", "length") if getattr(declared, name) is None]
            fields["assumed"] = tuple(guessed)
    definition = CompleteDefinition.model_construct(**fields)
    limits.check_completed(definition, given, space, model, solver)
    return definition


def defaults(
    equation: Equation[Any] | None,
    model: ModelMetadata | None,
    space: Space,
    basis: str = "fourier",
    count: int = 1,
) -> dict[str, Any]:
    """The defaults that depend on the equation, the model or the space."""
    bandwidth = equation.default_bandwidth if equation else _BANDWIDTH[space.dimensions]
    if model and model.bandwidth:
        bandwidth = model.bandwidth
    return default_modes(space, basis, count) | {
        "eta": equation.parameter.default if equation else None,
        "base": next(iter(equation.base_states)) if equation else "random",
        "demos": min(DEFAULT_DEMOS, model.max_demos) if model else DEFAULT_DEMOS,
        "bandwidth": max(1, min(bandwidth, highest_mode(min(space.shape)))),
    }


def _agreed(
    name: str, given: Definition, model: ModelMetadata, solver: ModelMetadata | None
) -> Any:
    """The value that the user, the model and the solver agree on, if any of them gives one."""
    value, origin = getattr(given, name), "got"
    for role, owner in (("model", model), ("truth", solver)):
        fixed = getattr(owner, name, None)
        if fixed is None:
            continue
        if value is not None and not _same(value, fixed):
            remedy = f"leave {name} out" if origin == "got" else "they must agree"
            raise RequestError(
                f"this {role}'s {name} is {as_product(fixed)}, {origin} {as_product(value)}; "
                f"{remedy}"
            )
        value, origin = fixed, "and the model's is"
    return value


def _same(a: Any, b: Any) -> bool:
    comparable = np.size(a) == np.size(b) or 1 in (np.size(a), np.size(b))
    return comparable and np.allclose(a, b, rtol=1e-6, atol=0)


def _space(
    given: Definition, declared: _Declared, equation: Equation[Any] | None, *, is_map: bool
) -> Space:
    """The space of a state, or of a map's main input."""
    name, source = given.main_argument, given.source
    shape, is_complex = source.shape, source.is_complex
    stated = declared_for(given.space, name)
    field = name or next((each for each in ("data", "states") if given.gives(each)), "base")
    if stated and shape is None:
        space = stated.with_channels(declared.channels or stated.given_channels)
    elif stated and shape is not None:
        what = f"each frame of `{field}`" if field == "data" else f"each of `{field}`"
        space = declared_space(stated, shape, what, declared.channels, is_complex=is_complex)
    elif is_map and shape is not None:
        length, found = declared.length or 1.0, None
        if declared.n:
            found = on_points_of(Grid(declared.n, length), shape, is_complex=is_complex)
        if declared.n and not found and not name:
            found = _grid(given, declared, equation, field)
        space = found or plain_space(shape, declared.channels, length, is_complex=is_complex)
    else:
        space = _grid(given, declared, equation, field)
    if stated and declared.n and not _same(declared.n, space.shape):
        raise RequestError(f"n is {as_product(declared.n)}, and `space` is {space!r}")
    if isinstance(stated, Grid) and declared.length and set(stated.length) == {1.0}:
        stretched = Grid(stated.shape, declared.length, mask=stated.mask)
        space = stretched.with_channels(space.given_channels, is_complex=space.is_complex)
    if space.size > MAX_VALUES:
        raise RequestError(f"a state may hold {MAX_VALUES:,} values, and these hold {space.size:,}")
    return space


def _grid(
    given: Definition, declared: _Declared, equation: Equation[Any] | None, field: str
) -> Grid:
    """The plain grid of states that no space was given for."""
    n, source = declared.n, given.source
    usual = equation.default_grid if equation else Equation.default_grid
    if equation and not usual.channels:
        if source.is_complex:
            raise RequestError(f"{equation.name} is real, and these states are complex")
        if declared.channels:
            raise RequestError(f"{equation.name} has one field and no channels; drop that axis")
    channels = declared.channels or usual.channels
    axes = len(n) if isinstance(n, tuple) else None
    if equation:
        axes = usual.dimensions
    if source.shape is not None:
        if not equation and len(source.shape) > 1 and source.shape[0] == 1:
            channels = channels or 1
        points = grid_axes(source.shape, channels, axes, field)
        axes = len(points)
        is_a_line_for_our_solver = equation and field == "base" and axes == 1
        if n is None and (not is_a_line_for_our_solver or _can_be_a_grid(points[0], given)):
            n = points
    n = n or usual.shape
    axes = axes or max(np.size(n), np.size(declared.length or 1))
    if np.size(n) not in (1, axes):
        raise RequestError(f"n has {np.size(n)} numbers, and the states have {axes} axes in space")
    grid = Grid(tuple(np.broadcast_to(n, axes)), declared.length or usual.length)
    return grid.with_channels(channels, is_complex=source.is_complex)


def _can_be_a_grid(points: int, given: Definition) -> bool:
    """Whether a base state's own points resolve the modes that are asked for."""
    highest = max(getattr(given, name) or 0 for name in MODE_FIELDS)
    return max(2 * highest, 15) < points <= _MAX_GRID_FROM_BASE


def _basis(
    given: Definition, space: Space, model: ModelMetadata, solver: ModelMetadata | None
) -> str:
    """The basis that is asked for. The default, `fourier`, stands for whichever suits the space."""
    offered = space.basis_names
    if given.space is None:
        offered = model.bases or (solver.bases if solver else ()) or offered
    if given.basis in offered:
        return given.basis
    if given.basis != "fourier":
        raise RequestError(f"this space has no {given.basis} basis; use {', '.join(offered)}")
    return offered[0]


def _horizon(declared: float | None, equation: Equation[Any] | None) -> float:
    """The time of one step. It is 1 where nobody says how long a step is."""
    usual = equation.horizon if equation else 1.0
    if declared is None or declared == usual:
        return usual
    if equation and usual == 0:
        raise RequestError(f"{equation.name} is a steady problem and takes no horizon")
    if equation and declared < 1e-30:
        raise RequestError(f"horizon must be positive, got {declared:g}")
    return declared
