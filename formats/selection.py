"""Step two of reading: the part of a labelled array that holds the wanted states."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import AmbiguousStateError, StateError, StateTooLargeError
from .axes import Axes, axes_of
from .coordinates import Coordinates, coordinates_of
from .looks import label_end, may_be_a_state, starts_with_positions
from .names import names_channel, names_space
from .positions import labels_stacked_states
from .state import MAX_VALUES, check_points
from .variables import Question, Variable, real_and_finite
from .wanted import Wanted


@dataclass(frozen=True)
class Selection:
    state: Variable
    index: tuple[int | slice, ...]
    # The axes that are kept: those of states and of channels (or None), then those of space.
    kept: list[int | None]
    positions: list[np.ndarray | None]
    notes: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        taken = [range(size)[at] for size, at in zip(self.state.shape, self.index, strict=True)]
        sizes = [len(each) if isinstance(each, range) else 1 for each in taken]
        return tuple(1 if axis is None else sizes[axis] for axis in self.kept)

    def values(self) -> tuple[np.ndarray, list[str]]:
        """With the axes (state, channel, *space)."""
        order = np.argsort(np.argsort([axis for axis in self.kept if axis is not None]))
        values = self.state.block(self.index).transpose(order)
        values, notes = real_and_finite(values, self.state.label)
        return values.reshape(self.shape), notes


def select(state: Variable, variables: list[Variable], wanted: Wanted) -> Selection:
    found = coordinates_of(state, variables)
    if found.time and wanted.variable is None:
        _check_one_frame(state, found.time)
    axes = axes_of(state, found, wanted)
    for axis in axes.space:
        check_points(state.shape[axis], state.label)
    notes = [*state.notes]
    grids = [_positions(state, axes, rank, found, wanted, notes) for rank in range(len(axes.space))]
    index: dict[int, int | slice] = dict.fromkeys(axes.space, slice(None))
    embedded, axis = False, axes.space[0]
    if grids == [None] and not wanted.channels:
        if embedded := _has_positions_first(state, axis, wanted):
            grids = [("its first " + ("row" if axis else "column"), state.line(axis))]
        elif wanted.skip:
            index[axis] = slice(1, None) if wanted.skip == "first" else slice(-1)
            notes.append(f"Skipped the {wanted.skip} entry of each state.")
    for option in ("sample", "frame", "channel"):
        index |= _pick(state, axes, option, int(embedded), wanted, notes)

    whole = {at for at, taken in index.items() if isinstance(taken, slice)}
    leading = [whole & {axes.sample, axes.frame}, whole & {axes.channel}]
    selection = Selection(
        state,
        tuple(index.get(at, 0) for at in range(len(state.shape))),
        [*(min(found, default=None) for found in leading), *axes.space],
        [grid and real_and_finite(grid[1], grid[0])[0] for grid in grids],
        notes,
    )
    count, _, *space = selection.shape
    if (size := math.prod(selection.shape)) > MAX_VALUES:
        raise StateTooLargeError(
            f"{count:,} states hold {size:,} values, over the limit of {MAX_VALUES:,}"
        )
    what = f"{count:,} states of " * wanted.stack + " × ".join(map(str, space))
    along = f"ax{'ie'[len(space) > 1]}s {' and '.join(map(str, axes.space))}"
    where = f" along {along} of shape {state.shape}" * (len(state.long_axes) > 1)
    given = " and ".join(dict.fromkeys(grid[0] for grid in grids if grid))
    how = f"at the positions in {given}" if given else "as evenly spaced"
    notes.insert(0, f"Read {what} points from variable {state.label}{where}, {how}.")
    return selection


def _positions(
    state: Variable, axes: Axes, rank: int, found: Coordinates, wanted: Wanted, notes: list[str]
) -> tuple[str, np.ndarray] | None:
    """Those of x, y or z, after the name of their source."""
    axis = axes.space[rank]
    if state.positions and (own := state.positions[axis]):
        return own.label, own.line(len(own.shape) - 1)
    if rank >= len(found.grids):
        return None
    source, x = found.grids[rank].source, found.grids[rank].x
    if len(x) != state.shape[axis]:
        if wanted.variable is None:
            raise StateError(
                f"{source.label} has {len(x)} positions but {state.label} has shape {state.shape}; "
                f"set variable to {state.label} to read it as evenly spaced"
            )
        notes.append(f"Ignored {source.label}, which has another length.")
        return None
    if len(axes.space) > 1 or names_space(source.name):
        return source.label, x
    if wanted.variable is None and may_be_a_state(x, state.line(axis).real):
        raise Question(
            f"{source.label} may be a state, or the positions of {state.label} "
            "(which :axis reads as evenly spaced)",
            [source.path, f"{state.path}:axis={axis}", state.path],
        )
    return (source.label, x) if wanted.axis is None else None


def _has_positions_first(state: Variable, axis: int, wanted: Wanted) -> bool:
    """It asks if the first entries of an array without names may be something else than values."""
    if wanted.axis is not None:
        return wanted.first_is_x and len(state.shape) == 2
    plain = f"{state.path}:axis={axis}"
    if starts_with_positions(state, axis):
        if may_be_a_state(*(state.line(axis, {1 - axis: line}).real for line in (0, 1))):
            doubt = (
                f"the first line of {state.label} may be a state, or the positions of the others"
            )
            raise Question(doubt, [plain, f"{plain}:first=x"])
        return True
    if not any(state.axis_names) and not wanted.skip and (end := label_end(state, axis)):
        doubt = (
            f"the {end} value of {state.label} stands apart, like a count, a time or a parameter"
        )
        across = len(state.shape) == 2 and starts_with_positions(state, 1 - axis)
        further = [f"{state.path}:axis={1 - axis}:first=x"] * across
        raise Question(doubt, [f"{plain}:skip={end}", plain, *further])
    return False


def _pick(
    state: Variable, axes: Axes, option: str, first: int, wanted: Wanted, notes: list[str]
) -> dict[int, int | slice]:
    """The index on the axis of samples, frames or channels. `first` is 1 if line 0 holds x."""
    axis, value = getattr(axes, option), getattr(wanted, option)
    if axis is None:
        if value:
            raise StateError(
                f"{option} {value} does not apply: {state.label} of shape {state.shape} has no "
                f"{option} {value}; leave {option} out"
            )
        return {}
    count = state.shape[axis] - first
    keeps_all = {
        "sample": wanted.stack,
        "frame": wanted.stack and axes.sample is None,  # a trajectory is a test set too
        # The last axis of a nameless line may hold anything, such as x beside u.
        "channel": wanted.channels or len(axes.space) > 1 or state.axes_named(names_channel),
    }
    if value is None and keeps_all[option]:
        return {axis: slice(first, None)}
    if value is None and option == "channel":
        name = state.path + f":axis={wanted.axis}" * (wanted.axis is not None)
        choices = [f"{name}:channel={n}" for n in range(count)]
        raise Question(f"{state.label} has {count} channels", choices)
    if value is None and option == "frame" and wanted.stack and not axes.knows_time:
        raise AmbiguousStateError(
            f"{state.label} of shape {state.shape} has {count} entries along axis {axis}; set "
            f"frame to one of 0 to {count - 1}, or `dimensions` if that axis is space",
            "frame",
            [str(choice) for choice in range(min(count, 100))],
        )
    if not 0 <= (value or 0) < count:
        raise StateError(
            f"{option} {value} is out of range: {state.label} has {option}s 0 to {count - 1}"
        )
    unsure = option == "sample" and value is None and axes.frame is None
    also = " (or frame 0, if it is a trajectory)" * unsure
    notes += [f"Took {option} {value or 0} of {count}{also}."] * (count > 1)
    return {axis: (value or 0) + first}


def _check_one_frame(state: Variable, time: Variable) -> None:
    if time.shape != state.shape or len(state.shape) > 1:
        return
    times = time.line(0)
    if labels_stacked_states(times) and (frames := len(np.unique(times))) > 1:
        raise StateError(
            f"by {time.label}, {state.label} holds {frames} frames end to end; save one frame, "
            f"or set variable to {state.label} to read it as one state"
        )
