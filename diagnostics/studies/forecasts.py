"""The model's runs beside the true ones, with each run's scores at each step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, States
from ...core.tensors import beside, stacked
from ...models.prompts import Stream
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ..grades.motion import WINDOW, Motion, MotionSums, anomaly_errors, yardsticks_of
from ..stored_choices import stored_perturbations
from .limits import DIRECTIONS
from .scores import DECAYED, ensemble_scores, scores
from .snapshots import Snapshots

# The runs that go together hold this many values, and so do the frames that are scored together.
_BATCH_VALUES, _SCORED_VALUES = 2**17, 2**15

# Scores of the model's frames, from those, the true ones and the first ones.
FurtherScores = Callable[[Array, Array, States], dict[str, Array]]


def perturbations(problem: Problem) -> States:
    """The few directions that are carried along every run. A reference brings its own."""
    stored = stored_perturbations(problem)
    if stored is not None:
        return stored
    return problem.spectrum.draw(Stream.DIRECTIONS.seeded(0), DIRECTIONS)


@dataclass
class Forecasts:
    """A forecast from each case. A few go at a time, so memory does not grow with their number."""

    surrogate: Surrogate
    steps: int
    # How many steps along the true runs the forecasts begin.
    start: int = 0
    members: int = 1
    tangents: bool = False
    # Whether the other runs go on when one of the model's is no longer finite.
    outlive: bool = False
    further: FurtherScores | None = None
    # The run whose frames are kept in `snapshots`.
    shown: int | None = None

    def __post_init__(self) -> None:
        runs, space = len(self.problem.cases), self.problem.domain
        # Each has the shape (steps, runs, members or 1, …), and is NaN until it is measured.
        self.scores: dict[str, Array] = {}
        self.motion = Motion(*np.zeros((3, runs, int(space.scored.sum()))))
        # For each run, the first step at which the model was not finite, or 0.
        self.lost_at = np.zeros(runs, dtype=int)
        # How far the runs have been followed, and why the model or the truth could not go on.
        self.length = 0
        self.ended: dict[str, str | None] = {"model": None, "truth": None}
        # The model's and the true energy in each shell, summed over `frames`.
        self.energy = np.zeros((2, self.problem.weighting.basis.shells.max() + 1))
        self.frames = 0
        self.snapshots = Snapshots(space, self.problem.weighting.basis_name)
        self._batch: _Batch | None = None

    @property
    def problem(self) -> Problem:
        return self.surrogate.problem

    def follow(self) -> Iterator[float]:
        """Make the forecasts, and yield the share that is done once for each step."""
        steps, taken = self.steps, 0
        copies = self.members * self.surrogate.framing.window
        batches = self.problem.cases.batches(_BATCH_VALUES // copies)
        batches.sort(key=lambda cases: self.shown not in cases)
        for cases in batches:
            self._batch = batch = _Batch(self, cases)
            while batch.model.steps < steps and batch.advance():
                self.length = max(self.length, batch.model.steps)
                taken += 1
                if taken % len(batches) == 0:
                    yield taken / len(batches) / self.steps
            ended = {"model": batch.model.ended, "truth": batch.true.ended}
            batch.finish()
            lost = np.where(batch.model.lost_at, batch.model.lost_at, np.inf)
            lost = lost.reshape(len(cases), -1).min(axis=1)
            self.lost_at[cases] = np.where(np.isfinite(lost), lost, 0)
            if batch.model.steps < steps and (ended["truth"] or not self.outlive):
                # No run is followed past the step at which another one ended.
                steps, self.ended = batch.model.steps, ended
        self._batch, self.length = None, steps

    def score_so_far(self) -> None:
        if self._batch:
            self._batch.score()

    @property
    def finite_steps(self) -> int:
        """The steps for which every run has its scores."""
        return int(np.min(self.lost_at - 1, where=self.lost_at > 0, initial=self.length))

    def yardsticks(self) -> Array:
        return yardsticks_of(self.problem.domain, self.motion)

    def errors_of(self, name: str, yardsticks: Array) -> Array:
        """Anomaly errors of the shape (steps, runs, channels), as the mean over the members."""
        if name not in self.scores:
            return self.largest(name)
        return self._without_lost(anomaly_errors(self.scores[name], yardsticks[:, None]).mean(2))

    def largest(self, name: str) -> Array:
        """A score of the shape (steps, runs, channels), as the largest of the members."""
        unmeasured = np.full((self.steps, len(self.lost_at), 1, self.motion.whole.shape[1]), np.nan)
        return self._without_lost(self.scores.get(name, unmeasured).max(axis=2))

    def _without_lost(self, values: Array) -> Array:
        is_lost = (np.arange(1, self.steps + 1)[:, None] >= self.lost_at) & (self.lost_at > 0)
        return np.where(is_lost[..., None], np.inf, values)[: self.length]

    def store(self, name: str, step: int, cases: Array, values: Array) -> None:
        """Keep a score, whose first axes are the steps from `step` on and these runs' members."""
        values = values.reshape(len(values), len(cases), -1, *values.shape[2:])
        if name not in self.scores:
            self.scores[name] = np.full((self.steps, len(self.lost_at), *values.shape[2:]), np.nan)
        self.scores[name][step : step + len(values), cases] = values


class _Batch:
    """The model's and the true runs of a few cases. Frames wait for their window's mean map."""

    def __init__(self, forecasts: Forecasts, cases: Array) -> None:
        self._forecasts, self._cases = forecasts, cases
        surrogate, members, start = forecasts.surrogate, forecasts.members, forecasts.start
        self._space = forecasts.problem.domain
        # For each of the model's runs, the true one that it goes with.
        self._runs = np.arange(len(cases)).repeat(members)
        self.model = surrogate.trajectory(cases, start, members=members)
        self.true = surrogate.true_trajectory(cases, start)
        self.model.on_device = self.true.on_device = True
        self.model.outlives = forecasts.outlive
        self._first = self._window_start = self.true.states
        self._waiting: list[tuple[States, States]] = []
        # True frames of this window that the model did not reach.
        self._beyond: list[States] = []
        # The steps of earlier windows, and of this one whose energy has been added up.
        self._closed = self._counted = 0
        self._motion = Motion(*np.zeros((3, len(cases), int(self._space.scored.sum()))))
        if forecasts.tangents:
            self._perturb(surrogate, members)
        # The directions are kept at size 1, and this is how large they would be.
        self._shrunk = np.ones(len(cases))
        self._rescale()
        self._take_snapshot()

    def _perturb(self, surrogate: Surrogate, members: int) -> None:
        """Give both runs the same few perturbations of their first state to carry along."""
        directions = perturbations(surrogate.problem)
        histories = [surrogate.history(case) for case in self._cases]
        own = [surrogate.framing.first_window(each.to_model).push(directions) for each in histories]
        self.model.directions = np.repeat(own, members, axis=0)
        self.true.directions = np.array([each.to_truth.push(directions) for each in histories])

    def advance(self) -> bool:
        if not (self.true.advance() and self.model.advance()):
            return False
        self._shrunk = self._shrunk * self._rescale()
        model = self.model.frame
        self._waiting.append((model, beside(self.true.states, model)))
        errors = self._tangent_errors()[None]
        self._forecasts.store("tangent_error", self.model.steps - 1, self._cases, errors)
        self._take_snapshot()
        if len(self._waiting) == WINDOW:
            self._motion = self.score()
            self._window_start, self._waiting = self._waiting[-1][1], []
            self._closed, self._counted = self.model.steps, 0
        return True

    def finish(self) -> None:
        """Follow the truth to the end of its window, so that no model shortens its yardstick."""
        true, end = self.true, min(self._closed + WINDOW, self._forecasts.steps)
        true.directions = None
        if true.steps > self.model.steps:
            self._beyond.append(true.states)
        if not true.ended:
            self._beyond += true.until(end)
        self.score()

    def _take_snapshot(self) -> None:
        for at in np.flatnonzero(self._cases == self._forecasts.shown):
            model = self.model.frame[at * self._forecasts.members]
            self._forecasts.snapshots.add(self.model.steps, model, self.true.states[at])

    def score(self) -> Motion:
        """Score the open window as far as it goes, and return the runs' largest motion so far."""
        size = max(1, _SCORED_VALUES // (len(self._runs) * self._space.size))
        # A chunk is either counted already or new.
        edges = sorted({*range(0, len(self._waiting), size), self._counted, len(self._waiting)})
        chunks = [*map(slice, edges, edges[1:])]
        sums = MotionSums(self._space, beside(self._window_start, self.model.states))
        for chunk in chunks:
            sums.add(self._frames(chunk)[1])
        for states in self._beyond:
            sums.add(beside(states, self.model.states)[None])
        mean_maps = sums.mean_maps
        for chunk in chunks:
            self._score(chunk, mean_maps)
        self._counted, motion = len(self._waiting), self._motion.or_larger(sums.motion())
        for whole, part in zip(self._forecasts.motion, motion, strict=True):
            whole[self._cases] = part
        return motion

    def _frames(self, chunk: slice) -> list[Array]:
        both = zip(*self._waiting[chunk], strict=True)
        return [beside(stacked(frames), self.model.states) for frames in both]

    def _score(self, chunk: slice, mean_maps: States) -> None:
        forecasts, space, runs = self._forecasts, self._space, self._runs
        model, true = self._frames(chunk)
        paired = model, true[:, runs], beside(self._first, model)[runs]
        found = scores(space, forecasts.problem.weighting.basis, *paired, mean_maps[runs])
        energy = found.pop("energy")
        if chunk.start >= self._counted:
            forecasts.energy += energy
            forecasts.frames += math.prod(model.shape[:2])
        if forecasts.members > 1:
            members = model.reshape(*true.shape[:2], forecasts.members, *true.shape[2:])
            found |= ensemble_scores(space, members, true)
        if forecasts.further:
            found |= forecasts.further(*paired)
        for name, values in found.items():
            forecasts.store(name, self._closed + chunk.start, self._cases, values)

    def _rescale(self) -> Array:
        """Divide both runs' directions by the size of the true ones, which is returned."""
        if self.true.directions is None:
            return np.array(np.nan)
        sizes = self._sizes(self.true.directions)
        divisors = np.where(sizes > 0, sizes, 1)
        for runs, own in ((self.model, divisors[self._runs]), (self.true, divisors)):
            if runs.directions is not None:
                shape = (-1, *[1] * (runs.directions.ndim - 1))
                runs.directions = runs.directions / beside(own.reshape(shape), runs.directions)
        return sizes

    def _sizes(self, directions: Array) -> Array:
        """The norm of each run's directions together."""
        return np.linalg.norm(self._space.norms(directions), axis=1)

    def _tangent_errors(self) -> Array:
        model, true = self.model, self.true
        if model.directions is None or true.directions is None:
            return np.full(len(model.states), np.nan)
        own = model.present(model.directions)
        errors = self._sizes(own - beside(true.directions, own)[self._runs])
        return np.where(self._shrunk[self._runs] > DECAYED, errors, np.nan)
