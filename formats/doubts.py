"""Signs that an array without names is not in the usual order, or holds more than values.

Each is a reason to ask the user. None moves an axis or changes a value.
"""

import numpy as np

from ..errors import StateError
from .positions import could_be_positions, is_monotone
from .state import MAX_POINTS, MIN_POINTS
from .variables import Variable

# A line across a data set touches each of its chunks, so only so much of one is looked at.
_GLANCE = 400
_LONG_GLANCE = 4096


def is_in_sequence(state: Variable, axis: int) -> bool:
    """Whether neighbours along an axis are too alike to be independent samples."""
    if not (lines := _probes(state, axis, _GLANCE)):
        return False
    # Between n independent samples this ratio is 2, with a standard deviation of 2/√n at most.
    ratio = np.mean([np.mean(np.diff(u) ** 2) / u.var(ddof=1) for u in lines])
    return bool(ratio < max(0.7, 2 - 8 / np.sqrt(len(lines[0]))))


def is_more_like_time(state: Variable, axis: int, other: int) -> bool:
    """Whether neighbours along an axis are far more alike than those along another."""

    def roughness(along: int) -> float:
        return float(sum(np.abs(np.diff(u)).mean() for u in _probes(state, along, 16)))

    return 0 < roughness(axis) < 0.4 * roughness(other) or is_in_sequence(state, axis)


def is_more_like_space(state: Variable, axis: int, other: int, margin: float = 2) -> bool:
    """Whether the values join up at the ends of an axis, and not at those of the other."""

    def sharpest_bend(along: int) -> float:
        closed = [np.append(u, u[:2]) for u in _probes(state, along, _LONG_GLANCE)]
        return float(np.mean([np.abs(np.diff(u, n=2)).max() / np.ptp(u) for u in closed] or 0))

    if state.shape[axis] > _GLANCE and not is_in_sequence(state, axis):
        return False
    bend = sharpest_bend(other)
    return bend > 0.2 and 0 < margin * sharpest_bend(axis) < bend


def starts_with_positions(state: Variable, axis: int) -> bool:
    """Whether a matrix may be x or t beside some states, as `column_stack([x, u])` makes it."""
    if len(state.shape) != 2 or min(state.shape) < 2:
        return False
    if not MIN_POINTS <= state.shape[axis] <= MAX_POINTS:
        return False
    has_many = state.shape[1 - axis] > 2
    if has_many and not is_monotone(state.line(axis, part=slice(8)).real):
        return False
    x, values = (state.line(axis, {1 - axis: line}).real for line in (0, 1))
    gaps = np.diff(np.unique(x))
    if not len(gaps) or np.median(gaps) < 0.1 * gaps.mean():  # a front is ordered too, but flat
        return False
    is_next_frame = has_many and np.abs(x - values).mean() < 0.1 * np.ptp(x)
    return could_be_positions(x) and not is_next_frame


def labelled_end(state: Variable, axis: int) -> str:
    """The end of each line, "first" or "last", that may be a count or a parameter."""
    size = state.shape[axis]
    if not 2 * MIN_POINTS < size <= MAX_POINTS or len(state.long_axes) > 2:
        return ""
    lines = _probes(state, axis, size)
    if lines and all(line[0] == size - 1 and line[1] != size - 2 for line in lines):
        return "first"
    if len(state.long_axes) == 1:
        return ""
    for end, turn in (("first", 0), ("last", 1)):
        for label, *rest in (np.roll(line, turn) for line in lines):
            step = np.abs(rest - np.roll(rest, 1)).max()
            if 0 < 2 * step < abs(label - (rest[0] + rest[-1]) / 2):
                return end
    return ""


def _probes(state: Variable, axis: int, most: int) -> list[np.ndarray]:
    """Up to three lines along an axis, each cut to its middle if it is longer than `most`."""
    lines = []
    start = max(state.shape[axis] - most, 0) // 2
    for share in (0.13, 0.41, 0.78):
        at = {other: int(share * size) for other, size in enumerate(state.shape)}
        try:
            line = state.line(axis, at, slice(start, start + most)).real
        except StateError:  # a gap in another state is no reason to refuse this one
            continue
        if len(line) >= MIN_POINTS and np.ptp(line) > 1e-9 * np.abs(line).max():
            lines.append(line)
    return lines
