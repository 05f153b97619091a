"""The grade of a random model, whose single forecasts cannot follow a random truth.

The error of the members' mean is divided by √(1 + 1/members) throughout, since so few members add
that much. Each ratio counts only beyond its sampling error. The mean map that an ensemble must
beat is also tried at the run's own level.
"""

from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Array
from .scale import Grade, grade_of

MEMBERS = 8
_GOOD_SPREAD, _FAIR_SPREAD = 1.25, 2.0
# An error within these factors of another one ties with it.
_BEATS, _LOSES = 0.9, 1.1
# A ratio is sure beyond this many standard errors. The worst of many steps is taken, hence not 2.
_STANDARD_ERRORS = 3.0
_NO_SPREAD = 0.1

Outcome = Literal["mean_map", "persistence", "tie", "few_runs", "one_run", "spread"]


class Calibration(NamedTuple):
    """The grade of a random model's forecast, with its reason."""

    grade: Grade | None
    # What settled the grade.
    outcome: Outcome
    # The spread over the error, at the step and in the channel where it is farthest from 1.
    spread_ratio: float


class FirstStep(NamedTuple):
    """Anomaly errors after one step, of the shape (samples, channels)."""

    error_of_mean: Array
    # Of repeating the first state, and of each version of the mean map.
    persistence: Array
    mean_maps: list[Array]


def calibration(spread: Array, error_of_mean: Array, members: int, first: FirstStep) -> Calibration:
    """Grade an ensemble by its skill in one step, and by whether its spread matches its error.

    Both arrays are anomaly errors, of the shape (steps, runs, channels).
    """
    # The mean of a few members is itself uncertain.
    inflation = np.sqrt(1 + 1 / members)
    error = error_of_mean / inflation
    at_first = first.error_of_mean / inflation
    logs, margins = _log_ratio(spread, error)
    ratio = float(np.exp(logs.flat[np.abs(logs).argmax()]))
    over_mean_maps = [_log_ratio(at_first, each) for each in first.mean_maps]
    if any((skill - margin > np.log(_BEATS)).any() for skill, margin in over_mean_maps):
        return Calibration("poor", "mean_map", ratio)
    skill, margin = _log_ratio(at_first, first.persistence)
    if (skill - margin > np.log(_LOSES)).any():
        return Calibration("poor", "persistence", ratio)
    # One step's estimate of its own margin is too rough, with few runs.
    typical = np.sqrt((margins**2).mean(axis=0))
    factor = float(np.exp((np.abs(logs) - np.maximum(margins, typical)).max()))
    grade = grade_of(factor, _GOOD_SPREAD, _FAIR_SPREAD)
    if grade == "poor":
        return Calibration(grade, "spread", ratio)
    if typical.max() > np.log(_FAIR_SPREAD):
        return Calibration(None, "few_runs", ratio)
    if (skill > np.log(_BEATS)).any():
        return Calibration(None, "tie", ratio)
    if any((skill > np.log(_BEATS)).any() for skill, _ in over_mean_maps):
        return Calibration(None, "few_runs", ratio)
    if grade == "good" and _is_sure_and_wrong(spread, error):
        return Calibration("fair", "one_run", ratio)
    return Calibration(grade, "spread", ratio)


def _is_sure_and_wrong(spread: Array, error: Array) -> bool:
    """Whether any one run has an error and next to no spread.

    The ratio hides such an outlier, which widens the margins by as much as it moves the ratio.
    """
    own, wrong = spread.mean(axis=0), error.mean(axis=0)
    return bool((own < _NO_SPREAD * np.minimum(wrong, np.median(own, axis=0))).any())


def _log_ratio(above: Array, below: Array) -> tuple[Array, Array]:
    """The log of the ratio of two RMS values over the runs, and its margin of sampling error."""
    squares = [np.maximum(each**2, 1e-30) for each in (above, below)]
    means = [each.mean(axis=-2, keepdims=True) for each in squares]
    influence = (squares[0] / means[0] - squares[1] / means[1]) / 2
    runs = influence.shape[-2]
    logs = np.log(means[0] / means[1])[..., 0, :] / 2
    if runs < 2:
        return logs, np.full(logs.shape, np.inf)
    return logs, _STANDARD_ERRORS * influence.std(axis=-2, ddof=1) / np.sqrt(runs)
