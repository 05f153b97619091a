"""The scores of a map whose cases have no points in common. All are in the user's units."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State
from ...core.space import Space
from .motion import Motion, sizes_of, yardsticks_in_space
from .physics import Violation, signs_of
from .stability import extent_of


class CaseScores(NamedTuple):
    """Each has an entry for each channel."""

    # The RMS of the model's error.
    error: Array
    # The true output's standard deviation in space, its mean and its RMS.
    spread: Array
    mean: Array
    magnitude: Array
    # The least and the largest value of the true output, and of the model's.
    low: Array
    high: Array
    model_low: Array
    model_high: Array


def scores_of(space: Space, model: State, true: State) -> CaseScores:
    """For one case, on a space that has no scale."""
    mean = space.means(true)
    spread = sizes_of(space, true - space.per_channel(mean))
    own, exact = extent_of(space, model), extent_of(space, true)
    error, magnitude = sizes_of(space, model - true), sizes_of(space, true)
    return CaseScores(error, spread, mean, magnitude, exact.low, exact.high, own.low, own.high)


def errors_of(cases: list[CaseScores]) -> Array:
    """Each case's error over its variation in space, with the shape (cases, channels)."""
    scores = CaseScores(*np.swapaxes(cases, 0, 1))
    motion = Motion(scores.spread, scores.spread, scores.magnitude)
    # A channel that is uniform in each case, such as a lift, varies only between them.
    between = np.where(np.ptp(scores.mean, axis=0) > 0, scores.mean.std(axis=0), np.nan)
    return np.asarray(scores.error / np.where(motion.moves, yardsticks_in_space(motion), between))


def violations_of(cases: list[CaseScores], bounds: Array) -> list[Violation]:
    """How far the model breaks the data's signs and the user's bounds, the worst first."""
    scores = CaseScores(*np.swapaxes(cases, 0, 1))
    spread = np.sqrt((scores.spread**2).mean(axis=0) + scores.mean.var(axis=0))
    low, high = scores.low.min(axis=0), scores.high.max(axis=0)
    own_low, own_high = scores.model_low.min(axis=0), scores.model_high.max(axis=0)
    signs = signs_of(low, high, spread)
    beyond = np.fmax(
        np.minimum(bounds[:, 0], low) - own_low, own_high - np.maximum(bounds[:, 1], high)
    )
    found = []
    for channel in np.flatnonzero(spread > 0).tolist():
        if signs[channel]:
            crossed = -own_low[channel] if signs[channel] > 0 else own_high[channel]
            found.append(Violation("sign", channel, max(0.0, crossed / spread[channel])))
        if np.isfinite(bounds[channel]).any():
            found.append(Violation("bounds", channel, max(0.0, beyond[channel] / spread[channel])))
    return sorted(found, key=lambda each: -each.size)
