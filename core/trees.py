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


class Tally(NamedTuple):
    """The count, the mean and the summed squared deviations of the samples that are defined."""

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array

    @classmethod
    def of(cls, samples: Array) -> "Tally":
        """The tally over the first axis."""
        defined = ~np.isnan(samples)
        count = defined.sum(axis=0)
        mean = np.where(defined, samples, 0).sum(axis=0) / np.maximum(count, 1)
        return cls(count, mean, (np.where(defined, samples - mean, 0) ** 2).sum(axis=0))

    def joined(self, other: "Tally") -> "Tally":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        between = np.where(self.count * share > 0, apart**2 * self.count * share, 0)
        return Tally(count, self.mean + apart * share, self.squares + other.squares + between)

    @property
    def defined_mean(self) -> Array:
        return np.where(self.count > 0, self.mean, np.nan)

    @property
    def spread(self) -> Array:
        return np.asarray(np.sqrt(self.squares / np.where(self.count > 1, self.count - 1, np.nan)))


class Moments:
    """The running mean and standard deviation of each leaf, over the values that are defined."""

    def __init__(self) -> None:
        # Trees are counted in a batch at a time, which is far quicker than one by one.
        self._waiting: list[Any] = []
        self._counted: Any = None

    def add(self, tree: Any) -> None:
        self._waiting.append(tree)
        if len(self._waiting) == _WAITING_TREES:
            self._tallies()

    def _tallies(self) -> Any:
        if self._waiting:
            with np.errstate(all="ignore"):
                new = combine(self._waiting, Tally.of)
                joined = map_leaves(Tally.joined, self._counted, new) if self._counted else new
            self._counted, self._waiting = joined, []
        return self._counted

    @property
    def mean(self) -> Any:
        if len(self._waiting) == 1 and not self._counted:  # as in most audits
            return map_leaves(lambda leaf: np.asarray(leaf, dtype=float)[()], self._waiting[0])
        return map_leaves(lambda tally: tally.defined_mean[()], self._tallies())

    @property
    def deviation(self) -> Any:
        """The sample standard deviation, which is undefined for a single value."""
        return map_leaves(lambda tally: tally.spread[()], self._tallies())

    @classmethod
    def of(cls, trees: Any) -> "Moments":
        moments = cls()
        for tree in trees:
            moments.add(tree)
        return moments
