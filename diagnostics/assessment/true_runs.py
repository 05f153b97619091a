"""What the true runs show by themselves: their summary, their noise and their directions."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, States
from ..grades.noise import rounding_of, white_floor
from ..grades.summary import Summing
from ..studies.trajectories import first_frames, true_side
from .pieces import Pieces

# The data has no energy in a direction whose amplitude is under this share of the largest.
UNSEEN = 0.03
_SINGULAR_VECTORS_UP_TO = 512
_BATCH_VALUES = 2**18
# The noise is estimated from this many frames in a row, of runs that hold up to so many values.
_NOISE_FRAMES, _NOISE_VALUES = 12, 2**16


class TrueRuns:
    def __init__(self, pieces: Pieces) -> None:
        self._setup, self.steps = pieces.setup, pieces.steps
        space = pieces.setup.domain
        is_small = space.size <= _SINGULAR_VECTORS_UP_TO
        self._products, self._frames = np.zeros((space.size * is_small,) * 2), 0
        self._power = np.zeros(len(pieces.setup.weighting.basis))

    def follow(self) -> Iterator[float]:
        """Yields the share that is done, and then sets `summary` and `noise`."""
        setup, space = self._setup, self._setup.domain
        batches, summing = setup.sample.batches(_BATCH_VALUES), Summing(space)
        last_frames: list[States] = []
        for index, cases in enumerate(batches):
            side = true_side(setup, cases, first_frames(setup, cases))
            summing.begin(side.states)
            while True:
                self._add_directions(side.states)
                if index == 0:
                    some = side.states[: max(1, _NOISE_VALUES // space.size)]
                    last_frames = [*last_frames[1 - _NOISE_FRAMES :], some]
                if side.steps == self.steps or not side.advance():
                    break
                summing.add(side.states)
                yield (index + side.steps / self.steps) / len(batches)
            self.steps = side.steps
        self.summary, sample = summing.summary(), np.stack(last_frames, axis=1)
        # For each channel, a standard deviation in the user's units.
        self.noise = rounding_of(space, sample)
        if not setup.request.has_solver:
            floor = white_floor(space, sample, self.summary.pattern_spread)
            self.noise = np.maximum(self.noise, floor)

    def _add_directions(self, states: States) -> None:
        anomalies = self._setup.domain.anomalies(states)
        self._power += (self._setup.weighting.basis.coefficients(anomalies) ** 2).sum(axis=0)
        if self._products.size:
            rows = anomalies.reshape(len(states), -1)
            self._products, self._frames = self._products + rows.T @ rows, self._frames + len(rows)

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
