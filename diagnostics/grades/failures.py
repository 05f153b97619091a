"""Whether the runs that fail lie in one range of an input."""

from math import comb
from typing import NamedTuple

from ...core.arrays import Array

# The range must be unlikely to come about by chance, and most runs within it must be alike.
_CHANCE, _MOST = 0.05, 0.6


class FailingRange(NamedTuple):
    """The failures lie from `low` to `high` or, if `is_inside` is false, everywhere else."""

    low: float
    high: float
    is_inside: bool
    chance: float


def failing_range(values: Array, failed: Array, inputs: int = 1) -> FailingRange | None:
    """The range of an input that holds the failed runs, if chance is unlikely to have made it.

    `values` has a number for each run. The more `inputs` are tried, the likelier is a chance fit.
    """
    if failed.all() or not failed.any():
        return None
    ranges = [_range_of(values, failed, is_inside=True)]
    works = _range_of(values, ~failed, is_inside=False)
    # Failures at one end are a range of their own, and only those at both ends are not.
    if works and values.min() < works.low and works.high < values.max():
        ranges.append(works)
    unlikely = (each for each in ranges if each and each.chance * inputs <= _CHANCE)
    return min(unlikely, key=lambda each: each.chance, default=None)


def _range_of(values: Array, chosen: Array, *, is_inside: bool) -> FailingRange | None:
    low = float(values[chosen].min())
    high = float(values[chosen].max())
    runs = len(values)
    count = int(chosen.sum())
    within = int(((low <= values) & (values <= high)).sum())
    # The places where a range that holds as many runs could have been.
    places = 2 if low == values.min() or high == values.max() else runs - within + 1
    chance = places * (comb(within, count) / comb(runs, count))
    # That all the failures lie outside a range holds only if none lies within it.
    least = _MOST * within if is_inside else within
    return FailingRange(low, high, is_inside, chance) if count >= least else None
