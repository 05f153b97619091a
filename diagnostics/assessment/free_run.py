"""The model alone, for far longer than any true run."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, State
from ...core.operator import Operator
from ...core.resident import fetched, like
from ...core.trees import Tree
from ...errors import ModelError, RequestError
from ..problem.setup import Setup
from ..studies.trajectories import Side, first_frames, model_side, true_side
from .statistics import Statistics
from .true_runs import TrueRuns

# A run has blown up past this many times the largest true one, and is still sane under the second.
LIMIT, _SANE = 10.0, 1.5
_KEPT_POINTS = 250


class FreeRuns:
    def __init__(self, setup: Setup, model: Operator, true: TrueRuns, steps: int) -> None:
        self._setup, self._true, self.steps = setup, true, steps
        self._cases = cases = np.arange(true.free_runs)
        self._frames = first_frames(setup, cases)
        self.side = model_side(setup, model, cases, self._frames)
        self.side.stays_on_device = True
        self.statistics = Statistics(setup.domain, setup.weighting.basis, len(cases), steps)
        self.blew_up_at: int | None = None
        # Whether it left the bounds of true runs that were themselves still growing.
        self.is_in_doubt = False
        self.drift = np.zeros(len(setup.domain.scale))
        self._largest = true.largest
        self._sizes: list[Array] = []
        # For each run, the last step at which it was sane, and its window there.
        self._sane_steps, self._sane = 0 * cases, self.side.states.copy()

    def follow(self) -> Iterator[float]:
        """Yields the share that is done."""
        side, space = self.side, self._setup.domain
        first, longer = space.means(self._frames[:, -1]), self._longer_truth()
        while side.steps < self.steps:
            if not self._advance():
                self.blew_up_at = side.steps + 1
                return
            states = side.present(side.states)
            self._sizes.append(sizes := space.norms(space.anomalies(states)))
            if sizes.max() > LIMIT * self._largest and longer:
                self.is_in_doubt = not self._widen(longer, side.steps)
            if sizes.max() > LIMIT * self._largest:
                self.blew_up_at = side.steps
                return
            sane = np.flatnonzero(sizes <= _SANE * self._largest)
            self._sane = like(self._sane, side.states)
            self._sane[sane], self._sane_steps[sane] = side.states[sane], side.steps
            self.statistics.add(side.steps, self._cases, states)
            if side.steps <= self._true.steps:
                self.drift = np.maximum(
                    self.drift, np.abs(space.means(states) - first).mean(axis=0) / space.scale
                )
            yield side.steps / self.steps

    def _advance(self) -> bool:
        try:
            return self.side.advance()
        except ModelError:
            if not self.side.steps:
                raise
            return False  # it refuses a state that it has made itself

    def _longer_truth(self) -> Side | None:
        return (
            true_side(self._setup, self._cases, self._frames)
            if self._true.is_still_growing
            else None
        )

    def _widen(self, truth: Side, step: int) -> bool:
        """Follow a truth that was still growing up to this step. Data and references end sooner."""
        space = self._setup.domain
        if not self._setup.request.has_solver:
            return step <= self._true.steps
        try:
            while truth.steps < step and truth.advance():
                self._largest = max(self._largest, space.norms(space.anomalies(truth.states)).max())
        except RequestError:
            return False
        return truth.steps >= step

    def before_the_blow_up(self) -> tuple[int, int, State]:
        """The worst run, its last sane step, and its window there."""
        run = int(self._sizes[-1].argmax()) if self._sizes else 0
        return run, int(self._sane_steps[run]), fetched(self._sane[run])

    def mean_share(self) -> float:
        """How much of the worst run's last energy lies in its means."""
        space, run = self._setup.domain, self.before_the_blow_up()[0]
        state = self.side.present(self.side.states)[run]
        offsets = ((space.means(state) - space.centre) / space.scale)[space.scored]
        return float(
            np.sum((offsets * space.typical_norm) ** 2)
            / (space.norms(space.anomalies(state)) ** 2 or 1)
        )

    def curves(self) -> Tree:
        sizes = np.reshape(self._sizes, (-1, len(self._cases))) / self._largest
        kept = np.unique(np.geomspace(1, max(len(sizes), 1), _KEPT_POINTS).round().astype(int))[
            : len(sizes)
        ]
        return {
            "step": kept,
            "largest": sizes[kept - 1].max(axis=1),
            "mean": sizes[kept - 1].mean(axis=1),
            "limit": LIMIT,
        }
