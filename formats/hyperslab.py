"""The part of a labelled array that holds the wanted states."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import AmbiguousStateError, StateError, StateTooLargeError
from .axes import Axes, axes_of
from .coordinates import Coordinates, coordinates_of, times_of
from .doubts import labelled_end, starts_with_positions
from .layouts import with_layout
from .names import names_space
from .options import Options
from .positions import labels_stacked_states, may_be_a_state
from .state import MAX_VALUES, MIN_POINTS, check_points
from .variables import Question, Variable, counted, in_memory, real_and_finite


@dataclass(frozen=True)
class SpaceAxis:
    index: int
    # The file's name of the axis or of its positions, or else x, y or z.
    name: str
    positions: np.ndarray | None
    source: Variable | None


@dataclass(frozen=True)
class Hyperslab:
    """A selection from an array: what each axis holds, and what is taken of it."""

    state: Variable
    axes: Axes
    # In the order in which they are stored.
    space: list[SpaceAxis]
    # What is taken of each of the array's axes.
    taken: list[range]
    times: Variable | None
    notes: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape_of(self.taken)

    def _shape_of(self, taken: list[range]) -> tuple[int, ...]:
        """The shape (samples, frames, channels, *space) of a selection."""
        rest = self.axes.frame, self.axes.channel, *(axis.index for axis in self.space)
        samples = math.prod(len(taken[axis]) for axis in self.axes.samples)
        return samples, *(1 if axis is None else len(taken[axis]) for axis in rest)

    @property
    def channel_names(self) -> list[str]:
        if (axis := self.axes.channel) is None:
            return [self.state.name]
        names = self.state.channel_names
        return [
            names[at] if len(names) == self.state.shape[axis] else f"{self.state.name}_{at}"
            for at in self.taken[axis]
        ]

    @property
    def layout(self) -> str:
        """What each axis of the array holds, as in `sample time x`."""
        named: dict[int | None, str] = {self.axes.frame: "time", self.axes.channel: "channel"}
        named.update(zip(self.axes.space, "xyz", strict=False))
        return " ".join(named.get(axis, "sample") for axis in range(len(self.state.shape)))

    def values(self, sample: int | None, frames: slice) -> np.ndarray:
        """The values of one sample or of all, with the axes (sample, frame, channel, *space)."""
        axes = self.axes
        taken = list(self.taken)
        if sample is not None:
            for axis, at in _unravelled(sample, {a: len(taken[a]) for a in axes.samples}).items():
                taken[axis] = taken[axis][at : at + 1]
        if axes.frame is not None:
            taken[axes.frame] = taken[axes.frame][frames]
        values = self.state.block(tuple(slice(at.start, at.stop, at.step) for at in taken))
        first = [axis for axis in (*axes.samples, axes.frame, axes.channel) if axis is not None]
        return np.moveaxis(values, first, range(len(first))).reshape(self._shape_of(taken))


def select(stored: Variable, variables: list[Variable], options: Options) -> Hyperslab:
    found = coordinates_of(stored, variables)
    state = with_layout(stored, options)
    if found.time and options.variable is None and not options.words:
        _check_one_frame(state, found.time)
    axes = axes_of(state, found, options)
    notes = list(state.notes)
    for axis in axes.space:
        check_points(state.shape[axis], state.label)
    sources = [_positions(state, axes, axis, found, options, notes) for axis in axes.space]
    taken = {axis: range(state.shape[axis]) for axis in axes.space}
    has_x_first = False
    if sources == [None] and not options.channels:
        axis = axes.space[0]
        has_x_first = _has_positions_first(state, axis, options)
        if has_x_first:
            sources = [in_memory("the first " + ("row" if axis else "column"), state.line(axis))]
        elif options.skip:
            taken[axis] = taken[axis][1:] if options.skip == "first" else taken[axis][:-1]
            notes.append(f"Skipped the {options.skip} entry of each state.")
    for option in ("sample", "frame", "channel"):
        taken |= _pick(state, axes, option, int(has_x_first), options, notes)

    space = []
    for word, axis, source in zip("xyz", axes.space, sources, strict=False):
        if stored.role(axis) in ("x", "y", "z"):
            name = stored.axis_name(axis)
        else:
            name = source.name if source else word
        x = real_and_finite(source.line(source.long_axes[-1]), source.label) if source else None
        space.append(SpaceAxis(axis, name, x, source))
    slab = Hyperslab(
        state,
        axes,
        sorted(space, key=lambda axis: axis.index),
        [taken.get(axis, range(1)) for axis in range(len(state.shape))],
        times_of(state, axes.frame, variables),
        notes,
    )
    if options.kind != "runs" and (size := math.prod(slab.shape)) > MAX_VALUES:
        what = counted(math.prod(slab.shape[:2]), "state")
        raise StateTooLargeError(f"{what} would hold {size:,} values; the limit is {MAX_VALUES:,}")
    notes.insert(0, _summary(slab, options))
    return slab


def _summary(slab: Hyperslab, options: Options) -> str:
    state = slab.state
    samples, frames, _, *points = slab.shape
    what = {
        "state": "",
        "stack": f"{counted(samples * frames, 'state')} of ",
        "runs": f"{counted(samples, 'run')} of {counted(frames, 'frame')} of ",
    }[options.kind]
    text = f"Read {what}{' × '.join(map(str, points))} points from variable {state.label}"
    if len(state.long_axes) > 1:
        indices = " and ".join(str(axis.index) for axis in slab.space)
        text += f" along {'axes' if points[1:] else 'axis'} {indices} of shape {state.shape}"
    if labels := dict.fromkeys(axis.source.label for axis in slab.space if axis.source):
        return f"{text}, at the positions in {' and '.join(labels)}."
    return f"{text}, as {'the nodes of a mesh' if 'node' in options.words else 'evenly spaced'}."


def _positions(
    state: Variable, axes: Axes, axis: int, found: Coordinates, options: Options, notes: list[str]
) -> Variable | None:
    if "node" in options.words:
        return None
    if state.positions and (own := state.positions[axis]):
        return own
    if (rank := axes.space.index(axis)) >= len(found.grids):
        return None
    source, x = found.grids[rank].source, found.grids[rank].x
    if len(x) != state.shape[axis]:
        if options.variable is None and not options.words:
            raise StateError(
                f"{source.label} has {len(x)} positions but {state.label} has shape {state.shape}; "
                f"set variable to {state.label} to read it as evenly spaced"
            )
        notes.append(f"Ignored {source.label}, which has another length.")
        return None
    vector = in_memory(source.name, x, group=source.group)
    if len(axes.space) > 1 or names_space(source.name):
        return vector
    if options.variable is None and may_be_a_state(x, state.line(axis).real):
        raise Question(
            f"{source.label} may be a state, or the positions of {state.label} "
            "(which :axis reads as evenly spaced)",
            [source.path, f"{state.path}:axis={axis}", state.path],
        )
    return vector if options.axis is None else None


def _has_positions_first(state: Variable, axis: int, options: Options) -> bool:
    """Whether the first line of an array without names holds x. In doubt, the user is asked."""
    if options.axis is not None or options.words:
        return options.first_is_x and len(state.shape) == 2
    if any(state.axis_names):
        return False
    plain = f"{state.path}:axis={axis}"
    if (axis or min(state.shape) < MIN_POINTS) and starts_with_positions(state, axis):
        if may_be_a_state(*(state.line(axis, {1 - axis: line}).real for line in (0, 1))):
            doubt = f"the first line of {state.label} may be a state, or the positions of the rest"
            raise Question(doubt, [plain, f"{plain}:first=x"])
        return True
    if not options.skip and (end := labelled_end(state, axis)):
        doubt = f"the {end} value of {state.label} stands apart, like a count, time or parameter"
        raise Question(doubt, [f"{plain}:skip={end}", plain])
    return False


def _pick(
    state: Variable, axes: Axes, option: str, first: int, options: Options, notes: list[str]
) -> dict[int, range]:
    """What is taken of the samples, frames or channels. `first` is 1 if line 0 holds x."""
    along = axes.samples if option == "sample" else [getattr(axes, option)]
    sizes = {axis: state.shape[axis] - first for axis in along if axis is not None}
    value = getattr(options, option)
    count = math.prod(sizes.values())
    if not sizes:
        if value:
            raise StateError(
                f"{option} {value} does not apply: {state.label} of shape {state.shape} has no "
                f"{option} {value}; leave {option} out"
            )
        return {}
    keeps_all = {
        "sample": options.many,
        "frame": options.many and not axes.samples,  # a trajectory is a test set too
        # The last axis of a nameless line may hold anything, such as x beside u.
        "channel": options.channels or len(axes.space) > 1 or state.role(along[0]),
    }
    if value is None and (keeps_all[option] or options.kind == "runs"):
        return {axis: range(first, state.shape[axis]) for axis in sizes}
    if value is None and option == "channel":
        name = state.path if options.axis is None else f"{state.path}:axis={options.axis}"
        choices = [f"{name}:channel={n}" for n in range(count)]
        raise Question(f"{state.label} has {count} channels", choices)
    if value is None and option == "frame" and options.many and not axes.knows_time:
        raise AmbiguousStateError(
            f"{state.label} of shape {state.shape} has {count} entries along axis {axes.frame}; "
            f"set frame to one of 0 to {count - 1}, or `dimensions` if that axis is space",
            "frame",
            [str(choice) for choice in range(min(count, 100))],
        )
    chosen = value or 0
    if not 0 <= chosen < count:
        raise StateError(
            f"{option} {value} is out of range: {state.label} has {option}s 0 to {count - 1}"
        )
    if count > 1:
        is_unsure = option == "sample" and value is None and axes.frame is None
        also = " (or frame 0, if it is a trajectory)" if is_unsure else ""
        notes.append(f"Took {option} {chosen} of {count}{also}.")
    places = _unravelled(chosen, sizes)
    return {axis: range(at + first, at + first + 1) for axis, at in places.items()}


def _unravelled(number: int, sizes: dict[int, int]) -> dict[int, int]:
    """The index along each of some axes that are counted through as one."""
    indices = np.unravel_index(number, list(sizes.values()))
    return {axis: int(index) for axis, index in zip(sizes, indices, strict=True)}


def _check_one_frame(state: Variable, time: Variable) -> None:
    if time.shape != state.shape or len(state.shape) > 1:
        return
    times = time.line(0)
    frames = len(np.unique(times))
    if labels_stacked_states(times) and frames > 1:
        raise StateError(
            f"by {time.label}, {state.label} holds {frames} frames end to end; save one frame, "
            f"or set variable to {state.label} to read it as one state"
        )
