"""Which axes of an array are space, and which hold samples, frames and channels."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..errors import StateError
from .coordinates import Coordinates
from .looks import label_end, moves_gently, smoothest_axis, starts_with_positions
from .names import names_channel, names_sample, names_time, names_wavenumber, space_rank
from .state import MIN_POINTS
from .variables import Question, Variable, listed
from .wanted import Wanted


@dataclass(frozen=True)
class Axes:
    # In the order x, y, z.
    space: list[int]
    sample: int | None = None
    frame: int | None = None
    channel: int | None = None
    # False where only the order of the axes says that `frame` is time.
    knows_time: bool = False


def axes_of(state: Variable, found: Coordinates, wanted: Wanted) -> Axes:
    if spectral := state.axes_named(names_wavenumber):
        raise StateError(
            f"{state.label} runs along {listed([state.axis_names[a] for a in spectral])}, so it "
            "holds spectral coefficients; save its values on a grid"
        )
    space = _named_space(state, found, wanted) or _guessed_space(state, found, wanted)
    others = [axis for axis in state.long_axes if axis not in space]
    frame = _time_axis(state, others, found)
    if wanted.axis is None and not any(state.axis_names):
        _check_twins(state, space, [axis for axis in others if axis != frame])
    others = [axis for axis in others if axis != frame]
    channel = _channel_axis(state, others, space, frame, wanted)
    others = sorted(
        set(others) - {channel}, key=lambda a: (a not in state.axes_named(names_sample), a)
    )
    if len(others) + (frame is not None) > 2:
        raise StateError(
            f"{state.label} has shape {state.shape}: more axes than sample, time and "
            f"{len(space)} in space; give `dimensions` or `channels`"
        )
    if frame is not None or len(others) != 1:
        sample, second = [*others, None, None][:2]
        return Axes(space, sample, second if frame is None else frame, channel, frame is not None)
    # A lone unnamed axis is a batch or a trajectory, whichever the user says.
    [lone] = others
    after_one_sample = lone > 0 and state.shape[0] == 1 and len(state.shape) > len(space) + 1
    if wanted.stack:
        is_time = after_one_sample and wanted.frame is not None
    else:
        is_time = after_one_sample or wanted.frame is not None
    if is_time and not wanted.sample:
        return Axes(space, None, lone, channel)
    return Axes(space, lone, None, channel)


def _check_twins(state: Variable, space: list[int], others: list[int]) -> None:
    """Where sizes cannot tell space from samples, the values may speak against the usual order."""
    for axis, twin in product(space, others):
        same = state.shape[axis] == state.shape[twin]
        if same and moves_gently(state, twin) and not moves_gently(state, axis):
            starts = sorted({min(space), min({*space, twin} - {axis})})
            if len(starts) > 1:
                raise Question(
                    f"space could run along several axes of {state.label}, whose shape is "
                    f"{state.shape}",
                    [f"{state.path}:axis={start}" for start in starts],
                )


def _named_space(state: Variable, found: Coordinates, wanted: Wanted) -> list[int]:
    """By the names of the axes, or else by the coordinates beside the array."""
    ranks = {axis: space_rank(name) for axis, name in enumerate(state.axis_names)}
    space = [a for rank in range(3) for a in state.long_axes if ranks.get(a) == rank]
    if wanted.axis is not None and len(space) < 2:
        return []
    if not space and len(found.grids) > 1:
        fits = [
            [*axes]
            for axes in product(*(grid.axes for grid in found.grids))
            if len(set(axes)) == len(axes)
        ]
        # Where sizes are equal, space is the last run of axes, in the array's own order.
        space = max(fits, key=lambda a: (-np.ptp(a), max(a), a == sorted(a)), default=[])
    if space and wanted.dimensions not in (None, len(space)):
        count = {1: "one space dimension"}.get(wanted.dimensions or 0, f"{wanted.dimensions}")
        raise StateError(
            f"{state.label} of shape {state.shape} varies in {len(space)} space dimensions, and "
            f"not in {count}; set dimensions to {len(space)}, or save a slice of it"
        )
    return space


def _guessed_space(state: Variable, found: Coordinates, wanted: Wanted) -> list[int]:
    count, shape = wanted.dimensions or 1, state.shape
    if wanted.axis is not None:
        if wanted.axis + count > len(shape):
            raise StateError(f"{state.label} has axes 0 to {len(shape) - 1}, not {wanted.axis}")
        return [*range(wanted.axis, wanted.axis + count)]
    if len(state.long_axes) < count:
        raise StateError(f"{state.label} has the shape {shape}, which has no {count} axes in space")
    axes = [axis for axis in state.long_axes if shape[axis] >= MIN_POINTS]
    if count == 1 and found.grids:
        axes = found.grids[0].axes or axes
    if wanted.channels and len(shape) > count and shape[-count - 1] != wanted.channels == shape[-1]:
        axes = [axis for axis in axes if axis != len(shape) - 1] or axes
    time = _time_axis(state, axes, found)
    if time is not None and len(axes) > count:
        # An axis as long as t is time, unless another is as long too.
        twins = sum(shape[axis] == shape[time] for axis in axes) > 1
        axes = (
            axes if twins and not state.axes_named(names_time) else [a for a in axes if a != time]
        )
    if count > 1:
        return _guessed_field(state, axes, count)
    if len(axes) <= 1:
        return axes or [int(np.argmax(shape))]
    prefer_last = state.space_last or (wanted.stack and not any(map(bool, state.positions)))
    if (best := smoothest_axis(state, axes, prefer_last=prefer_last)) is not None:
        return [best]
    raise Question(
        f"x could run along several axes of {state.label}, whose shape is {shape}",
        [choice for axis in axes for choice in _readings(state, axis)],
    )


def _readings(state: Variable, axis: int) -> list[str]:
    plain, end = f"{state.path}:axis={axis}", label_end(state, axis)
    further = [f"{plain}:first=x"] * starts_with_positions(state, axis)
    return [*[f"{plain}:skip={end}"] * bool(end), *further, plain]


def _guessed_field(state: Variable, axes: list[int], count: int) -> list[int]:
    if len(axes) < count:
        raise StateError(
            f"{state.label} has the shape {state.shape}, and a field needs {count} axes of "
            f"{MIN_POINTS} or more points"
        )
    last, before = axes[-count:], axes[-count - 1 : -1]
    is_square = [len({state.shape[a] for a in run}) == 1 for run in (last, before)]
    # Samples come first and jump about. Any other axis before an oblong field may be space.
    is_oblong = len(axes) > count and not is_square[0]
    if is_oblong and (is_square[1] or len(axes) > count + 1 or moves_gently(state, before[0])):
        raise Question(
            f"the last axis of {state.label}, whose shape is {state.shape}, may be time or space",
            [f"{state.path}:axis={run[0]}" for run in (before, last)],
        )
    return last


def _time_axis(state: Variable, axes: list[int], found: Coordinates) -> int | None:
    if named := state.axes_named(names_time):
        return named[-1] if named[-1] in axes else None
    if found.time is None:
        return None
    size = max(found.time.shape)
    # PDEBench stores one time more than it has frames.
    sizes = (size - 1, size) if found.time.name == "t-coordinate" else (size, size - 1)
    unnamed = [axis for axis in axes if axis not in state.axes_named(names_sample)]
    return next((a for own in sizes for a in reversed(unnamed) if state.shape[a] == own), None)


def _channel_axis(
    state: Variable, others: list[int], space: list[int], frame: int | None, wanted: Wanted
) -> int | None:
    if named := [axis for axis in state.axes_named(names_channel) if axis in others]:
        return named[-1]
    others = [axis for axis in others if axis not in state.axes_named(names_sample)]
    before = [axis for axis in others if axis < min(space)][-1:]
    after = [axis for axis in others if axis > max(space)][-1:]
    if wanted.channels:
        return next((a for a in before + after if state.shape[a] == wanted.channels), None)
    is_short = bool(after) and state.shape[after[0]] < MIN_POINTS
    has_more = min(space) > 0 or len(others) + (frame is not None) > 1
    return after[0] if is_short and len(state.shape) > 2 and has_more else None
