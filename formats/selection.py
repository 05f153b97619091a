"""Which of a file's variables is the state, and which holds its positions."""

import re
from dataclasses import dataclass

import numpy as np

from ..errors import AmbiguousStateError, StateError
from .axes import pick_state, space_axis
from .positions import could_be_positions, fit_even_grid, is_monotone, labels_stacked_states
from .state import MAX_POINTS, MIN_POINTS, check_points
from .variables import Variable, listed, names_space, names_time, quoted, real_and_finite

_SUFFIX = re.compile(r"(.*?)(?::axis=(\d{1,2}))?(?::channel=(\d))?", re.DOTALL)
_UNNAMED = re.compile(r"(arr_)?\d+")
_SECOND_DIMENSION = re.compile(r"[yz]([ _-]?coordinate)?|lat(itude)?", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    values: np.ndarray
    x: np.ndarray | None
    notes: list[str]


def select(
    variables: list[Variable], *, variable: str | None, sample: int | None, frame: int | None
) -> Selection:
    usable = [one for one in variables if one.shape and min(one.shape) > 0]
    if not usable:
        raise StateError("the file holds no numbers that could be a state")
    if all(max(one.shape) < MIN_POINTS for one in usable):
        check_points(max(max(one.shape) for one in usable), "the state")
    state, axis, channel = _choose(usable, variable)
    neighbours = _neighbours(state, usable)
    grid, x = _named_grid(state, neighbours)
    times = [one for one in neighbours if names_time(one.name) and len(one.long_axes) == 1]
    time_size = max(times[0].shape) if times else None
    if times and variable is None:
        _check_one_frame(state, times[0])

    forced = axis is not None
    if axis is None:
        axis = space_axis(state, None if x is None else len(x), time_size)
    elif axis >= len(state.shape):
        raise StateError(f"{state.label} has axes 0 to {len(state.shape) - 1}, not {axis}")
    _check_one_dimensional(state, axis, neighbours)
    notes = []
    if grid is not None and x is not None and len(x) != state.shape[axis]:
        if variable is None:
            raise StateError(
                f"{grid.label} has {len(x)} positions but {state.label} has shape {state.shape}; "
                f"set variable to {state.label} to read it as evenly spaced"
            )
        notes.append(f"Ignored {grid.label}, which has another length.")
        grid = x = None
    if x is None and state.positions and (grid := state.positions[axis]):
        x = grid.line(0)
    if x is None:
        grid, x = _unnamed_grid(state, axis, neighbours)
    source = grid and grid.label
    embedded = x is None and not forced and _starts_with_positions(state, axis)
    if embedded:
        x, source = state.line(axis), "its first " + ("column" if axis == 0 else "row")

    at, picks = pick_state(
        state, axis, time_size, sample=sample, frame=frame, channel=channel, first_sample=embedded
    )
    values, dropped = real_and_finite(state.line(axis, at), state.label)
    along = f" along axis {axis} of shape {state.shape}" if len(state.long_axes) > 1 else ""
    where = f"at the positions in {source}" if source else "as evenly spaced"
    read = f"Read {len(values)} points from variable {state.label}{along}, {where}."
    if x is not None:
        x = real_and_finite(x, str(source))[0]
    return Selection(values, x, [read, *state.notes, *notes, *picks, *dropped])


def _choose(usable: list[Variable], wanted: str | None) -> tuple[Variable, int | None, int | None]:
    """The variable, and the axis and channel that its name asks for."""
    pool = [one for one in usable if max(one.shape) >= MIN_POINTS]
    axis = channel = None
    if wanted is not None:
        name, match = wanted, _SUFFIX.fullmatch(wanted)
        if match and not any(one.path == wanted for one in usable):
            name = match[1]
            axis, channel = (int(part) if part else None for part in match.groups()[1:])
        name = name if any(one.path == name for one in usable) else name.strip().lstrip("/")
        named = [one for one in usable if one.path == name]
        named = named or [one for one in usable if one.name == name]
        if len(named) == 1:
            return named[0], axis, channel
        within = named or [one for one in pool if name and one.group == name]
        if not within:
            paths = listed([one.path for one in pool])
            raise StateError(f"the file has no variable {quoted(wanted)}; it holds {paths}")
        pool = within

    states = _states(pool)
    if len(states) == 1:
        return states[0], axis, channel
    choices = [one.path for one in states]
    raise AmbiguousStateError(
        f"the file holds several possible states; set variable to one of {listed(choices)}",
        "variable",
        choices,
    )


def _states(pool: list[Variable]) -> list[Variable]:
    """The variables that are not coordinates of another."""
    if len(pool) > 200:  # too many to compare in pairs, and ambiguous in any case
        plain = [v for v in pool if not (v.is_grid or names_space(v.name) or names_time(v.name))]
        return plain or pool
    states = [one for one in pool if not (one.is_grid or names_time(one.name))] or pool
    if all(names_space(one.name) or one.is_grid for one in states) or states is pool:
        states = [one for one in pool if one.name == "T"] or states  # a temperature, not a time
    coordinates: list[Variable | None] = []
    fitting: list[Variable] = []
    misfits: list[Variable] = []
    for state in states:
        neighbours = _neighbours(state, pool)
        grid, x = _named_grid(state, neighbours)
        coordinates += [grid, *_second_dimensions(state, neighbours)]
        (misfits if x is not None and len(x) not in state.shape else fitting).append(state)
        if x is None:
            coordinates += [_unnamed_grid(state, a, neighbours)[0] for a in state.long_axes]
    for group in (fitting, misfits):
        if found := [one for one in group if one not in coordinates]:
            only = found[0]
            heading = re.split("[,;]", only.name)[0]  # `x,u` above a single column
            if len(found) == 1 and names_space(heading) and _is_even_vector(only):
                raise StateError(
                    f"the file holds only the positions {only.label} and no values for them"
                )
            return found
    return states


def _neighbours(state: Variable, variables: list[Variable]) -> list[Variable]:
    """The variables in the state's group, below it or above it; the nearest come first."""
    near = [
        one
        for one in variables
        if one is not state
        and max(one.shape) + 2 * names_time(one.name) >= MIN_POINTS
        and (
            not one.group
            or f"{state.group}/".startswith(f"{one.group}/")
            or one.group.rpartition("/")[::2] in ((state.group, "grid"), (state.group, "coords"))
        )
    ]
    return sorted(near, key=lambda one: (one.group != state.group, -len(one.group)))


def _named_grid(
    state: Variable, neighbours: list[Variable]
) -> tuple[Variable, np.ndarray] | tuple[None, None]:
    """A variable called x counts only if it looks like positions: in ML data it is the input."""
    named = [
        one
        for one in neighbours
        if one.is_grid or names_space(one.name) or one.name in state.axis_names[-1:]
        if not names_time(one.name) or one.is_grid
    ]
    for grid in sorted(named, key=lambda one: not set(one.shape) & set(state.shape) - {1}):
        for axis in reversed(grid.long_axes):
            if not MIN_POINTS <= grid.shape[axis] <= MAX_POINTS:
                continue
            x = grid.line(axis).real
            if grid.is_grid or _are_positions(grid, axis, x, state):
                return grid, x
    return None, None


def _are_positions(grid: Variable, axis: int, x: np.ndarray, state: Variable) -> bool:
    if len(grid.long_axes) > 1:  # a meshgrid repeats its positions along every other axis
        far = grid.line(axis, {other: size - 1 for other, size in enumerate(grid.shape)})
        return is_monotone(x, strictly=True) and np.array_equal(x, far)
    if not np.isfinite(x).all():
        return is_monotone(x[np.isfinite(x)])  # so that the gap is reported
    if len(x) not in state.shape or is_monotone(x):
        return is_monotone(x) and could_be_positions(x, x)
    if state.name == "y":  # an input and its target: only an even grid can pass for positions
        return could_be_positions(x, np.zeros_like(x))
    return could_be_positions(x, state.line(state.shape.index(len(x))).real)


def _unnamed_grid(
    state: Variable, axis: int, neighbours: list[Variable]
) -> tuple[Variable, np.ndarray] | tuple[None, None]:
    """Ordered values under a name such as arr_0, or even ones beside a vector."""
    size = state.shape[axis]
    for grid in neighbours:
        if len(grid.long_axes) != 1 or size not in grid.shape or not size >= MIN_POINTS:
            continue
        if _UNNAMED.fullmatch(grid.name) and size <= MAX_POINTS:
            x = grid.line(grid.long_axes[0]).real
            if is_monotone(x, strictly=True):
                return grid, x
        elif len(state.long_axes) == 1 and _is_even_vector(grid) and not names_space(state.name):
            return grid, grid.line(grid.long_axes[0]).real
    return None, None


def _is_even_vector(variable: Variable) -> bool:
    if len(variable.long_axes) != 1 or not MIN_POINTS <= max(variable.shape) <= MAX_POINTS:
        return False
    x = variable.line(variable.long_axes[0]).real
    return is_monotone(x, strictly=True) and fit_even_grid(np.sort(x)) is not None


def _starts_with_positions(state: Variable, axis: int) -> bool:
    """Whether a matrix is x beside one or more states, as `column_stack([x, u])` makes it."""
    if len(state.shape) != 2 or min(state.shape) < 2:
        return False
    x, values = (state.line(axis, {1 - axis: line}).real for line in (0, 1))
    gaps = np.diff(np.unique(x))
    if not len(gaps) or np.median(gaps) < 0.1 * gaps.mean():  # a front is ordered too, but flat
        return False
    if state.shape[1 - axis] == 2 and is_monotone(x):
        return could_be_positions(x, values)
    if state.shape[1 - axis] == 2:  # shuffled nodes must make the values much smoother
        ordered = np.abs(np.diff(values[np.argsort(x)])).sum()
        return could_be_positions(x, values) and 4 * ordered < np.abs(np.diff(values)).sum()
    unlike = np.abs(x - values).mean() > 0.1 * np.ptp(x)  # unlike a ramp and its next frame
    return bool(unlike) and is_monotone(x) and could_be_positions(x, values)


def _second_dimensions(state: Variable, neighbours: list[Variable]) -> list[Variable]:
    return [
        one
        for one in neighbours
        if len(state.long_axes) > 1 and _SECOND_DIMENSION.fullmatch(one.name)
        if max(one.shape) in state.shape and _is_even_vector(one)
    ]


def _check_one_frame(state: Variable, time: Variable) -> None:
    if time.shape != state.shape or len(state.shape) > 1:
        return
    times = time.line(0)
    if labels_stacked_states(times) and (frames := len(np.unique(times))) > 1:
        raise StateError(
            f"by {time.label}, {state.label} holds {frames} frames end to end; save one frame, "
            f"or set variable to {state.label} to read it as one state"
        )


def _check_one_dimensional(state: Variable, axis: int, neighbours: list[Variable]) -> None:
    others = [state.shape[other] for other in state.long_axes if other != axis]
    if any(names_space(one.name) for one in neighbours):
        for second in _second_dimensions(state, neighbours):
            if max(second.shape) in others:
                raise StateError(
                    f"{state.label} also varies along {second.label}; a base state has one "
                    "space dimension, so save one line of it"
                )
