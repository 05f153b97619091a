"""Long-run statistics, and how far two sets of them differ beyond their sampling error."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...core.arrays import Array, States
from ...core.basis import Basis
from ...core.space import Space

_LEAST_SAMPLES, _LEAST_STEPS, _MOST_FRAMES = 4, 10, 256
_COMPARED = ("mean", "variance", "spectrum")
_SURE = 0.995


class Sums(NamedTuple):
    """For each independent sample, in standard coordinates."""

    mean: Array
    square: Array
    spectrum: Array

    @property
    def variance(self) -> Array:
        """Each channel's, about the mean of all the samples."""
        return self.square - 2 * self.mean * self.mean.mean(axis=0) + self.mean.mean(axis=0) ** 2


class Difference(NamedTuple):
    mean: float
    variance: float
    spectrum: float
    # What was allowed for sampling, in the variance.
    allowance: float

    @property
    def largest(self) -> float:
        return max(self[:3])


class Statistics:
    """Time averages of some runs. With few runs, each is cut into blocks that serve as samples."""

    def __init__(self, space: Space, basis: Basis, runs: int, steps: int) -> None:
        self._space, self._basis, self._steps = space, basis, steps
        self._blocks, self._stride = 2 * -(-_LEAST_SAMPLES // runs), -(-steps // _MOST_FRAMES)
        channels, shells = int(space.scored.sum()), basis.shells.max() + 1
        self._sums = [np.zeros((self._blocks, runs, size)) for size in (channels, channels, shells)]
        self._counts = np.zeros((self._blocks, runs, 1))

    def add(self, step: int, runs: Array, states: States) -> None:
        """`step` counts from 1."""
        if step % self._stride:
            return
        space, block = self._space, (step - 1) * self._blocks // self._steps
        anomalies = space.anomalies(states)
        spectrum = self._basis.shell_energies(anomalies)
        means = (space.means(states) - space.centre) / space.scale
        squares = (space.channel_norms(anomalies) / space.typical_norm) ** 2
        found = means[:, space.scored], squares[:, space.scored], spectrum / space.typical_norm**2
        for total, values in zip(self._sums, found, strict=True):
            total[block, runs] += values
        self._counts[block, runs] += 1

    @property
    def is_long_enough(self) -> bool:
        return self._steps >= _LEAST_STEPS and bool(self._counts.all())

    @property
    def spectrum(self) -> Array:
        """Over all the frames so far."""
        return self._sums[2].sum(axis=(0, 1)) / max(self._counts.sum(), 1)

    def halves(self) -> tuple[Sums, Sums]:
        parts = [(each / self._counts).reshape(2, -1, each.shape[-1]) for each in self._sums]
        return Sums(*(part[0] for part in parts)), Sums(*(part[1] for part in parts))

    def whole(self) -> Sums:
        return Sums(*((early + late) / 2 for early, late in zip(*self.halves(), strict=True)))

    def is_stationary(self, longer_steps: int) -> bool:
        """A drift that shows here must be harmless even over `longer_steps`."""
        early, late = self.halves()
        if not (early.variance > 0).all() or not (late.variance > 0).all():
            return False
        # Runs of different sizes decay by different amounts, but by like factors.
        factors = np.log(late.variance / early.variance)
        drift = np.abs(factors.mean(axis=0)) - _margin(factors, _SURE)
        plain, sure = (
            _difference(late, early, partial(_margin, confidence=c)) for c in (0.5, _SURE)
        )
        harmless = 0.1 * self._steps / longer_steps
        return bool(plain.variance < 0.2 and max(drift.max(), sure.largest / 4) < harmless)

    def compared_with(self, true: "Statistics") -> Difference:
        """Samples are paired, since runs from one state share whatever the equation conserves.

        A model that scales every run by one factor scatters the pairs, though nothing is random.
        So the margin is also held to twice that between the halves of the true runs.
        """
        early, late = true.halves()
        limits = iter([_margin(getattr(late, name) - getattr(early, name)) for name in _COMPARED])
        return _difference(
            self.whole(), true.whole(), lambda d: np.minimum(_margin(d), next(limits))
        )


def _difference(own: Sums, true: Sums, margin: Callable[[Array], Array]) -> Difference:
    differences = [getattr(own, name) - getattr(true, name) for name in _COMPARED]
    margins, variance = [*map(margin, differences)], np.maximum(true.variance.mean(axis=0), 1e-300)
    beyond = (np.abs(d.mean(axis=0)) - m for d, m in zip(differences, margins, strict=True))
    of_mean, of_variance, of_spectrum = (each.clip(0) for each in beyond)
    return Difference(
        float((of_mean / np.sqrt(variance)).max()),
        float((of_variance / variance).max()),
        float(of_spectrum.sum() / variance.sum()),
        float((margins[1] / variance).max()),
    )


def _margin(differences: Array, confidence: float = 0.975) -> Array:
    """Of their mean, by Student's t."""
    count = len(differences)
    return stdtrit(count - 1, confidence) * differences.std(axis=0, ddof=1) / np.sqrt(count)
