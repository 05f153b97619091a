"""What a list of numbers looks like: positions or a state, evenly spaced or not."""

import math
from dataclasses import dataclass

import numpy as np

from .state import MIN_POINTS

MAX_DIGITS = 7


@dataclass(frozen=True)
class EvenGrid:
    first: float
    step: float
    # How far the stored positions stray from the fitted line.
    scatter: float

    @property
    def only_counts(self) -> bool:
        """Whether these are whole numbers from 0 or 1, which say nothing of the domain."""
        return abs(self.step - 1) < 1e-9 and min(abs(self.first), abs(self.first - 1)) < 1e-9


def is_monotone(x: np.ndarray, *, strictly: bool = False) -> bool:
    if len(x) < 2 or x[0] == x[-1]:
        return False
    x = x if x[0] < x[-1] else x[::-1]
    return bool((x[1:] > x[:-1]).all() if strictly else (x[1:] >= x[:-1]).all())


def closes_smoothly(values: np.ndarray) -> bool:
    """Whether values come back in small steps, as a periodic state does and positions do not."""
    return bool(np.abs(values - np.roll(values, 1)).max() < np.ptp(values) / 2)


def labels_stacked_states(labels: np.ndarray) -> bool:
    """Whether each value comes often enough, on average, to label the points of a whole state."""
    return MIN_POINTS * len(np.unique(labels)) <= len(labels)


def could_be_positions(x: np.ndarray) -> bool:
    """True for ordered nodes, and for an even grid that is shuffled or stored several times."""
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) < MIN_POINTS or not np.isfinite(x).all():
        return False
    if is_monotone(x):
        return 3 * len(distinct) > len(x) or fit_even_grid(x) is not None
    is_even = np.ptp(np.diff(distinct)) < 1e-3 * np.diff(distinct).min()
    return bool(is_even) and not np.ptp(counts) and not closes_smoothly(x)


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


def fit_even_grid(x: np.ndarray) -> EvenGrid | None:
    """The even grid that these positions, in any order, are a rounding of, if there is one."""
    x = np.sort(x, kind="stable")  # one pass, where they are in order already
    offsets = np.arange(len(x)) - (len(x) - 1) / 2
    middle = x.mean()
    step = float(offsets @ (x - middle) / (offsets @ offsets))
    line = middle + step * offsets
    scatter = float(np.abs(x - line).max())
    if step > 0 and (scatter <= 1e-3 * step or scatter <= min(_last_place(x), np.ptp(x) / 16)):
        return EvenGrid(float(line[0]), step, scatter)
    return None


def _last_place(x: np.ndarray) -> float:
    """The worth of the last digit or bit that the largest position was stored with."""
    peak = float(np.abs(x).max())
    nonzero = x[x != 0]
    place = 4e-7 * peak
    mantissas = np.frexp(nonzero)[0]
    for bits in (8, 11):  # bfloat16 and float16
        if (mantissas * 2**bits % 1 == 0).all():
            place = max(place, 2.0**-bits * peak * 2)
    decades = 10.0 ** np.floor(np.log10(np.abs(nonzero)))
    for digits in range(MAX_DIGITS):
        scaled = nonzero / decades * 10**digits
        if np.abs(scaled - np.round(scaled)).max() < 1e-6:
            return max(place, 0.75 * float(decades.max()) / 10.0**digits)
    for decimals in range(MAX_DIGITS + 3):
        scaled = nonzero * 10**decimals
        if np.abs(scaled - np.round(scaled)).max() < 1e-6:
            return max(place, 0.75 / 10.0**decimals)
    return place


def roundest(near: float, low: float, high: float) -> tuple[float, float]:
    """The simplest number or multiple of π in [low, high], and how many digits it takes.

    People choose domains with simple ends, which tells [0, 1) from [0, 0.99].
    """
    if low <= 0 <= high:
        return 0.0, 0.0
    for digits in range(1, MAX_DIGITS):
        for unit, surcharge in ((1.0, 0.0), (math.pi, 0.25)):
            place = unit * 10.0 ** (math.floor(math.log10(abs(near or high) / unit)) - digits + 1)
            below = math.floor(near / place)
            for count in sorted((below, below + 1), key=lambda c: abs(c * place - near)):
                if low <= count * place <= high:
                    is_power_of_ten = unit == 1 and abs(count) in (1, 10)
                    return count * place, 0.5 if is_power_of_ten else digits + surcharge
    return near, MAX_DIGITS
