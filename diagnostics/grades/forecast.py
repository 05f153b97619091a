"""The grade of a forecast, from anomaly errors of the shape (steps, runs, channels)."""

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from .scale import FAIR, Grade, grade_of

# The Well adds this to the variance, in the data's own units.
_VRMSE_EPSILON = 1e-7


def mean_errors(errors: Array) -> Array:
    """At each step, the mean over the runs in the worst channel."""
    return np.asarray(np.fmax.reduce(errors.mean(axis=1), axis=-1))


def run_errors(errors: Array) -> Array:
    """Each run's largest error."""
    return np.asarray(np.fmax.reduce(errors, axis=(0, 2)))


def steps_before(crossed: Array) -> Array:
    """Along the first axis, the steps before the first one that is true."""
    return np.asarray(np.cumprod(~crossed, axis=0).sum(axis=0))


def valid_steps(errors: Array, limit: float = FAIR) -> Array:
    return steps_before(errors > limit)


def forecast_grade(errors: Array) -> Grade:
    grade = grade_of(float(mean_errors(errors).max()))
    return "fair" if grade == "good" and run_errors(errors).max() >= FAIR else grade


def vrmse(space: Space, model: Array, true: Array) -> Array:
    """The Well's score of each frame: the mean over the channels of √(MSE / variance in space)."""
    errors = model - true
    anomalies = true - space.as_field(space.means(true), true)
    counts = space.by_channel(np.broadcast_to(space.weights > 0, space.state_shape)).sum(axis=-1)
    variances = space.means(anomalies**2) * counts / np.where(counts > 1, counts - 1, np.nan)
    return np.asarray(np.sqrt(space.means(errors**2) / (variances + _VRMSE_EPSILON)).mean(axis=-1))
