"""The interval that some positions fill, and whether the last point repeats the first."""

from dataclasses import dataclass

import numpy as np

from ..errors import StateError
from .positions import EvenGrid, fit_even_grid, is_monotone, roundest
from .resampling import JUDGED_STATES, leakage
from .state import MIN_POINTS

_JUDGED_LINES = 8
# Positions whose ends take this many fewer digits one way than the other settle the matter.
_CLEAR_MARGIN = 1.0


@dataclass(frozen=True)
class Domain:
    start: float
    # None if the file gives no positions, or only counts its points.
    length: float | None
    repeats_first_point: bool
    is_even: bool = True
    # Whether the positions are even only up to their last digit.
    is_rounded: bool = False


def domain_of(lines: np.ndarray, x: np.ndarray | None, endpoint: bool | None) -> Domain:
    """The domain of some values whose last axis runs along x.

    `endpoint` is the user's word on whether the last point repeats the first.
    """
    lines = np.atleast_2d(lines)[:JUDGED_STATES].reshape(-1, lines.shape[-1])
    lines = np.nan_to_num(lines.real.astype(float))
    if x is not None:
        lines, x = in_order(lines, x)
    even = EvenGrid(0, 1, 0) if x is None else fit_even_grid(x)
    if even:
        start, length, margin = _open_interval(even, lines.shape[-1])
    else:
        assert x is not None
        start, length, margin = _simplest_interval(x)
    repeats = endpoint
    if repeats is None:
        liveliest = lines[np.argsort(-lines.std(axis=1))[:_JUDGED_LINES]]
        verdicts = [_repeats_first_point(line, margin) for line in liveliest if np.ptp(line)]
        repeats = bool(verdicts) and all(verdicts)
    if x is None or (even and even.only_counts):
        return Domain(0.0, None, repeats)
    if repeats or (even and endpoint is None and margin >= _CLEAR_MARGIN):
        start, stop = _rounded(even, 0, len(x) - 1)[:2] if even else (x[0], x[-1])
        length = stop - start
    is_rounded = even is not None and even.scatter > 0.1 * even.step
    return Domain(start, float(f"{length:.9g}"), repeats, even is not None, is_rounded)


def in_order(lines: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and x with x rising, and with the values at a repeated node averaged."""
    if not 0 < np.ptp(x) < 1e300:
        raise StateError("x does not span an interval: its values are all equal, or too large")
    was_in_order = is_monotone(x)
    if (np.diff(x) < 0).any():
        order = np.arange(len(x))[::-1] if was_in_order else np.argsort(x, kind="stable")
        lines, x = lines[..., order], x[order]
    is_repeat = np.diff(x) <= 1e-10 * np.ptp(x)
    if not is_repeat.any():
        return lines, x
    starts = np.flatnonzero(np.r_[True, ~is_repeat])
    counts = np.diff(starts, append=len(x))
    steps = np.abs(np.diff(lines)).reshape(-1, len(x) - 1).max(axis=0)[is_repeat]
    # Both sides of a jump or two may share a node. More are rounded positions, or several curves.
    if np.count_nonzero(steps) > 2 and was_in_order and np.ptp(counts) and fit_even_grid(x):
        return lines, x
    clashes = steps > 0.01 * np.ptp(lines.real)
    if clashes.sum() > 2:
        raise StateError(
            f"x = {x[1:][is_repeat][clashes][0]:g} appears with different values, as do other "
            "positions; if the file holds several states, label them in a column called sample or t"
        )
    return np.add.reduceat(lines, starts, axis=-1) / counts, x[starts]


def _open_interval(even: EvenGrid, count: int) -> tuple[float, float, float]:
    """The domain's start and length, and how many digits simpler its ends are if x holds both."""
    # The first point may be the start, the centre of the first cell, or one step in.
    start, stop, digits = min(
        (_rounded(even, offset, count) for offset in (0, 0.5, 1)), key=lambda ends: ends[2]
    )
    margin = 0.0 if even.only_counts else digits - _rounded(even, 0, count - 1)[2]
    return start, stop - start, margin


def _rounded(even: EvenGrid, offset: float, steps: int) -> tuple[float, float, float]:
    """The simplest ends of an interval of so many steps, and the digits that they take."""
    slack = min(even.scatter + 1e-7 * (abs(even.first) + steps * even.step), even.step / 5)
    low = even.first - offset * even.step
    high = low + steps * even.step
    start, start_digits = roundest(low, low - slack, low + slack)
    stop, stop_digits = roundest(high, high - slack, high + slack)
    return start, stop, start_digits + stop_digits + (0.3 if offset else 0)


def _simplest_interval(x: np.ndarray) -> tuple[float, float, float]:
    """As `_open_interval`, for uneven positions."""
    gaps, slack = np.diff(x), 1e-7 * np.abs(x).max()
    reach = min(2 * gaps.max(), np.ptp(x) / 3)
    start = roundest(x[0], x[0] - reach, x[0] + slack)[0]
    stop = roundest(x[-1], x[-1] - slack, x[-1] + reach)[0]
    if stop - start <= np.ptp(x) + 2 * slack:
        return start, stop - start + gaps[-1], _CLEAR_MARGIN
    return start, stop - start, 0.0


def _repeats_first_point(u: np.ndarray, margin: float) -> bool:
    if len(u) <= MIN_POINTS or margin <= -_CLEAR_MARGIN:
        return False
    u = u / np.abs(u).max()
    gap = abs(u[-1] - u[0])
    rounding = 1e-6 * np.ptp(u) + 1e-14
    if margin > 0:
        return bool(gap <= max(rounding, 0.05 * min(abs(u[1] - u[0]), abs(u[-1] - u[-2]))))
    if gap > rounding:
        return False
    # A state that is flat or symmetric at its seam has equal ends too, but then its period shows.
    kept = leakage(u) + 1e-14
    dropped = leakage(u[:-1]) + 1e-14
    if dropped > 30 * kept or kept > 4 * dropped:
        return kept > dropped
    is_one_past_round = _is_round(len(u) - 1) and not _is_round(len(u))  # such as 101 or 129
    return bool(abs(u[1] - u[-2]) > 100 * rounding) or is_one_past_round


def _is_round(count: int) -> bool:
    return count % 10 == 0 or count % 16 == 0 or count in (4, 8)
