"""Nested dicts of arrays, in which results travel until they become JSON. NaN is undefined."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array

Tree: TypeAlias = dict[str, Any]


def map_leaves(function: Callable[..., Any], *trees: Any) -> Any:
    if isinstance(trees[0], dict):
        return {key: map_leaves(function, *(tree[key] for tree in trees)) for key in trees[0]}
    return function(*trees)


def combine(trees: list[Any], reduce: Callable[[Array], Any]) -> Any:
    """Reduce over the trees, leaf by leaf."""
    return map_leaves(lambda *leaves: reduce(np.array(leaves, dtype=float)), *trees)


def mean(values: Array) -> Any:
    return values.mean(axis=0)


class Moments:
    """The running mean and standard deviation of each leaf, over the values that are defined."""

    def __init__(self) -> None:
        # Most audits have one sample, which is its own mean and needs no sums.
        self._first: Any = None
        self._sums: Any = None

    def add(self, tree: Any) -> None:
        if self._first is None:
            self._first = tree
        else:
            self._sums = map_leaves(_welford, self._so_far(), tree)

    def _so_far(self) -> Any:
        return self._sums or map_leaves(lambda leaf: _welford((0, 0, 0), leaf), self._first)

    @property
    def mean(self) -> Any:
        if self._sums is None:
            return map_leaves(lambda leaf: np.asarray(leaf, dtype=float)[()], self._first)
        return map_leaves(lambda sums: np.where(sums[0] > 0, sums[1], np.nan)[()], self._sums)

    @property
    def deviation(self) -> Any:
        """The sample standard deviation, which is undefined for a single value."""
        return map_leaves(
            lambda sums: np.sqrt(sums[2] / np.where(sums[0] > 1, sums[0] - 1, np.nan)),
            self._so_far(),
        )

    @classmethod
    def of(cls, trees: Any) -> "Moments":
        moments = cls()
        for tree in trees:
            moments.add(tree)
        return moments


def _welford(sums: tuple[Any, Any, Any], leaf: Any) -> tuple[Any, Any, Any]:
    """Welford's update of a count, a mean and a sum of squared deviations by one more value."""
    count, average, squares = sums
    values = np.asarray(leaf, dtype=float)
    defined = ~np.isnan(values)
    count = count + defined
    with np.errstate(all="ignore"):
        change = np.where(defined, values - average, 0)
        step = change / np.maximum(count, 1)
        return count, average + step, squares + change * (change - step)
