"""What an array's values suggest about its axes, where nothing names them."""

from contextlib import suppress

import numpy as np

from ..errors import StateError
from .positions import could_be_positions, fit_even_grid, is_monotone, roundest
from .state import MAX_POINTS, MIN_POINTS
from .variables import Variable

# A line whose sharpest bend is this share of its range is no smooth periodic function.
_ROUGH = 0.5
_CLEARLY_SMOOTHER = 0.4
_COARSE = 16
# A line across a data set touches each of its chunks, so only so much of one is looked at.
_GLANCE = 400


def smoothest_axis(state: Variable, axes: list[int], *, prefer_last: bool) -> int | None:
    """Batches jump about and trajectories do not close, but a state joins up smoothly."""
    last = _roughness(state, axes[-1])
    is_tall = prefer_last and _is_tall_and_ordered(state)
    if prefer_last and last <= _ROUGH and not is_tall:
        return axes[-1]
    roughness = {axis: _roughness(state, axis) for axis in axes[:-1]} | {axes[-1]: last}
    best, second = sorted(axes, key=roughness.__getitem__)[:2]
    rival = axes[-1] if prefer_last else second
    too_coarse = not prefer_last and state.shape[rival] < _COARSE <= state.shape[best]
    is_clear = roughness[best] < _CLEARLY_SMOOTHER * roughness[rival]
    if is_clear and (roughness[rival] > _ROUGH or too_coarse):
        return best
    if is_tall:  # the rows may be points, and then those on a wall stay constant
        ends = (state.line(axes[-1], {axes[0]: row}) for row in (0, state.shape[axes[0]] - 1))
        return None if is_clear or last > _ROUGH or not any(map(np.ptp, ends)) else axes[-1]
    # A few rough points beside a long front are more likely samples than a state.
    few = state.shape[rival] < _COARSE and roughness[rival] > _ROUGH
    doubt = few and any(state.shape[a] >= _COARSE and moves_gently(state, a) for a in axes)
    return axes[-1] if prefer_last and not doubt else None


def _is_tall_and_ordered(state: Variable) -> bool:
    """A matrix with more rows than columns, whose rows are no independent samples."""
    if len(axes := state.long_axes) != 2 or not state.shape[axes[1]] < state.shape[axes[0]]:
        return False
    chance = 8 / np.sqrt(min(state.shape[axes[0]], _GLANCE))  # four standard deviations
    return not any(state.axis_names) and bool(_jumpiness(state, axes[0]) < 2 - chance)


def moves_gently(state: Variable, axis: int) -> bool:
    return _jumpiness(state, axis) < 0.7


def is_steadier(state: Variable, axis: int, other: int) -> bool:
    """Whether the values change clearly less in the first step along `axis` than along `other`."""
    index = [slice(2) if each in (axis, other) else slice(32) for each in range(len(state.shape))]
    try:
        corner = np.moveaxis(state.block(tuple(index)), (axis, other), (0, 1))
    except StateError:
        return False
    own, rival = (np.nansum(np.abs(each - corner[0, 0])) for each in (corner[1, 0], corner[0, 1]))
    return bool(own < _CLEARLY_SMOOTHER * rival)


def _jumpiness(state: Variable, axis: int) -> float:
    """The mean squared step over the variance, which is 2 between independent samples."""
    lines = _probes(state, axis, _GLANCE)
    return float(np.mean([np.mean(np.diff(u) ** 2) / u.var() for u in lines])) if lines else 2.0


def _probes(state: Variable, axis: int, most: int = MAX_POINTS) -> list[np.ndarray]:
    """Three lines along an axis, each cut to its middle if it is longer than `most`."""
    lines, start = [], max(state.shape[axis] - most, 0) // 2
    for share in (0.13, 0.41, 0.78)[: 1 if len(state.long_axes) == 1 else 3]:
        at = {other: int(share * size) for other, size in enumerate(state.shape)}
        with suppress(StateError):  # a gap in another state is no reason to refuse this one
            line = state.line(axis, at, slice(start, start + most)).real
            if len(line) >= MIN_POINTS and np.ptp(line) > 1e-9 * np.abs(line).max():
                lines.append(line)
    return lines


def _roughness(state: Variable, axis: int) -> float:
    if state.shape[axis] > MAX_POINTS:
        return 0.0 if axis == state.long_axes[-1] else np.inf
    if state.shape[axis] > _GLANCE and _jumpiness(state, axis) > 1.8:
        lines = _probes(state, axis, _GLANCE)  # of many samples, a few show as much as all
    else:
        kept = {"first": slice(1, None), "last": slice(-1)}.get(label_end(state, axis), slice(None))
        lines = [line[kept] for line in _probes(state, axis)]
    bends = [np.abs(np.diff(np.append(u, u[:2]), n=2)).max() / np.ptp(u) for u in lines]
    return float(np.mean(bends)) if bends else np.inf


def label_end(state: Variable, axis: int) -> str:
    """The end of each line, "first" or "last", that may be a count, a time or a parameter."""
    size = state.shape[axis]
    if not 2 * MIN_POINTS < size <= MAX_POINTS or len(state.long_axes) > 2:
        return ""
    lines = _probes(state, axis)
    if lines and all(line[0] == size - 1 and line[1] != size - 2 for line in lines):
        return "first"
    if _has_a_ruler_first(state, axis):
        return "first"
    for end, turn in (("first", 0), ("last", 1)) if len(state.long_axes) == 2 else ():
        for label, *rest in (np.roll(line, turn) for line in lines):
            step = np.abs(rest - np.roll(rest, 1)).max()
            if 0 < 2 * step < abs(label - (rest[0] + rest[-1]) / 2):
                return end
    return ""


def _has_a_ruler_first(state: Variable, axis: int) -> bool:
    """Whether the lines' first entries are evenly spaced, and their next ones far from it."""
    if len(state.shape) != 2 or not 2 * MIN_POINTS < state.shape[1 - axis] <= MAX_POINTS:
        return False
    try:
        if not is_monotone(state.line(1 - axis, part=slice(8)).real):
            return False
        first, second = (state.line(1 - axis, {axis: at}).real for at in (0, 1))
    except StateError:
        return False
    is_even = [
        is_monotone(line, strictly=True) and fit_even_grid(line) is not None
        for line in (first, second)
    ]
    return is_even == [True, False] and bool(np.abs(first - second).mean() > np.ptp(first) / 4)


def starts_with_positions(state: Variable, axis: int) -> bool:
    """Whether a matrix is x beside one or more states, as `column_stack([x, u])` makes it."""
    if len(state.shape) != 2 or min(state.shape) < 2 or state.shape[axis] < MIN_POINTS:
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


def may_be_a_state(x: np.ndarray, values: np.ndarray) -> bool:
    """Whether nameless positions could as well be a front or a ramp, beside these `values`."""
    if not is_monotone(x):
        return False
    if np.ptp(values) and np.allclose(values * (x @ x), x * (x @ values), rtol=1e-2, atol=0):
        return True  # one shape at two amplitudes
    if fit_even_grid(x) is not None:
        return False
    gaps = np.abs(np.diff(x))
    if np.abs(np.diff(gaps)).max() > 0.5 * gaps.max():  # random nodes, or a missing row
        return False
    slack = 1e-7 * np.ptp(x)
    ends_simply = any(roundest(end, end - slack, end + slack)[1] < 3 for end in x[[0, -1]])
    return not ends_simply or bool(np.median(gaps) < 0.1 * gaps.mean())
