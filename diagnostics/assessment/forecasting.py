"""A card's forecasts: from each start, then an ensemble or a noisy twin where those are needed."""

import math
from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from ...core.arrays import Array, States
from ...core.tensors import beside
from ...problems.predictions import SavedPredictions
from ...problems.surrogate import Surrogate
from ..grades import ensemble
from ..grades.forecast import mean_errors, valid_steps
from ..grades.motion import Motion, anomaly_errors, parts_of, yardsticks_of
from ..grades.noise import noise_explains
from ..grades.physics import Kept, held_errors
from ..grades.stability import Extent, extent_of
from ..studies.forecasts import Forecasts

# An ensemble and a twin are made for this many runs at most, which hold up to so many values.
_FURTHER_RUNS, _FURTHER_VALUES = 64, 2**20
# An ensemble's skill is judged from at least this many single steps.
_FIRST_STEPS = 16


class CardForecasts:
    """The forecasts from each start. Arrays have the shape (starts, steps, runs, channels)."""

    def __init__(
        self,
        surrogate: Surrogate,
        kept: Kept,
        starts: list[int],
        recorded: int,
        steps: int,
        members: int,
    ) -> None:
        self._surrogate, self._problem = surrogate, surrogate.problem
        self._kept, self._recorded = kept, recorded
        self._each = [
            Forecasts(surrogate, steps, start, members, outlive=True, further=self._further)
            for start in starts
        ]
        self.starts = np.array([each.start for each in self._each])
        self.ensemble: Forecasts | None = None
        self.calibration: ensemble.Calibration | None = None

    def follow(self) -> Iterator[float]:
        """Make the forecasts, and yield the share that is done."""
        for index, forecasts in enumerate(self._each):
            yield from ((index + part) / len(self._each) for part in forecasts.follow())

    def _further(self, model: Array, true: Array, first: States) -> dict[str, Array]:
        space = self._problem.domain
        low, high, roughness = extent_of(space, model)
        return {
            "persistence": parts_of(space, true - first),
            "own_drift": parts_of(space, model - first)[..., 1],
            "mean_error": parts_of(space, model - true)[..., 1],
            "held_error": held_errors(space, self._kept, model - true),
            # With this sign, the largest is the worst, as for all the others.
            "depth": -low,
            "high": high,
            "roughness": roughness,
        }

    @cached_property
    def motion(self) -> Motion:
        return reduce(Motion.or_larger, (each.motion for each in self._each))

    @cached_property
    def yardsticks(self) -> Array:
        """Each run's largest yardstick, over its starts."""
        return yardsticks_of(self._problem.domain, self.motion)

    @cached_property
    def errors(self) -> Array:
        return np.array([each.errors_of("error", self.yardsticks) for each in self._each])

    @cached_property
    def worst(self) -> Forecasts:
        """The forecasts from the start that is valid for the fewest steps, or errs most."""
        curves = [mean_errors(each) for each in self.errors]
        ranks = [(-valid_steps(curve), curve.max(initial=0)) for curve in curves]
        return self._each[ranks.index(max(ranks))]

    @cached_property
    def worst_errors(self) -> Array:
        """The errors of `worst`, with the shape (steps, runs, channels)."""
        return self.worst.errors_of("error", self.yardsticks)

    @property
    def persistence(self) -> Array:
        """At each step, the error of repeating the first state."""
        if not self.worst.scores:
            return np.empty(0)
        errors = anomaly_errors(self.worst.scores["persistence"][:, :, 0], self.yardsticks)
        measured = np.ma.masked_invalid(errors[: self.worst.length])
        return np.asarray(measured.mean(axis=1).max(axis=1).filled(np.nan))

    def largest(self, name: str) -> Array:
        """A score, as the largest over the members."""
        return np.array([each.largest(name) for each in self._each])

    @cached_property
    def extent(self) -> Extent:
        return Extent(-self.largest("depth"), self.largest("high"), self.largest("roughness"))

    def take_snapshots(self, run: int) -> Iterator[float]:
        """Repeat one of the worst forecasts for its frames. Which run matters is known only now."""
        worst = self.worst
        model = self._surrogate.trajectory([run], worst.start, members=worst.members)
        true = self._surrogate.true_trajectory([run], worst.start)
        model.on_device = true.on_device = True
        worst.snapshots.add(0, model.frame[0], true.frame[0])
        for exact, own in zip(true.until(worst.length), model.until(worst.length), strict=False):
            worst.snapshots.add(model.steps, own[0], exact[0])
            yield model.steps / worst.length

    @property
    def _few(self) -> Surrogate:
        most = np.clip(_FURTHER_VALUES // self._problem.domain.size, 4, _FURTHER_RUNS)
        return self._surrogate.on(self._problem.first(int(most)))

    def calibrate(self, mean_map: Array) -> Iterator[float]:
        """Set `ensemble` and, if all of its members stay finite, `calibration`."""
        self.ensemble = found = self.worst
        if found.members == 1:
            few, members = self._few, ensemble.MEMBERS
            self.ensemble = found = Forecasts(few, found.length, found.start, members)
            yield from found.follow()
        if found.lost_at.any():
            return
        yardsticks = self.yardsticks[: len(found.lost_at)]
        # A channel at rest, such as a coefficient, has nothing to be unsure about.
        moves = self.motion.moves
        spread, error = (
            found.errors_of(name, yardsticks)[..., moves] for name in ("spread", "error_of_mean")
        )
        # A few runs give too few first steps, so more are taken along them.
        further = math.ceil(_FIRST_STEPS / len(yardsticks)) - 1
        if isinstance(self._surrogate, SavedPredictions):
            further = 0
        starts = np.setdiff1d(np.linspace(0, self._recorded - 1, further).astype(int), found.start)
        samples = [self._first_step(found, mean_map, yardsticks)]
        for start in starts:
            step = Forecasts(found.surrogate, 1, int(start), found.members)
            yield from (1.0 for _ in step.follow())
            if step.length and not step.lost_at.any():
                samples.append(self._first_step(step, mean_map, yardsticks))
        own, persistence, *mean_maps = np.concatenate(samples, axis=1)[..., moves]
        first = ensemble.FirstStep(own, persistence, mean_maps)
        self.calibration = ensemble.calibration(spread, error, found.members, first)

    def _first_step(self, found: Forecasts, mean_map: Array, yardsticks: Array) -> Array:
        """The errors of the members' mean, the first state, the mean map, and that at its level."""
        space, parts = self._problem.domain, []
        for cases in found.problem.cases.batches():
            true = found.surrogate.true_trajectory(cases, found.start)
            first = true.frame
            true.advance()
            guesses = [first, mean_map]
            if space.points > 1:
                guesses.append(mean_map + space.as_field(space.means(first - mean_map), first))
            parts.append([parts_of(space, guess - true.states) for guess in guesses])
        baselines = anomaly_errors(np.concatenate(parts, axis=1), yardsticks)
        return np.array([found.errors_of("error_of_mean", yardsticks)[0], *baselines])

    def is_explained_by(self, noise: Array) -> bool:
        """Whether the model is as far from a twin with this noise as it is from the data."""
        few, space, start = self._few, self._problem.domain, self.worst.start
        cases, rng = np.arange(len(few.problem.cases)), np.random.default_rng(0)

        def noisy(states: Array) -> Array:
            white = rng.standard_normal(states.shape)
            return states + beside(white * space.per_channel(space.of_scored(noise)), states)

        plain = few.trajectory(cases, start)
        twin = few.trajectory(cases, start, frames=noisy(few.first_frames(cases, start)))
        plain.on_device = twin.on_device = True
        errors: list[Array] = []
        while len(errors) < self.worst.length:
            if not (plain.advance() and twin.advance()):
                return False
            apart = parts_of(space, twin.frame - noisy(plain.frame))
            errors.append(anomaly_errors(apart, self.yardsticks[cases]))
            # Most twins fail early. Looking at 1, 2, 4, … steps keeps a long one cheap.
            is_due = len(errors).bit_count() == 1
            if is_due and not noise_explains(np.array(errors), self.worst_errors):
                return False
        return noise_explains(np.array(errors), self.worst_errors)
