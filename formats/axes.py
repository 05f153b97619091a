"""Which axes of an array are space, and which hold samples, frames and channels."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..errors import StateError
from .coordinates import Coordinates
from .layouts import which_layout
from .looks import is_steadier, label_end, moves_gently, smoothest_axis, starts_with_positions
from .names import names_channel, names_sample, names_time, names_wavenumber, space_rank
from .options import Options
from .state import MIN_POINTS
from .variables import Question, Variable, listed


@dataclass(frozen=True)
class Axes:
    # In the order x, y, z.
    space: list[int]
    sample: int | None = None
    frame: int | None = None
    channel: int | None = None
    # False where only the order of the axes says that `frame` is time.
    knows_time: bool = False


def axes_of(state: Variable, found: Coordinates, options: Options) -> Axes:
    if spectral := state.axes_named(names_wavenumber):
        raise StateError(
            f"{state.label} runs along {listed([state.axis_names[a] for a in spectral])}, so it "
            "holds spectral coefficients; save its values on a grid"
        )
    space = _named_space(state, found, options) or _guessed_space(state, found, options)
    others = [axis for axis in state.long_axes if axis not in space]
    frame = _time_axis(state, others, found)
    others = [axis for axis in others if axis != frame]
    if options.axis is None and not any(state.axis_names):
        # Where sizes cannot tell space from samples, the values may speak against the usual order.
        for axis, twin in product(space, others):
            same = state.shape[axis] == state.shape[twin]
            if same and moves_gently(state, twin) and not moves_gently(state, axis):
                raise which_layout(state, options, "space could run along several of its axes")
    channel = _channel_axis(state, others, space, frame, options)
    samples = state.axes_named(names_sample)
    others = sorted(set(others) - {channel}, key=lambda axis: (axis not in samples, axis))
    if len(others) + (frame is not None) > 2:
        doubt = f"more axes than sample, time and {len(space)} in space"
        raise which_layout(state, replace(options, dimensions=None), doubt)
    if len(others) == 2 and (timed := [a for a in others if state.role(a) == "time"]):
        others, frame = [axis for axis in others if axis != timed[-1]], timed[-1]
    # An axis such as a pressure level is no time.
    if len(others) == 2 and state.is_foreign(others[1]):
        raise which_layout(state, options, "the names do not say which axis is time")
    if options.kind == "runs" and not _are_plainly_runs(state, space, frame, others, found):
        raise which_layout(state, options, "nothing says for sure which axes hold runs and time")
    if frame is not None or len(others) != 1:
        sample, second = [*others, None, None][:2]
        return Axes(space, sample, second if frame is None else frame, channel, frame is not None)
    # A lone unnamed axis is a batch or a trajectory, whichever the user says.
    [lone] = others
    after_one_sample = lone > 0 and state.shape[0] == 1 and len(state.shape) > len(space) + 1
    is_time = {
        "state": after_one_sample or options.frame is not None,
        "stack": after_one_sample and options.frame is not None,
        "runs": state.role(lone) != "sample",
    }
    if is_time[options.kind] and not options.sample:
        return Axes(space, None, lone, channel)
    return Axes(space, lone, None, channel)


def _named_space(state: Variable, found: Coordinates, options: Options) -> list[int]:
    """By the names of the axes, or else by the coordinates beside the array."""
    ranks = {axis: space_rank(name) for axis, name in enumerate(state.axis_names)}
    space = [a for rank in range(3) for a in state.long_axes if ranks.get(a) == rank]
    if options.words and not space:
        raise StateError(f"in this layout, {state.label} of shape {state.shape} has one point")
    if options.axis is not None and len(space) < 2 and not options.words:
        return []
    if not space and len(found.grids) > 1:
        fits = [[*axes] for axes in product(*(grid.axes for grid in found.grids))]
        fits = [axes for axes in fits if len(set(axes)) == len(axes)]
        # Where sizes are equal, space is the last run of axes, in the array's own order.
        space = max(fits, key=lambda a: (-np.ptp(a), max(a), a == sorted(a)), default=[])
    if space and options.dimensions not in (None, len(space)) and "node" not in options.words:
        count = {1: "one space dimension"}.get(options.dimensions or 0, f"{options.dimensions}")
        raise StateError(
            f"{state.label} of shape {state.shape} varies in {len(space)} space dimensions, and "
            f"not in {count}; set dimensions to {len(space)}, or save a slice of it"
        )
    return space


def _guessed_space(state: Variable, found: Coordinates, options: Options) -> list[int]:
    shape = state.shape
    count = options.dimensions or (
        _usual_runs(state, found, options) if options.kind == "runs" else 1
    )
    if options.axis is not None:
        if options.axis + count > len(shape):
            raise StateError(f"{state.label} has axes 0 to {len(shape) - 1}, not {options.axis}")
        return [*range(options.axis, options.axis + count)]
    axes = [axis for axis in state.long_axes if shape[axis] >= MIN_POINTS]
    if count == 1 and found.grids:
        axes = found.grids[0].axes or axes
    if len(shape) > count and shape[-count - 1] != options.channels == shape[-1]:
        axes = [axis for axis in axes if axis != len(shape) - 1] or axes
    time = _time_axis(state, axes, found)
    # An axis as long as t is time, unless another is as long too.
    is_alone = time is not None and sum(shape[axis] == shape[time] for axis in axes) == 1
    if len(axes) > count and (is_alone or state.axes_named(names_time)):
        axes = [axis for axis in axes if axis != time]
    if count > 1:
        return _guessed_field(state, axes, count, options)
    if len(axes) <= 1:
        return axes or [int(np.argmax(shape))]
    prefer_last = state.space_last or (options.many and not any(map(bool, state.positions)))
    if (best := smoothest_axis(state, axes, prefer_last=prefer_last)) is not None:
        return [best]
    doubt = "x could run along several axes"
    if len(choices := [each for axis in axes for each in _readings(state, axis)]) > len(axes):
        raise Question(f"{doubt} of {state.label}, whose shape is {shape}", choices)
    raise which_layout(state, replace(options, dimensions=1), doubt, is_run=bool(found.time))


def _usual_runs(state: Variable, found: Coordinates, options: Options) -> int:
    """The dimensions of (sample, time, a line, square or cube), with any channels beside space."""
    if len(state.long_axes) <= 2 and (len(state.shape) <= 2 or state.shape[0] == 1):
        return 1
    time = _time_axis(state, state.long_axes, found)
    rest = state.shape[1:] if time == 0 else np.delete(state.shape, [0, time or 1]).tolist()
    space = [size for size in rest if MIN_POINTS <= size != options.channels]
    is_cube = 0 < len(space) <= 3 and len({*space}) == 1
    may_be_one_run = state.shape[0] > 2 * MIN_POINTS and moves_gently(state, 0)
    if not is_cube or (time is None and (may_be_one_run or state.shape[1] in space)):
        raise which_layout(state, options, "nothing says which axes are time and space")
    return len(space)


def _are_plainly_runs(
    state: Variable, space: list[int], frame: int | None, others: list[int], found: Coordinates
) -> bool:
    """An axis that no name marks as samples must be the first, or it could hold channels."""
    unnamed = [axis for axis in others if not state.role(axis)]
    if any(map(state.is_foreign, unnamed)):
        return False
    if frame is None:
        return len(unnamed) < 2 or not is_steadier(state, unnamed[0], unnamed[1])
    is_pdebench = found.time is not None and found.time.name == "t-coordinate"
    has_twin = state.shape[frame] in (state.shape[axis] for axis in space)
    is_settled = state.role(frame) or is_pdebench or not has_twin or len(state.long_axes) == 2
    return bool(is_settled) and all(axis < min(frame, *space) for axis in unnamed)


def _readings(state: Variable, axis: int) -> list[str]:
    plain, end = f"{state.path}:axis={axis}", label_end(state, axis)
    further = [f"{plain}:first=x"] * starts_with_positions(state, axis)
    return [*[f"{plain}:skip={end}"] * bool(end), *further, plain]


def _guessed_field(state: Variable, axes: list[int], count: int, options: Options) -> list[int]:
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
        raise which_layout(state, options, "its last axis may be time or space")
    return last


def _time_axis(state: Variable, axes: list[int], found: Coordinates) -> int | None:
    if named := state.axes_named(names_time):
        return named[-1] if named[-1] in axes else None
    if found.time is None:
        return None
    size = max(found.time.shape)
    # PDEBench stores one time more than it has frames.
    sizes = (size - 1, size) if found.time.name == "t-coordinate" else (size, size - 1)
    free = [axis for axis in axes if state.role(axis) in ("", "time")]
    return next((a for own in sizes for a in reversed(free) if state.shape[a] == own), None)


def _channel_axis(
    state: Variable, others: list[int], space: list[int], frame: int | None, options: Options
) -> int | None:
    if named := [axis for axis in state.axes_named(names_channel) if axis in others]:
        return named[-1]
    others = [axis for axis in others if axis not in state.axes_named(names_sample)]
    before = [axis for axis in others if axis < min(space)][-1:]
    after = [axis for axis in others if axis > max(space)][-1:]
    if options.channels:
        return next((a for a in before + after if state.shape[a] == options.channels), None)
    has_more = min(space) > 0 or len(others) + (frame is not None) > 1
    beside = after
    if options.kind == "runs":  # a third axis before space can be neither samples nor frames
        beside = [a for a in after if a == max(space) + 1] + [a for a in before if a > 1]
    is_short = bool(beside) and state.shape[beside[0]] < MIN_POINTS
    return beside[0] if is_short and len(state.shape) > 2 and has_more else None
