"""The defaults of a request, from the model, the truth and the equation, and its limits."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from ...core.grid import Grid, as_product
from ...errors import RequestError
from ...formats import store
from ...formats.given import Given
from ...models.card import ModelCard
from ...models.task import MAX_VALUES, MIN_POINTS, one_or_each
from ...solvers.equation import Equation
from ...solvers.fourier import highest_mode
from ...solvers.registry import get_equation
from .sample import given_shape

if TYPE_CHECKING:
    from .request import AuditRequest

MAX_STATES = 10_000
MAX_COLUMNS = 2048
DEFAULT_DEMOS = 5
MODE_FIELDS = ("bandwidth", "modes", "max_mode")
# By the number of dimensions: about 32, 112 and 122 columns in the map.
_MODES = {1: 16, 2: 6, 3: 3}
_MAX_MODE = 40
_BANDWIDTH = {1: 16, 2: 8, 3: 4}
# A base state with more points than this is a fine picture of a function, and no model's grid.
_MAX_GRID_FROM_BASE = 1024

Fields = dict[str, Any]


def resolved_fields(request: "AuditRequest", card: ModelCard, truth: ModelCard | None) -> Fields:
    equation = get_equation(request.equation) if request.equation else None
    if equation and card.equation not in (None, equation.name):
        raise RequestError(
            f"model {card.name!r} is for {card.equation}, not {equation.name}; "
            f"choose a model of {equation.name}"
        )
    if request.base is not None and request.states is not None:
        raise RequestError("give either `base`, one state, or `states`, a test set")
    asked = {name: value for name, value in request.__dict__.items() if value is not None}
    declared = {name: _declared(name, asked, card, truth) for name in _SETUP_FIELDS}
    grid, count = _grid(request, declared, equation)
    fields: Fields = dict.fromkeys(request.__dict__) | defaults(
        equation, card, grid, request.basis, count
    )
    fields |= {"base_seed": request.seed} | asked | _options(request, card, equation)
    if request.states is not None:
        fields["base"] = None
    fields |= {
        "model": card.name,
        "truth": truth and truth.name,
        "n": one_or_each(grid.shape),
        "length": one_or_each(grid.length),
        "channels": grid.channels,
        "horizon": _horizon(declared["horizon"], equation),
    }
    if equation and not truth:
        equation.check(fields["eta"])
        guessed = [name for name in ("horizon", "length") if declared[name] is None]
        fields["assumed"] = request.assumed or tuple(guessed if equation.horizon else ())
    for role, owner in (("model", card), ("truth", truth)):
        if owner and owner.takes_eta and fields["eta"] is None:
            raise RequestError(f"the {role} takes a second argument; give its value as `eta`")
    _check_states(fields, equation, count)
    _check_prompt(fields, asked, card, truth, grid)
    _check_modes(fields, grid, count)
    return fields


def defaults(
    equation: Equation[Any] | None,
    card: ModelCard | None,
    grid: Grid,
    basis: str = "fourier",
    count: int = 1,
) -> Fields:
    """The defaults that depend on the equation, the model or the grid."""
    highest, axes = _highest(grid, basis, count), 1 if basis == "pod" else grid.dimensions
    usual = equation.default_bandwidth if equation else _BANDWIDTH[grid.dimensions]
    modes = min(_MODES[axes], highest)
    while modes > 1 and _columns(grid, basis, modes) > MAX_COLUMNS:
        modes -= 1
    return {
        "eta": equation.parameter.default if equation else None,
        "base": next(iter(equation.base_states)) if equation else "random",
        "demos": min(DEFAULT_DEMOS, card.max_demos) if card else DEFAULT_DEMOS,
        "bandwidth": min((card and card.bandwidth) or usual, highest_mode(min(grid.shape))),
        "modes": modes,
        "max_mode": min(_MAX_MODE, highest) if axes == 1 and not grid.channels else modes,
    }


_SETUP_FIELDS = ("n", "length", "channels", "horizon")


def _declared(name: str, asked: Fields, card: ModelCard, truth: ModelCard | None) -> Any:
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


def _grid(
    request: "AuditRequest", declared: Fields, equation: Equation[Any] | None
) -> tuple[Grid, int]:
    """The grid, and the number of states."""
    n, channels = declared["n"], declared["channels"]
    usual = equation.default_grid if equation else Equation.default_grid
    if equation and channels and not usual.channels:
        raise RequestError(f"{equation.name} has one field and no channels; drop that axis")
    channels = channels or usual.channels
    count, shape = given_shape(request)
    axes = usual.dimensions if equation else np.size(n) if isinstance(n, tuple) else None
    if shape is not None:
        space = _space(shape, channels, axes, "base" if request.states is None else "states")
        axes = len(space)
        needed = 2 * max(getattr(request, name) or 0 for name in MODE_FIELDS)
        is_picture = equation and request.states is None and axes == 1
        if n is None and not (is_picture and not max(needed, 15) < space[0] <= _MAX_GRID_FROM_BASE):
            n = space
    n = n or usual.shape
    axes = axes or max(np.size(n), np.size(declared["length"]))
    if np.size(n) not in (1, axes):
        raise RequestError(f"n has {np.size(n)} numbers, and the states have {axes} axes in space")
    grid = Grid(tuple(np.broadcast_to(n, axes)), declared["length"] or usual.length, channels)
    if grid.size > MAX_VALUES:
        raise RequestError(f"a state may hold {MAX_VALUES:,} values, and these hold {grid.size:,}")
    if shape not in (None, grid.state_shape) and request.basis != "fourier":
        raise RequestError(
            f"expected states of shape {grid.state_shape}, got {shape}; only periodic states are "
            "resampled, so give them on the model's grid"
        )
    return grid, count


def _space(shape: tuple[int, ...], channels: int | None, axes: int | None, field: str) -> Any:
    space = shape[1:] if channels else shape
    if (
        len(space) in ([axes] if axes else (1, 2, 3))
        and min(space) >= MIN_POINTS
        and shape[: len(shape) - len(space)] == ((channels,) if channels else ())
    ):
        return space
    names = {1: ["n"], 2: ["nx", "ny"], 3: ["nx", "ny", "nz"]}.get(axes or 0, ["nx", "…"])
    expected = ", ".join([str(channels)] * bool(channels) + names)
    remedy = f"each axis in space needs {MIN_POINTS} or more points"
    if 1 in shape:
        remedy = "drop its axes of length 1" + ("" if axes else ", or give channels=1")
    elif channels and shape[-1] == channels:
        remedy = "move the channels to the front"
    elif channels:
        remedy = "set `channels` to the length of that first axis"
    elif not axes and len(shape) > 1 and (len(shape) > 3 or min(shape[1:]) >= MIN_POINTS):
        remedy = f"if the first axis holds fields, give channels={shape[0]}"
    elif not axes and len(shape) > 1:
        remedy = "if an axis holds fields, move it to the front and give `channels`"
    elif axes and len(shape) > axes:
        remedy = "a stack is given as `states`" if field == "base" else "take one frame of each"
    elif field == "states":
        remedy = "the first axis counts the states, and a single one is given as `base`"
    each = "each state of `states`" if field == "states" else "`base`"
    raise RequestError(f"expected the shape ({expected}) for {each}, got {shape}; {remedy}")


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


def _options(request: "AuditRequest", card: ModelCard, equation: Equation[Any] | None) -> Fields:
    try:
        return card.options.model_validate(request.model_extra).model_dump()
    except ValidationError as error:
        known = [*type(request).model_fields, *card.options.model_fields]
        names = [equation.parameter.name] if equation else []
        names += [name for name in known if name not in ("notes", "assumed")]
        raise RequestError.of(error, dict.fromkeys(names)) from None


def _check_states(fields: Fields, equation: Equation[Any] | None, count: int) -> None:
    base, names = fields["base"], [*(equation.base_states if equation else ()), "random"]
    if isinstance(base, str) and base not in names and not store.is_id(base):
        choices = ", ".join(names)
        raise RequestError(
            f"unknown base {base[:80]!r}; choose from {choices}, or an uploaded state's id"
        )
    if count > MAX_STATES:
        raise RequestError(f"a test set has up to {MAX_STATES:,} states, got {count:,}")
    if fields["shown"] is not None and fields["shown"] >= count:
        raise RequestError(f"shown must be from 0 to {count - 1}, got {fields['shown']}")
    if fields["basis"] == "pod" and count < 2:
        raise RequestError("the pod basis is made from `states`; give two or more")


def _check_prompt(
    fields: Fields, asked: Fields, card: ModelCard, truth: ModelCard | None, grid: Grid
) -> None:
    misleads = fields["corruption"] and fields["corruption_kind"] != "noise" and card.uses_prompt
    if prompt := fields["prompt"]:
        if not card.uses_prompt:
            raise RequestError(f"{card.name} is a FixedOperator, which takes no prompt")
        shapes = [side.values.shape if isinstance(side, Given) else () for side in prompt]
        if shapes[0] != shapes[1] or shapes[0][1:] != grid.state_shape:
            raise RequestError(
                f"expected a prompt of two stacks of shape (demos, {str(grid.state_shape)[1:]}, "
                f"got {shapes[0]} and {shapes[1]}; give the demos on the model's grid"
            )
        fields["demos"] = asked.get("demos", shapes[0][0])
        if fields["demos"] > shapes[0][0]:
            raise RequestError(
                f"the prompt has {shapes[0][0]} demos, and demos is {fields['demos']}"
            )
    if misleads and truth and not (truth.takes_eta and (card.trained_range or fields["equation"])):
        raise RequestError(
            "this corruption solves the demos at another η, so it needs a truth f(u, eta) and the "
            "model's trained_range; use corruption_kind noise"
        )
    if fields["demos"] > card.max_demos:
        raise RequestError(f"{card.name} holds up to {card.max_demos} demos, got {fields['demos']}")


def _check_modes(fields: Fields, grid: Grid, count: int) -> None:
    for name in MODE_FIELDS:
        basis = "fourier" if name == "bandwidth" else fields["basis"]
        if fields[name] > (highest := _highest(grid, basis, count)):
            where = (
                f"for {count} states" if basis == "pod" else f"on {as_product(grid.shape)} points"
            )
            raise RequestError(f"{name} must be from 1 to {highest} {where}, got {fields[name]}")
        if basis == "sine" and fields[name] ** 2 < grid.dimensions:
            raise RequestError(f"{name} must be 2 or more: no product of sines has |k| = 1")
        if name != "bandwidth" and (columns := _columns(grid, basis, fields[name])) > MAX_COLUMNS:
            raise RequestError(
                f"{name} = {fields[name]} means about {columns:,} columns; the limit is "
                f"{MAX_COLUMNS:,}"
            )


def _highest(grid: Grid, basis: str, count: int) -> int:
    if basis == "pod":
        return min(count, grid.size)
    return highest_mode(min(grid.shape)) if basis == "fourier" else min(grid.shape) - 1


def _columns(grid: Grid, basis: str, radius: int) -> int:
    """The volume of the ball of wave vectors, or of its positive part between walls."""
    if basis == "pod":
        return radius
    volume: float = (2, np.pi, 4 * np.pi / 3)[grid.dimensions - 1] * radius**grid.dimensions
    return round((grid.channels or 1) * volume / (1 if basis == "fourier" else 2**grid.dimensions))
