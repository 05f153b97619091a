"""What the true runs show by themselves: their summary, their noise and their directions."""

from collections.abc import Generator

import numpy as np

from ...core.arrays import Array, States
from ...core.tensors import to_numpy
from ..grades.noise import rounding_of, white_floor
from ..grades.summary import Summing
from .pieces import Pieces

# The data has no energy in a direction whose amplitude is under this share of the largest.
UNSEEN = 0.03
_SINGULAR_VECTORS_UP_TO = 512
_BATCH_VALUES = 2**18
# The noise is estimated from this many frames in a row, of runs that hold up to so many values.
_NOISE_FRAMES, _NOISE_VALUES = 12, 2**16


class TrueRuns:
    """One pass over the true runs. It depends on no model, so a problem keeps it."""

    def __init__(self, pieces: Pieces) -> None:
        self._problem, self.steps = pieces.problem, pieces.steps
        self._first_frame = pieces.surrogate.framing.reads - 1
        space = pieces.problem.domain
        size = space.size if space.size <= _SINGULAR_VECTORS_UP_TO else 0
        self._products, self._frames = np.zeros((size, size)), 0
        self._power = np.zeros(len(pieces.problem.weighting.basis))

    def follow(self) -> Generator[float, None, None]:
        """Set `summary` and `noise`, and yield the share that is done."""
        problem, space = self._problem, self._problem.domain
        batches, summing = problem.cases.batches(_BATCH_VALUES), Summing(space)
        last_frames: list[States] = []
        for index, cases in enumerate(batches):
            runs = problem.true_trajectory(cases, self._first_frame)
            runs.on_device = True
            frame = to_numpy(runs.states)
            summing.begin(frame)
            while True:
                self._add_directions(frame)
                if index == 0:
                    some = frame[: max(1, _NOISE_VALUES // space.size)]
                    last_frames = [*last_frames[1 - _NOISE_FRAMES :], some]
                if runs.steps == self.steps or not runs.advance():
                    break
                frame = to_numpy(runs.states)
                summing.add(frame)
                yield (index + runs.steps / self.steps) / len(batches)
            self.steps = runs.steps
        self.summary, sample = summing.summary(), np.stack(last_frames, axis=1)
        # For each channel, a standard deviation in the user's units.
        self.noise = rounding_of(space, sample)
        if not problem.has_tangents:
            floor = white_floor(space, sample, self.summary.pattern_spread)
            self.noise = np.maximum(self.noise, floor)

    def _add_directions(self, states: States) -> None:
        anomalies = self._problem.domain.anomalies(states)
        self._power += (self._problem.weighting.basis.coefficients(anomalies) ** 2).sum(axis=0)
        if self._products.size:
            rows = anomalies.reshape(len(states), -1)
            self._products, self._frames = self._products + rows.T @ rows, self._frames + len(rows)

    @property
    def amplitudes(self) -> Array:
        """The amplitude of each column of the basis over the whole runs, in any unit."""
        power = self._problem.weighting.basis.shell_means(self._power)
        return np.sqrt(power) if power.any() else self._problem.spectrum.amplitudes

    def seen_directions(self) -> Array | None:
        """The data's singular vectors that hold energy, if there are frames enough to tell."""
        if self._frames < 2 * max(len(self._products), 1):
            return None
        energies, vectors = np.linalg.eigh(self._products)
        return vectors.T[energies >= UNSEEN**2 * energies[-1]]
