"""Step two of reading: the part of a labelled array that holds the wanted states."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.sphere import Sphere
from ..errors import AmbiguousStateError, RequestError, StateError, StateTooLargeError
from .axes import Axes, axes_of
from .coordinates import Coordinates, coordinates_of
from .layouts import with_layout
from .looks import label_end, may_be_a_state, starts_with_positions
from .names import names_channel, names_latitude, names_longitude, names_space
from .options import Options
from .positions import labels_stacked_states
from .state import MAX_VALUES, check_points
from .variables import Question, Variable, counted, real_and_finite

# The positions along one axis, after the name of their source.
Labelled = tuple[str, np.ndarray] | None


@dataclass(frozen=True)
class Hyperslab:
    state: Variable
    # What is taken of each of the array's axes.
    taken: list[range]
    # Those of samples, frames and channels (or None), and then those of space.
    axes: list[int | None]
    positions: list[np.ndarray | None]
    sphere: Sphere | None
    notes: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else len(self.taken[axis]) for axis in self.axes)

    @property
    def channel_names(self) -> list[str]:
        if (axis := self.axes[2]) is None:
            return [self.state.name]
        names = self.state.channel_names
        return [
            names[at] if len(names) == self.state.shape[axis] else f"{self.state.name}_{at}"
            for at in self.taken[axis]
        ]

    def values(self, samples: slice, frames: slice) -> np.ndarray:
        """With the axes (sample, frame, channel, *space)."""
        narrowed = dict(zip(self.axes, (samples, frames), strict=False))
        taken = [whole[narrowed.get(axis, slice(None))] for axis, whole in enumerate(self.taken)]
        values = self.state.block(tuple(slice(at.start, at.stop, at.step) for at in taken))
        order = [axis for axis in self.axes if axis is not None]
        shape = [1 if axis is None else len(taken[axis]) for axis in self.axes]
        return np.moveaxis(values, order, range(len(order))).reshape(shape)


def select(state: Variable, variables: list[Variable], options: Options) -> Hyperslab:
    found, state = coordinates_of(state, variables), with_layout(state, options)
    if found.time and options.variable is None and not options.words:
        _check_one_frame(state, found.time)
    axes = axes_of(state, found, options)
    for axis in axes.space:
        check_points(state.shape[axis], state.label)
    notes, space = [*state.notes], axes.space
    grids = [_positions(state, space, rank, found, options, notes) for rank in range(len(space))]
    taken = {axis: range(state.shape[axis]) for axis in space}
    embedded, axis = False, space[0]
    if grids == [None] and not options.channels:
        if embedded := _has_positions_first(state, axis, options):
            grids = [("its first " + ("row" if axis else "column"), state.line(axis))]
        elif options.skip:
            taken[axis] = taken[axis][1:] if options.skip == "first" else taken[axis][:-1]
            notes.append(f"Skipped the {options.skip} entry of each state.")
    if sphere := _sphere(grids, notes):
        if names_longitude(grids[0][0] if grids[0] else ""):
            space, grids = space[::-1], grids[::-1]
        taken[space[1]] = range(len(sphere.lon))
    for option in ("sample", "frame", "channel"):
        taken |= _pick(state, axes, option, int(embedded), options, notes)

    slab = Hyperslab(
        state,
        [taken.get(axis, range(1)) for axis in range(len(state.shape))],
        [axes.sample, axes.frame, axes.channel, *space],
        [grid and real_and_finite(grid[1], grid[0]) for grid in grids],
        sphere,
        notes,
    )
    samples, frames, _, *points = slab.shape
    what = counted(samples * frames, "state")
    what = f"{counted(samples, 'run')} of {frames:,} frames" if options.kind == "runs" else what
    if options.kind != "runs" and (size := math.prod(slab.shape)) > MAX_VALUES:
        raise StateTooLargeError(f"{what} would hold {size:,} values; the limit is {MAX_VALUES:,}")
    what = f"{what} of " * options.many + " × ".join(map(str, points))
    along = f"ax{'ie'[len(space) > 1]}s {' and '.join(map(str, space))}"
    where = f" along {along} of shape {state.shape}" * (len(state.long_axes) > 1)
    given = " and ".join(dict.fromkeys(grid[0] for grid in grids if grid))
    how = f"at the positions in {given}" if given else "as evenly spaced"
    how = "as the nodes of a mesh" if "node" in options.words else how
    notes.insert(0, f"Read {what} points from variable {state.label}{where}, {how}.")
    return slab


def _positions(
    state: Variable,
    space: list[int],
    rank: int,
    found: Coordinates,
    options: Options,
    notes: list[str],
) -> Labelled:
    """Those of x, y or z."""
    axis, is_chosen = space[rank], options.variable is not None or options.words
    if "node" in options.words:
        return None
    if state.positions and (own := state.positions[axis]):
        return own.label, own.line(len(own.shape) - 1)
    if rank >= len(found.grids):
        return None
    source, x = found.grids[rank].source, found.grids[rank].x
    if len(x) != state.shape[axis]:
        if not is_chosen:
            raise StateError(
                f"{source.label} has {len(x)} positions but {state.label} has shape {state.shape}; "
                f"set variable to {state.label} to read it as evenly spaced"
            )
        notes.append(f"Ignored {source.label}, which has another length.")
        return None
    if len(space) > 1 or names_space(source.name):
        return source.label, x
    if options.variable is None and may_be_a_state(x, state.line(axis).real):
        raise Question(
            f"{source.label} may be a state, or the positions of {state.label} "
            "(which :axis reads as evenly spaced)",
            [source.path, f"{state.path}:axis={axis}", state.path],
        )
    return (source.label, x) if options.axis is None else None


def _sphere(grids: list[Labelled], notes: list[str]) -> Sphere | None:
    lat, lon = (
        [grid[1].real for grid in grids if grid and names_it(grid[0])]
        for names_it in (names_latitude, names_longitude)
    )
    if not (lat and lon and len(grids) == 2):
        return None
    repeats = bool(abs(np.ptp(lon[0]) - 360) < 1e-4)
    try:
        sphere = Sphere(lat[0], lon[0][: -1 if repeats else None])
    except RequestError as error:
        notes.append(f"Read it as a plane and not as a sphere, where {error}.")
        return None
    notes += ["Dropped the last longitude, which repeats the first."] * repeats
    notes.append("The states lie on a sphere, with the axes (latitude, longitude).")
    return sphere


def _has_positions_first(state: Variable, axis: int, options: Options) -> bool:
    """It asks if the first entries of an array without names may be something else than values."""
    if options.axis is not None or options.words:
        return options.first_is_x and len(state.shape) == 2
    plain = f"{state.path}:axis={axis}"
    if starts_with_positions(state, axis):
        if may_be_a_state(*(state.line(axis, {1 - axis: line}).real for line in (0, 1))):
            doubt = f"the first line of {state.label} may be a state, or the positions of the rest"
            raise Question(doubt, [plain, f"{plain}:first=x"])
        return True
    if not any(state.axis_names) and not options.skip and (end := label_end(state, axis)):
        doubt = f"the {end} value of {state.label} stands apart, like a count, time or parameter"
        across = len(state.shape) == 2 and starts_with_positions(state, 1 - axis)
        further = [f"{state.path}:axis={1 - axis}:first=x"] * across
        raise Question(doubt, [f"{plain}:skip={end}", plain, *further])
    return False


def _pick(
    state: Variable, axes: Axes, option: str, first: int, options: Options, notes: list[str]
) -> dict[int, range]:
    """What is taken of the samples, frames or channels. `first` is 1 if line 0 holds x."""
    axis, value = getattr(axes, option), getattr(options, option)
    if axis is None:
        if value:
            raise StateError(
                f"{option} {value} does not apply: {state.label} of shape {state.shape} has no "
                f"{option} {value}; leave {option} out"
            )
        return {}
    count = state.shape[axis] - first
    keeps_all = {
        "sample": options.many,
        "frame": options.many and axes.sample is None,  # a trajectory is a test set too
        # The last axis of a nameless line may hold anything, such as x beside u.
        "channel": options.channels or len(axes.space) > 1 or state.axes_named(names_channel),
    }
    if value is None and (keeps_all[option] or options.kind == "runs"):
        return {axis: range(first, state.shape[axis])}
    if value is None and option == "channel":
        name = state.path + f":axis={options.axis}" * (options.axis is not None)
        choices = [f"{name}:channel={n}" for n in range(count)]
        raise Question(f"{state.label} has {count} channels", choices)
    if value is None and option == "frame" and options.many and not axes.knows_time:
        raise AmbiguousStateError(
            f"{state.label} of shape {state.shape} has {count} entries along axis {axis}; set "
            f"frame to one of 0 to {count - 1}, or `dimensions` if that axis is space",
            "frame",
            [str(choice) for choice in range(min(count, 100))],
        )
    if not 0 <= (at := value or 0) < count:
        raise StateError(
            f"{option} {value} is out of range: {state.label} has {option}s 0 to {count - 1}"
        )
    unsure = option == "sample" and value is None and axes.frame is None
    also = " (or frame 0, if it is a trajectory)" * unsure
    notes += [f"Took {option} {at} of {count}{also}."] * (count > 1)
    return {axis: range(at + first, at + first + 1)}


def _check_one_frame(state: Variable, time: Variable) -> None:
    if time.shape != state.shape or len(state.shape) > 1:
        return
    if labels_stacked_states(times := time.line(0)) and (frames := len(np.unique(times))) > 1:
        raise StateError(
            f"by {time.label}, {state.label} holds {frames} frames end to end; save one frame, "
            f"or set variable to {state.label} to read it as one state"
        )
