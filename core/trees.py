"""Nested dicts of arrays, in which results travel until they become JSON. NaN is undefined."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .arrays import Array

Tree: TypeAlias = dict[str, Any]

_WAITING_TREES = 32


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
        # Trees are counted in a batch at a time, which is far quicker than one by one.
        self._waiting: list[Any] = []
        self._counted: Any = None

    def add(self, tree: Any) -> None:
        self._waiting.append(tree)
        if len(self._waiting) == _WAITING_TREES:
            self._sums()

    def _sums(self) -> Any:
        if self._waiting:
            new, self._waiting = combine(self._waiting, _Sums.of), []
            self._counted = map_leaves(_Sums.joined, self._counted, new) if self._counted else new
        return self._counted

    @property
    def mean(self) -> Any:
        if len(self._waiting) == 1 and not self._counted:  # as in most audits
            return map_leaves(lambda leaf: np.asarray(leaf, dtype=float)[()], self._waiting[0])
        return map_leaves(lambda s: np.where(s.defined > 0, s.mean, np.nan)[()], self._sums())

    @property
    def deviation(self) -> Any:
        """The sample standard deviation, which is undefined for a single value."""
        return map_leaves(
            lambda s: np.sqrt(s.squares / np.where(s.defined > 1, s.defined - 1, np.nan)),
            self._sums(),
        )

    @classmethod
    def of(cls, trees: Any) -> "Moments":
        moments = cls()
        for tree in trees:
            moments.add(tree)
        return moments


class _Sums(NamedTuple):
    """How many values are defined, their mean, and the sum of their squared deviations."""

    defined: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> "_Sums":
        defined = ~np.isnan(values)
        count = defined.sum(axis=0)
        with np.errstate(all="ignore"):
            mean = values.sum(axis=0, where=defined) / np.maximum(count, 1)
            return cls(count, mean, ((values - mean) ** 2).sum(axis=0, where=defined))

    def joined(self, other: "_Sums") -> "_Sums":
        """Chan's formula for two sets of values."""
        count = self.defined + other.defined
        share = other.defined / np.maximum(count, 1)
        with np.errstate(all="ignore"):
            between = (other.mean - self.mean) ** 2 * self.defined * share
            mean = (1 - share) * self.mean + share * other.mean
        return _Sums(count, mean, self.squares + other.squares + between)
