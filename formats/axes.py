"""Which axes of an array are space, and which hold samples, frames and channels.

Names decide, then the coordinates that fit an axis, and then the usual order: samples, time,
space. Where that order is in doubt, the user is asked.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..errors import StateError
from . import doubts
from .coordinates import Coordinates
from .layouts import which_layout
from .names import names_lead, names_wavenumber
from .options import Options
from .state import MIN_POINTS
from .variables import Question, Variable, listed


@dataclass(frozen=True)
class Axes:
    """The indices of an array's axes, by what they hold."""

    # Those of x, y and z, wherever they are stored.
    space: list[int]
    # Forecasts have two: their members and their starts.
    samples: list[int]
    frame: int | None
    channel: int | None
    # False where only the order of the axes says that `frame` is time.
    knows_time: bool = False


def axes_of(state: Variable, found: Coordinates, options: Options) -> Axes:
    if spectral := [name for name in state.axis_names if names_wavenumber(name)]:
        raise StateError(
            f"{state.label} runs along {listed(spectral)}, so it holds spectral coefficients; "
            "save its values on a grid"
        )
    space = _known_space(state, found, options) or _usual_space(state, found, options)
    others = [axis for axis in state.long_axes if axis not in space]
    frame = _time_axis(state, others, found, options)
    if frame is not None:
        others.remove(frame)
        unnamed_sizes = [state.shape[axis] for axis in space if not state.role(axis)]
        is_settled = state.role(frame) or found.is_pdebench or options.axis is not None
        if state.shape[frame] in unnamed_sizes and not is_settled:
            asked = replace(options, dimensions=len(space))
            raise which_layout(state, asked, "time and space have the same length", is_run=True)
    channel = _channel_axis(state, others, space, frame, options)
    others = [axis for axis in others if axis != channel]
    samples = [axis for axis in others if state.role(axis) in ("sample", "time")]
    unnamed = [axis for axis in others if axis not in samples]

    open_roles = [not samples, frame is None].count(True)
    if len(unnamed) > open_roles:
        doubt = f"more axes than sample, time and {len(space)} in space"
        raise which_layout(state, replace(options, dimensions=None), doubt)
    if options.kind == "runs" and not _are_plainly_runs(state, space, frame, unnamed):
        raise which_layout(state, options, "nothing says for sure which axes hold runs and time")
    if frame is not None or not unnamed:
        return Axes(space, samples + unnamed, frame, channel, knows_time=True)
    if len(others) == 1 and not _lone_axis_is_time(state, unnamed[0], len(space), options):
        return Axes(space, unnamed, None, channel)
    if len(others) > 1 and state.is_foreign(unnamed[-1]):  # such as a pressure level
        raise which_layout(state, options, "the names do not say which axis is time")
    return Axes(space, samples + unnamed[:-1], unnamed[-1], channel)


def _known_space(state: Variable, found: Coordinates, options: Options) -> list[int]:
    """The axes in space, by their names or else by the coordinates beside the array."""
    space = [axis for word in "xyz" for axis in state.long_axes if state.role(axis) == word]
    if options.words and not space:
        raise StateError(f"in this layout, {state.label} of shape {state.shape} has one point")
    if options.axis is not None and len(space) < 2 and not options.words:
        count = options.dimensions or 1
        if options.axis + count > len(state.shape):
            last = len(state.shape) - 1
            raise StateError(f"{state.label} has axes 0 to {last}, not {options.axis}")
        return list(range(options.axis, options.axis + count))
    if not space and len(found.grids) > 1:
        fits = [list(axes) for axes in product(*(grid.axes for grid in found.grids))]
        fits = [axes for axes in fits if len(set(axes)) == len(axes)]
        # Where sizes are equal, space is the last run of axes, in the array's own order.
        space = max(fits, key=lambda a: (-np.ptp(a), max(a), a == sorted(a)), default=[])
        rivals = {axis for axes in fits for axis in axes} - set(space)
        _check_samples_first(state, rivals, options)
    if space and options.dimensions not in (None, len(space)) and "node" not in options.words:
        count_in_words = "one space dimension" if options.dimensions == 1 else options.dimensions
        raise StateError(
            f"{state.label} of shape {state.shape} varies in {len(space)} space dimensions, and "
            f"not in {count_in_words}; set dimensions to {len(space)}, or save a slice of it"
        )
    return space


def _usual_space(state: Variable, found: Coordinates, options: Options) -> list[int]:
    """The last axes that can be space."""
    shape = state.shape
    count = options.dimensions or _usual_dimensions(state, found, options)
    axes = [axis for axis in state.long_axes if shape[axis] >= MIN_POINTS and not state.role(axis)]
    if count == 1 and found.grids:
        axes = found.grids[0].axes or axes
    may_end_in_channels = len(shape) > count and shape[-1] == options.channels
    if may_end_in_channels and shape[-count - 1] != options.channels:
        axes = [axis for axis in axes if axis != len(shape) - 1] or axes
    time = _time_axis(state, state.long_axes, found, options)
    if time in axes and len(axes) > count:
        axes = [axis for axis in axes if axis != time]
    if count == 1 and len(axes) <= 1:
        return axes or [int(np.argmax(shape))]
    if len(axes) < count:
        raise StateError(
            f"{state.label} has the shape {shape}, and a field needs {count} axes of "
            f"{MIN_POINTS} or more points"
        )
    if count == 1 and not any(state.positions) and not found.grids:
        _check_first_lines(state)
    last, before = axes[-count:], axes[-count - 1 : -1]
    is_oblong = len(axes) > count and len({shape[axis] for axis in last}) > 1
    has_extra = len(axes) > count + 1
    is_square_before = len({shape[axis] for axis in before}) == 1
    may_end_in_time = has_extra and time is None and state.origin == "matlab"
    if may_end_in_time or (is_oblong and (has_extra or is_square_before)):
        raise which_layout(state, options, "its last axis may be time or space")
    asked = options if options.kind == "runs" else replace(options, dimensions=count)
    if count == 1 and doubts.is_more_like_space(state, axes[-2], axes[-1]):
        raise which_layout(state, asked, "its last axis may be samples, time or space")
    _check_samples_first(state, {*axes} - {*last}, asked)
    return last


def _usual_dimensions(state: Variable, found: Coordinates, options: Options) -> int:
    """How many axes are space: one, or for runs those of a line, a square or a cube."""
    is_one_run = len(state.long_axes) <= 2 and (len(state.shape) <= 2 or state.shape[0] == 1)
    if options.kind != "runs" or is_one_run:
        return 1
    time = _time_axis(state, state.long_axes, found, options)
    rest = state.shape[1:] if time == 0 else np.delete(state.shape, [0, time or 1]).tolist()
    space = [size for size in rest if size >= MIN_POINTS and size != options.channels]
    is_cube = 0 < len(space) <= 3 and len(set(space)) == 1
    if not is_cube or (time is None and (state.shape[1] in space or state.origin == "matlab")):
        raise which_layout(state, options, "nothing says which axes are time and space")
    return len(space)


def _check_first_lines(state: Variable) -> None:
    """Ask about a matrix whose outer row or column may hold something else than values."""
    for axis in state.long_axes:
        # A first row of positions above independent samples is the usual order.
        if doubts.starts_with_positions(state, axis) and (
            not axis or doubts.is_in_sequence(state, 0)
        ):
            line = "row" if axis else "column"
            choices = [f"{axis}:first=x", f"{1 - axis}:skip=first", "1", "0"]
            raise Question(
                f"the first {line} of {state.label} may hold positions, times or values",
                [f"{state.path}:axis={choice}" for choice in choices],
            )
    if len(state.shape) == 2 and (end := doubts.labelled_end(state, 1)):
        choices = [f"1:skip={end}", "1", "0"]
        raise Question(
            f"the {end} column of {state.label} stands apart, like a count, time or parameter",
            [f"{state.path}:axis={choice}" for choice in choices],
        )


def _check_samples_first(state: Variable, rivals: set[int], options: Options) -> None:
    """Ask if the first axis does not look like samples, and is a rival for being space."""
    axes = state.long_axes
    first, *_, last = axes
    if first not in rivals or state.shape[first] <= 2 * MIN_POINTS:
        return
    if doubts.is_in_sequence(state, first):
        # The frames of one periodic run are in the usual order too.
        is_wide = len(axes) == 2 and state.shape[first] < state.shape[last]
        if not (is_wide and doubts.is_more_like_space(state, last, first, margin=10)):
            raise which_layout(state, options, "its first axis may be samples, time or space")


def _are_plainly_runs(
    state: Variable, space: list[int], frame: int | None, unnamed: list[int]
) -> bool:
    """Whether the unnamed axes come first, in the usual order. Later ones may be channels."""
    if any(map(state.is_foreign, unnamed)):
        return False
    if frame is None:
        return len(unnamed) < 2 or not doubts.is_more_like_time(state, *unnamed[:2])
    return all(axis < min(frame, *space) for axis in unnamed)


def _lone_axis_is_time(state: Variable, axis: int, dimensions: int, options: Options) -> bool:
    """Whether the only axis besides space is a trajectory and not a batch, by what was asked."""
    if options.kind == "runs" or options.sample:
        return options.kind == "runs"
    after_one_sample = axis > 0 and state.shape[0] == 1 and len(state.shape) > dimensions + 1
    if options.kind == "stack":
        return after_one_sample and options.frame is not None
    return after_one_sample or options.frame is not None


def _time_axis(
    state: Variable, axes: list[int], found: Coordinates, options: Options
) -> int | None:
    timed = [axis for axis in axes if state.role(axis) == "time"]
    if len(timed) > 1:  # a forecast runs along its lead time, from each of its starts
        timed = [axis for axis in timed if names_lead(state.axis_names[axis])]
        if len(timed) != 1:
            raise which_layout(state, options, "several of its axes are time")
    if timed or found.time is None:
        return timed[0] if timed else None
    size = max(found.time.shape)
    # PDEBench stores one time more than it has frames.
    sizes = (size - 1, size) if found.is_pdebench else (size, size - 1)
    free = [axis for axis in axes if not state.role(axis)]
    fitting = [axis for own in sizes for axis in reversed(free) if state.shape[axis] == own]
    return fitting[0] if fitting else None


def _channel_axis(
    state: Variable, others: list[int], space: list[int], frame: int | None, options: Options
) -> int | None:
    if named := [axis for axis in others if state.role(axis) == "channel"]:
        return named[-1]
    others = [axis for axis in others if not state.role(axis)]
    before = [axis for axis in others if axis < min(space)][-1:]
    after = [axis for axis in others if axis > max(space)][-1:]
    if options.channels:
        return next((a for a in before + after if state.shape[a] == options.channels), None)
    has_more = min(space) > 0 or len(others) > (1 if frame is None else 0)
    beside = after
    if options.kind == "runs":  # a third axis before space can be neither samples nor frames
        beside = [a for a in after if a == max(space) + 1] + [a for a in before if a > 1]
    is_short = bool(beside) and state.shape[beside[0]] < MIN_POINTS
    return beside[0] if is_short and len(state.shape) > 2 and has_more else None
