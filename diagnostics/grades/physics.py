"""What the data keeps exactly, and how far a model breaks it."""

from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.tensors import constant_beside
from .motion import yardsticks_of
from .scale import Grade, grade_of
from .stability import Extent, Range
from .summary import Summary

# Data that comes within this share of its spread to zero, and never crosses it, keeps a sign.
_CLOSE = 0.01
# A point that moves by less than this share of the spread is held.
_HELD = 1e-6
# A mean that drifts by less than this share of the yardstick is conserved.
_CONSERVED = 1e-3
_GOOD, _FAIR = 0.01, 0.1

Law = Literal["sign", "held", "mean", "bounds", "quantity"]


class Kept(NamedTuple):
    """The one list of what the data keeps, for the card and for the cures."""

    # For each channel: 1 if it is never negative, −1 if it is never positive, and else 0.
    signs: Array
    # True at each value of a state that no run changes.
    held: Array
    # For each channel, whether each run keeps its spatial mean.
    means: Array
    # For each channel, the user's least and largest value, widened to take in the data.
    bounds: Array


class Violation(NamedTuple):
    law: Law
    # Among all the channels, scored or not.
    channel: int
    size: float


def kept_by(space: Space, summary: Summary, bounds: Array | None = None) -> Kept:
    """What the true runs keep. The user's `bounds` have a row (least, largest) for each channel."""
    data = Range.of(space, summary.extent)
    spread = summary.spread
    tolerance = np.full(len(space.scale), -1.0)
    tolerance[space.scored] = _HELD * spread
    held = (summary.change <= space.per_channel(tolerance)) & (space.weights > 0)
    conserved = summary.drift <= _CONSERVED * yardsticks_of(space, summary.motion)[..., 1]
    given = np.array([[-np.inf, np.inf]]) if bounds is None else bounds[space.scored]
    return Kept(
        signs=signs_of(data.low, data.high, spread),
        held=held,
        means=conserved.all(axis=0) & summary.motion.moves,
        bounds=np.c_[np.minimum(given[:, 0], data.low), np.maximum(given[:, 1], data.high)],
    )


def signs_of(low: Array, high: Array, spread: Array) -> Array:
    """For each channel: 1 if its values stop just above zero, −1 if just below, and else 0."""

    def stops_at_zero(least: Array) -> Array:
        return (-_HELD * spread <= least) & (least <= _CLOSE * spread) & (low < high)

    return stops_at_zero(low).astype(int) - stops_at_zero(-high)


def held_errors(space: Space, kept: Kept, errors: Array) -> Array:
    """Each channel's largest error at a point that is held."""
    return space.peaks(space.filled(errors) * constant_beside(kept.held, errors))[..., space.scored]


def violations(
    space: Space, kept: Kept, summary: Summary, model: Extent, held: Array, mean: Array
) -> list[Violation]:
    """The largest violation of each law in each channel, the worst first.

    `held` and `mean` are the errors of the held points and of the spatial mean, over each run's
    yardstick. All the arrays end in an axis of channels.
    """
    by_channel = (-1, len(kept.signs))
    low = model.low.reshape(by_channel).min(axis=0)
    high = model.high.reshape(by_channel).max(axis=0)
    held = held.reshape(by_channel)
    mean = mean.reshape(by_channel)
    beyond = np.fmax(kept.bounds[:, 0] - low, high - kept.bounds[:, 1])
    laws: dict[Law, tuple[Array, Array]] = {
        "sign": (kept.signs != 0, np.where(kept.signs > 0, -low, high) / summary.spread),
        "held": (space.by_channel(kept.held)[space.scored].sum(axis=-1) > 0, held.max(axis=0)),
        "mean": (kept.means, mean.max(axis=0)),
        "bounds": (np.isfinite(kept.bounds).any(axis=1), beyond / summary.spread),
    }
    found = [
        Violation(law, int(channel), max(0.0, float(sizes[index])))
        for law, (applies, sizes) in laws.items()
        for index, channel in enumerate(np.flatnonzero(space.scored))
        if applies[index] and not np.isnan(sizes[index])
    ]
    return sorted(found, key=lambda each: -each.size)


def physics_grade(found: list[Violation]) -> Grade | None:
    return grade_of(found[0].size, _GOOD, _FAIR) if found else None
