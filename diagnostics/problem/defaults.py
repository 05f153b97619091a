"""The defaults of a request, from the model, the truth and the equation."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from ...core.grid import Grid, as_product
from ...core.space import Space
from ...errors import RequestError
from ...models.metadata import ModelMetadata
from ...models.task import MAX_VALUES, MIN_POINTS, one_or_each
from ...solvers.equation import Equation
from ...solvers.fourier import highest_mode
from ...solvers.registry import get_equation
from . import limits
from .modes import MODE_FIELDS, default_modes
from .sources import Fields, has_state, main_argument, main_source, named_inputs
from .spaces import declared_for, declared_space, grid_axes, on_points_of, plain_space

DEFAULT_DEMOS = 5
_BANDWIDTH = {1: 16, 2: 8, 3: 4}
# A base state with more points than this is a fine picture of a function, and no model's grid.
_MAX_GRID_FROM_BASE = 1024
_SETUP_FIELDS = ("n", "length", "channels", "horizon")


def resolved_fields(
    own: Fields, extra: Fields, card: ModelMetadata, truth: ModelMetadata | None
) -> dict[str, Any]:
    """`own` has every field of a request, and `extra` the options of the model."""
    equation = get_equation(own["equation"]) if own["equation"] else None
    if equation and card.equation not in (None, equation.name):
        raise RequestError(
            f"model {card.name!r} is for {card.equation}, not {equation.name}; "
            f"choose a model of {equation.name}"
        )
    asked = {name: value for name, value in own.items() if value is not None}
    limits.check_what_is_given(asked, card)
    if "inputs" in asked and not named_inputs(asked):
        asked |= {"states": asked.pop("inputs"), "horizon": 0.0}
    declared = {name: _declared(name, asked, card, truth) for name in _SETUP_FIELDS}
    horizon = _horizon(declared["horizon"], equation) if has_state(asked) else 0.0
    space = _space(asked, declared, equation, is_map=not (horizon or equation))
    bases = "space" not in asked and (card.bases or (truth and truth.bases)) or space.basis_names
    basis, count = _basis(asked["basis"], bases), main_source(asked).count
    fields: dict[str, Any] = dict.fromkeys(own) | defaults(equation, card, space, basis, count)
    fields |= {"base_seed": own["seed"]} | asked | _options(own, extra, card, equation)
    if asked.keys() & {"states", "data"} or not has_state(asked):
        fields["base"] = None
    fields |= {
        "model": card.name,
        "truth": truth and truth.name,
        "n": one_or_each(space.shape) if min(space.shape) >= MIN_POINTS else None,
        "length": one_or_each(space.length) if isinstance(space, Grid) else 1.0,
        "channels": space.given_channels,
        "horizon": horizon,
        "basis": basis,
    }
    if equation and not (truth or "data" in asked):
        equation.check(fields["eta"])
        guessed = [name for name in ("horizon", "length") if declared[name] is None]
        fields["assumed"] = own["assumed"] or tuple(guessed if equation.horizon else ())
    limits.check_resolved(fields, asked, space, card, truth)
    return fields


def defaults(
    equation: Equation[Any] | None,
    card: ModelMetadata | None,
    space: Space,
    basis: str = "fourier",
    count: int = 1,
) -> dict[str, Any]:
    """The defaults that depend on the equation, the model or the space."""
    usual = equation.default_bandwidth if equation else _BANDWIDTH[space.dimensions]
    return default_modes(space, basis, count) | {
        "eta": equation.parameter.default if equation else None,
        "base": next(iter(equation.base_states)) if equation else "random",
        "demos": min(DEFAULT_DEMOS, card.max_demos) if card else DEFAULT_DEMOS,
        "bandwidth": max(
            1, min((card and card.bandwidth) or usual, highest_mode(min(space.shape)))
        ),
    }


def _declared(name: str, asked: Fields, card: ModelMetadata, truth: ModelMetadata | None) -> Any:
    """The value that the request, the model and the truth agree on, if any of them gives one."""
    value, origin = asked.get(name), "got"
    for role, owner in (("model", card), ("truth", truth)):
        if (fixed := getattr(owner, name, None)) is None:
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
    asked: Fields, declared: Fields, equation: Equation[Any] | None, *, is_map: bool
) -> Space:
    """That of the state, or of a map's main input."""
    name, source, channels = main_argument(asked), main_source(asked), declared["channels"]
    given, shape = declared_for(asked.get("space"), name), source.shape
    field = name or next((each for each in ("data", "states") if each in asked), "base")
    if given and shape is None:
        space = given.with_channels(channels or given.given_channels)
    elif given and shape is not None:
        what = f"each frame of `{field}`" if field == "data" else f"each of `{field}`"
        space = declared_space(given, shape, what, channels, is_complex=source.is_complex)
    elif is_map and shape is not None:
        like = Grid(declared["n"], declared["length"] or 1.0) if declared["n"] else None
        found = like and on_points_of(like, shape, is_complex=source.is_complex)
        if like and not (found or name):
            found = _grid(asked, declared, equation, field)
        space = found or plain_space(
            shape, channels, declared["length"] or 1.0, is_complex=source.is_complex
        )
    else:
        space = _grid(asked, declared, equation, field)
    if given and declared["n"] and not _same(declared["n"], space.shape):
        raise RequestError(f"n is {as_product(declared['n'])}, and `space` is {space!r}")
    if isinstance(given, Grid) and declared["length"] and set(given.length) == {1.0}:
        stretched = Grid(given.shape, declared["length"], mask=given.mask)
        space = stretched.with_channels(space.given_channels, is_complex=space.is_complex)
    if space.size > MAX_VALUES:
        raise RequestError(f"a state may hold {MAX_VALUES:,} values, and these hold {space.size:,}")
    return space


def _grid(asked: Fields, declared: Fields, equation: Equation[Any] | None, field: str) -> Grid:
    n, channels, source = declared["n"], declared["channels"], main_source(asked)
    usual = equation.default_grid if equation else Equation.default_grid
    if equation and (channels or source.is_complex) and not usual.channels:
        cause = "is real, and these states are complex" if source.is_complex else "has one field"
        remedy = " and no channels; drop that axis" * (not source.is_complex)
        raise RequestError(f"{equation.name} {cause}{remedy}")
    channels = channels or usual.channels
    axes = usual.dimensions if equation else np.size(n) if isinstance(n, tuple) else None
    if source.shape is not None:
        if not equation and len(source.shape) > 1 and source.shape[0] == 1:
            channels = channels or 1
        points = grid_axes(source.shape, channels, axes, field)
        axes = len(points)
        needed = 2 * max(asked.get(name, 0) for name in MODE_FIELDS)
        is_picture = equation and field == "base" and axes == 1
        if n is None and not (
            is_picture and not max(needed, 15) < points[0] <= _MAX_GRID_FROM_BASE
        ):
            n = points
    n = n or usual.shape
    axes = axes or max(np.size(n), np.size(declared["length"]))
    if np.size(n) not in (1, axes):
        raise RequestError(f"n has {np.size(n)} numbers, and the states have {axes} axes in space")
    grid = Grid(tuple(np.broadcast_to(n, axes)), declared["length"] or usual.length)
    return grid.with_channels(channels, is_complex=source.is_complex)


def _basis(asked: str, offered: tuple[str, ...]) -> str:
    """The field's default stands for whichever basis suits the space."""
    if asked not in (*offered, "fourier"):
        raise RequestError(f"this space has no {asked} basis; use {', '.join(offered)}")
    return asked if asked in offered else offered[0]


def _horizon(declared: float | None, equation: Equation[Any] | None) -> float:
    """Time is counted in steps where nobody says how long one is."""
    usual = equation.horizon if equation else 1.0
    if declared is None or declared == usual:
        return usual
    if usual == 0:
        raise RequestError(f"{equation and equation.name} is a steady problem and takes no horizon")
    if equation and declared < 1e-30:
        raise RequestError(f"horizon must be positive, got {declared:g}")
    return declared


def _options(
    own: Fields, extra: Fields, card: ModelMetadata, equation: Equation[Any] | None
) -> dict[str, Any]:
    try:
        return card.options.model_validate(extra).model_dump()
    except ValidationError as error:
        names = [equation.parameter.name] if equation else []
        names += [
            each for each in (*own, *card.options.model_fields) if each not in ("notes", "assumed")
        ]
        raise RequestError.of(error, dict.fromkeys(names)) from None
