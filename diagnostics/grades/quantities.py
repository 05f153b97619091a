"""How well a model gives one number of each case, such as a drag, and how well it ranks them."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ...core.arrays import Array, rms

# A spread under this share of the values may be the rounding of float32.
_CONSTANT = 1e-5


class QuantityScores(NamedTuple):
    """Each is NaN where it is undefined, as when the true values are all alike."""

    # The RMS error over the true values' standard deviation. Their mean would score 1.
    error: float
    # Spearman's.
    rank_correlation: float
    # The true rank, from 1, of the case that the model gives the lowest value, and the highest.
    best_rank: float
    rank_of_highest: float


def quantity_scores(model: Array, true: Array) -> QuantityScores:
    """From the model's value and the true one in each case."""
    if not true.std() > _CONSTANT * rms(true):
        return QuantityScores(np.nan, np.nan, np.nan, np.nan)
    if not np.isfinite(model).all():
        return QuantityScores(np.inf, np.nan, np.nan, np.nan)
    varies = model.min() < model.max()
    correlation = np.corrcoef(rankdata(model), rankdata(true))[0, 1] if varies else np.nan
    error = rms(model - true) / true.std()
    return QuantityScores(
        error, correlation, _rank_of_pick(model, true), _rank_of_pick(-model, -true)
    )


def _rank_of_pick(model: Array, true: Array) -> float:
    """The true rank of the model's lowest case. Among cases that it ties, the worst counts."""
    return float(rankdata(true, "min")[model == model.min()].max())


def share_of_right_signs(model: Array, true: Array) -> float | None:
    """How often a derivative has the true sign. Where the true one is zero there is none."""
    signs = np.sign(model * true)[true != 0]
    return float((signs > 0).mean()) if len(signs) else None
