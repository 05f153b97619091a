"""What the data keeps exactly, as the arrays of a correction."""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...diagnostics.grades.physics import Kept, Law, Violation
from .correction import Correction

# A smaller violation may be the rounding of float32.
_BROKEN = 1e-4
# As a share of its channel's scale, a point has moved beyond this.
_MOVED = 1e-6


def broken_laws(found: list[Violation]) -> list[Violation]:
    return [each for each in found if each.size > _BROKEN]


def keeping(blank: Correction, space: Space, kept: Kept, broken: list[Violation]) -> Correction:
    """A correction that breaks no law of the data, and enforces those that the model breaks.

    Points and means that the model keeps by itself are left to it, since the data may keep them
    only by chance.
    """

    def of_channels(values: Array) -> Array:
        return space.of_scored(values)[:, None]

    low = np.where(kept.signs > 0, np.maximum(kept.bounds[:, 0], 0), kept.bounds[:, 0])
    high = np.where(kept.signs < 0, np.minimum(kept.bounds[:, 1], 0), kept.bounds[:, 1])
    held = space.by_channel(kept.held)
    plan = replace(
        blank.plan,
        has_limits=bool(np.isfinite([low, high]).any()),
        keeps_means=bool(kept.means.any()),
    )
    return replace(
        blank,
        plan=plan,
        movable=blank.movable & ~held,
        pinned=held & _is_broken(space, broken, "held")[:, None],
        has_low=of_channels(np.isfinite(low)),
        low=of_channels(np.nan_to_num(low, neginf=0)),
        has_high=of_channels(np.isfinite(high)),
        high=of_channels(np.nan_to_num(high, posinf=0)),
        keeps_mean=of_channels(kept.means),
        restores_mean=_is_broken(space, broken, "mean")[:, None],
    )


def without_fronts(space: Space, kept: Kept, broken: list[Violation], runs: Array) -> Kept:
    """Without the points at rest that a front may yet reach, which must not be pinned.

    A channel has such a front if some point first moves in the last quarter of the runs.
    """
    change = np.zeros((runs.shape[1], len(space.scale), space.points))
    for run in space.filled(runs):
        change = np.maximum(change, space.by_channel(np.abs(run - run[0])))
    has_moved = change > _MOVED * space.scale[:, None]
    late = 3 * len(has_moved) // 4
    moves_late = np.any(has_moved[late:], axis=0) & ~np.any(has_moved[:late], axis=0)
    has_front = np.any(moves_late, axis=-1)
    is_released = has_front & _is_broken(space, broken, "held")
    return kept._replace(held=kept.held & ~space.per_channel(is_released))


def _is_broken(space: Space, broken: list[Violation], law: Law) -> Array:
    """For each channel."""
    channels = [each.channel for each in broken if each.law == law]
    return np.isin(np.arange(len(space.scale)), channels)
