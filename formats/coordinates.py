"""Which arrays of a file give the positions and the times of another."""

import re
from dataclasses import dataclass, replace

import numpy as np

from .names import names_another_grid, names_space, names_state, names_time, space_rank
from .positions import closes_smoothly, could_be_positions, fit_even_grid, is_monotone
from .state import MAX_POINTS, MIN_POINTS
from .variables import Variable

_UNNAMED = re.compile(r"(arr_)?\d+")
_GRID_GROUPS = ("grid", "coords")


@dataclass(frozen=True)
class Positions:
    """The values `x` of a coordinate, and the array that they came from."""

    source: Variable
    x: np.ndarray
    # The state's axes along which they could run.
    axes: list[int]


@dataclass(frozen=True)
class Coordinates:
    """The positions and the times that a file holds beside an array."""

    # Of x, y and z, as far as the file has them.
    grids: list[Positions]
    time: Variable | None

    @property
    def misfit(self) -> bool:
        return bool(self.grids) and not self.grids[0].axes

    @property
    def is_pdebench(self) -> bool:
        return self.time is not None and self.time.name == "t-coordinate"


def coordinates_of(state: Variable, variables: list[Variable]) -> Coordinates:
    near = _neighbours(state, variables)
    time = next((one for one in near if names_time(one.name) and len(one.long_axes) == 1), None)
    first = None if state.is_grid else _named(state, near) or _unnamed(state, near)
    if first is None:
        return Coordinates([], time)
    grids = [first]
    for rank in range(1, min(len(state.long_axes), 3)):
        further = (_ordered(one, state) for one in near if space_rank(one.name) == rank)
        grid = next((one for one in further if one and one.axes), None)
        if not grid or len({axis for one in (*grids, grid) for axis in one.axes}) <= rank:
            break
        grids.append(grid)
    return Coordinates(grids, time)


def dated(variables: list[Variable]) -> list[Variable]:
    """The arrays, each with its date if a single number called t or time stands beside it."""
    dates = {one.group: one for one in variables if one.name in ("t", "time") and not one.long_axes}
    return [
        replace(one, date=date) if (date := dates.get(one.group)) and not one.date else one
        for one in variables
    ]


def times_of(state: Variable, axis: int | None, variables: list[Variable]) -> Variable | None:
    """The array whose last long axis holds the time of each frame, or of the only one."""
    if axis is None:
        return state.date
    if state.positions and state.positions[axis]:
        return state.positions[axis]
    for one in _neighbours(state, variables):
        is_smaller = len(one.long_axes) < len(state.long_axes)
        # PDEBench stores one time more than it has frames.
        fits = one.long_axes and one.shape[one.long_axes[-1]] - state.shape[axis] in (0, 1)
        if names_time(one.name) and fits and (is_smaller or holds_times(one)):
            return one
    return None


def holds_times(variable: Variable) -> bool:
    """Whether an array holds times. A temperature may be called t, T or ts too."""
    if variable.name.lower() not in ("t", "ts"):
        return names_time(variable.name)
    if any(variable.role(axis) in ("x", "y", "z") for axis in variable.long_axes):
        return False
    if len(variable.long_axes) > 1:
        return _ordered(variable, variable) is not None
    if variable.name == "T":
        return is_even_vector(variable)
    steps = np.diff(variable.line(variable.long_axes[0], part=slice(MAX_POINTS)).real)
    return bool((steps >= 0).all())


def is_even_vector(variable: Variable) -> bool:
    if len(variable.long_axes) != 1 or not MIN_POINTS <= max(variable.shape) <= MAX_POINTS:
        return False
    x = variable.line(variable.long_axes[0]).real
    return is_monotone(x, strictly=True) and fit_even_grid(x) is not None


def is_like_positions(variable: Variable) -> bool:
    if space_rank(variable.name) is not None:
        return _ordered(variable, variable) is not None
    return not names_state(variable.name) and is_even_vector(variable)


def _neighbours(state: Variable, variables: list[Variable]) -> list[Variable]:
    """The variables that could be the state's coordinates, with the nearest first."""

    def is_near(one: Variable) -> bool:
        """Whether it is in the state's group, above it, or in a group of grids just below."""
        if not one.group or f"{state.group}/".startswith(f"{one.group}/"):
            return True
        parent, _, name = one.group.rpartition("/")
        return parent == state.group and name in _GRID_GROUPS

    near = []
    for one in variables:
        fewest = 2 if names_time(one.name) else MIN_POINTS
        is_field = len(one.long_axes) != 1 and any(one.axis_names)
        if one is not state and max(one.shape) >= fewest and not is_field and is_near(one):
            near.append(one)
    return sorted(near, key=lambda one: (one.group != state.group, -len(one.group)))


def _named(state: Variable, near: list[Variable]) -> Positions | None:
    """The positions under a name such as x, if they look like it: in ML data x is the input."""
    named = [
        one
        for one in near
        if names_space(one.name)
        or (one.is_grid and not state.axis_names)
        or (one.name in state.axis_names[-1:] and not names_time(one.name))
        or (names_another_grid(one.name) and max(one.shape) in state.shape)
    ]
    sizes = set(state.shape) - {1}
    for grid in sorted(named, key=lambda one: sizes.isdisjoint(one.shape)):
        if not grid.is_grid and (found := _ordered(grid, state)):
            return found
        if len(grid.long_axes) == 1 and max(grid.shape) <= MAX_POINTS:
            x = grid.line(grid.long_axes[0]).real
            found = Positions(grid, x, _axes_of_size(state, len(x)))
            if grid.is_grid or _are_untidy_positions(found, state):
                return found
    return None


def _axes_of_size(state: Variable, size: int) -> list[int]:
    return [axis for axis, own in enumerate(state.shape) if own == size]


def _ordered(grid: Variable, state: Variable) -> Positions | None:
    """Ordered values: a vector, or a meshgrid that repeats them along every other axis."""
    for axis in reversed(grid.long_axes):
        if not MIN_POINTS <= grid.shape[axis] <= MAX_POINTS:
            continue
        x = grid.line(axis).real
        axes = _axes_of_size(state, grid.shape[axis])
        if not is_monotone(x, strictly=True):
            continue
        if len(grid.long_axes) == 1:
            return Positions(grid, x, axes)
        far_corner = {other: size - 1 for other, size in enumerate(grid.shape)}
        if np.array_equal(x, grid.line(axis, far_corner)):
            starts = [
                a - axis for a in axes if state.shape[a - axis :][: len(grid.shape)] == grid.shape
            ]
            return Positions(grid, x, [start + axis for start in starts if start >= 0] or axes)
    return None


def _are_untidy_positions(found: Positions, state: Variable) -> bool:
    x = found.x
    if not np.isfinite(x).all():
        return is_monotone(x[np.isfinite(x)])  # so that the gap is reported
    if not found.axes or is_monotone(x):
        return is_monotone(x) and could_be_positions(x)
    # Beside y, an array called x is more often an input.
    return could_be_positions(x) or not (state.name == "y" or closes_smoothly(x))


def _unnamed(state: Variable, near: list[Variable]) -> Positions | None:
    """Ordered values under a name such as arr_0, or even ones beside a vector."""
    numbered = [one for one in near if _UNNAMED.fullmatch(one.name)]
    if len(numbered) >= MIN_POINTS:
        # These are samples, after an even grid at the most.
        near = [one for one in near if one not in numbered]
        if is_even_vector(numbered[0]):
            near.append(numbered[0])
    for grid in near:
        if len(grid.long_axes) != 1 or max(grid.shape) not in state.shape or grid.is_grid:
            continue
        beside = (len(state.long_axes) == 1 or space_rank(grid.name)) and not (
            names_space(state.name) or names_state(grid.name)
        )
        is_candidate = _UNNAMED.fullmatch(grid.name) or (beside and is_even_vector(grid))
        # Of two ordered arrays, only the first can be the other's positions.
        is_later = (
            _UNNAMED.fullmatch(state.name) and grid.name > state.name and _ordered(state, grid)
        )
        if is_candidate and not is_later and (found := _ordered(grid, state)):
            return found
    return None
