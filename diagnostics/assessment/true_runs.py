"""What the true runs show by themselves: their size, their statistics and their directions."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, States
from ..problem.setup import Setup
from ..studies.scores import DECAYED
from ..studies.trajectories import first_frames, true_side
from .statistics import Statistics

# How many runs the model makes alone.
FREE_RUNS = 16
# The data has no energy in a direction whose amplitude is under this share of the largest.
UNSEEN = 0.03
_SINGULAR_VECTORS_UP_TO = 512
_BATCH_VALUES = 2**18
# Sampling a front on a grid moves the mean a little, even where the equation keeps it.
_CONSERVED = 3e-3


class TrueRuns:
    def __init__(self, setup: Setup, steps: int) -> None:
        self._setup, space, self.steps = setup, setup.domain, steps
        self.free_runs = min(FREE_RUNS, len(setup.sample))
        self.statistics = Statistics(space, setup.weighting.basis, self.free_runs, steps)
        # At each step from 0, the largest centred norm.
        self.sizes = np.zeros(steps + 1)
        self._persistence = np.zeros((2, steps, int(space.scored.sum())))
        self._drift = np.zeros(len(space.scale))
        is_small = space.size <= _SINGULAR_VECTORS_UP_TO
        self._products, self._frames = np.zeros((space.size * is_small,) * 2), 0
        self._power = np.zeros(len(setup.weighting.basis))

    def follow(self) -> Iterator[float]:
        """Yields the share that is done."""
        setup, space = self._setup, self._setup.domain
        batches = setup.sample.batches(_BATCH_VALUES)
        for index, cases in enumerate(batches):
            side = true_side(setup, cases, first_frames(setup, cases))
            first, is_free = side.states, cases < self.free_runs
            floor = DECAYED * space.channel_norms(space.anomalies(first))
            self._add(0, first)
            while side.steps < self.steps and side.advance():
                sizes = space.channel_norms(self._add(side.steps, side.states))
                errors = space.channel_norms(space.standard(side.states - first))
                errors = (errors / np.maximum(sizes, floor))[:, space.scored]
                self._persistence[:, side.steps - 1] += (
                    np.nansum(errors, 0),
                    np.isfinite(errors).sum(0),
                )
                if is_free.any():
                    self.statistics.add(side.steps, cases[is_free], side.states[is_free])
                yield (index + side.steps / self.steps) / len(batches)
            self._drift += (np.abs(space.means(side.states - first)) / space.scale).sum(axis=0)
            self.steps = side.steps

    def _add(self, step: int, states: States) -> States:
        space = self._setup.domain
        anomalies = space.anomalies(states)
        self.sizes[step] = max(self.sizes[step], space.norms(anomalies).max())
        self._power += (self._setup.weighting.basis.coefficients(anomalies) ** 2).sum(axis=0)
        if self._products.size:
            rows = anomalies.reshape(len(states), -1)
            self._products, self._frames = self._products + rows.T @ rows, self._frames + len(rows)
        return anomalies

    @property
    def largest(self) -> float:
        return float(self.sizes.max()) or self._setup.domain.typical_norm

    @property
    def is_still_growing(self) -> bool:
        """A longer true run might then leave these bounds too."""
        sizes = self.sizes[: self.steps + 1]
        return bool(
            sizes[-1] > 1.1 * sizes[: len(sizes) // 2 + 1].max() and sizes.argmax() == self.steps
        )

    @property
    def persistence(self) -> Array:
        """The anomaly error of repeating the first state, at each step."""
        sums, counts = self._persistence[:, : self.steps]
        return np.fmax.reduce(sums / np.where(counts > 0, counts, np.nan), axis=1)

    @property
    def conserves_means(self) -> Array:
        return self._drift / len(self._setup.sample) < _CONSERVED

    @property
    def amplitudes(self) -> Array:
        """Of each column of the basis, in any unit. Runs make waves that their starts lack."""
        power = self._setup.weighting.basis.shell_means(self._power)
        return np.sqrt(power) if power.any() else self._setup.spectrum.amplitudes

    def seen_directions(self) -> Array | None:
        """The data's singular vectors that hold energy, if there are frames enough to tell."""
        if self._frames < 2 * max(len(self._products), 1):
            return None
        energies, vectors = np.linalg.eigh(self._products)
        return vectors.T[energies >= UNSEEN**2 * energies[-1]]
