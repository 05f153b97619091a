"""Which of the data's symmetries to average over."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.tensors import beside
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.symmetries.pairs import Pairs, Trial
from ...diagnostics.symmetries.search import Symmetries
from ...diagnostics.symmetries.transforms import Transform, group_of
from ...problems.surrogate import Surrogate

# A costlier average must lower the error by this factor, and so must the first one.
_WORTH_IT = 0.98
_BATCH_VALUES = 2**18


class Average(NamedTuple):
    """A mean over the identity and some `transforms`, which the `symmetries` make."""

    symmetries: list[str]
    transforms: list[Transform]

    @property
    def calls(self) -> int:
        return len(self.transforms) + 1


def averages_of(found: Symmetries, max_calls: int) -> list[Average]:
    """Over the reflections, over the shifts and over both, the cheapest first."""
    reflections: list[Trial] = []
    for trial in sorted(found.reflections, key=lambda each: each.averaged_error):
        if len(_group([*reflections, trial])) < max_calls:
            reflections.append(trial)
    averages = [_average(found, reflections, shifts=0), _average(found, [], max_calls - 1)]
    room = max_calls // averages[0].calls - 1
    if reflections and found.shifts and room:
        averages.append(_average(found, reflections, room))
    return sorted((each for each in averages if each.transforms), key=lambda each: each.calls)


def _group(reflections: list[Trial]) -> list[Transform]:
    return group_of([trial.transform for trial in reflections])


def _average(found: Symmetries, reflections: list[Trial], shifts: int) -> Average:
    """Each reflection comes before each shift, so the mean has the reflections exactly."""
    group, moves = _group(reflections), found.spread_shifts[:shifts]
    both = [reflection.then(shift) for reflection in group for shift in moves]
    trials = [*found.shifts, *reflections] if moves else reflections
    return Average([trial.transform.name for trial in trials], [*group, *moves, *both])


def best_of(averages: list[Average], error_of: Callable[[Average | None], float]) -> Average | None:
    """None if none is better than the model itself, whose error is `error_of(None)`."""
    if not averages:
        return None
    best, least = None, error_of(None)
    for average in averages:
        if (error := error_of(average)) < _WORTH_IT * least:
            best, least = average, error
    return best


def forecast_error(surrogate: Surrogate, steps: int) -> float:
    """The geometric mean over the steps of the mean error, capped at the data's spread."""
    surrogate = surrogate.on(surrogate.problem.from_the_start())
    space, cases = surrogate.problem.domain, surrogate.problem.cases
    errors = np.ones((len(cases), steps))
    for batch in cases.batches(_BATCH_VALUES):
        runs = surrogate.trajectory(batch)
        runs.on_device = runs.outlives = True
        frames = zip(runs.until(steps), surrogate.true_trajectory(batch).until(steps), strict=False)
        for step, (frame, true) in enumerate(frames):
            sizes = space.channel_norms(space.standard(frame - beside(true, frame))).max(axis=-1)
            errors[batch, step] = np.where(runs.lost_at, 1, np.fmin(sizes / space.typical_norm, 1))
    return float(np.exp(np.log(errors.mean(axis=0)).mean()))


def card_error(card: Assessment) -> float:
    """A map's error, or the mean along a forecast. There each is capped at 100%."""
    if not card.rollout:
        return np.inf if card.scores.anomaly_error is None else card.scores.anomaly_error
    errors = np.ones(card.settings["steps"])
    known = card.rollout.column("anomaly_error") if card.rollout.rows else errors
    errors[: len(known)] = np.fmin(known, 1)
    return float(errors.mean())


def map_error(pairs: Pairs, average: Average | None) -> float:
    """The error of the average on the pairs, as a share of the model's own."""
    if average is None:
        return 1.0
    predictions = [pairs.predictions, *map(pairs.predictions_through, average.transforms)]
    return float(pairs.error_ratios(np.mean(predictions, axis=0)).mean())
