"""The yardstick of every error: how much the truth moves.

A field's variation in space would not do, since most of it may be a fixed pattern that any model
can repeat.

A run's yardstick is the largest over its starts and windows. It is never under a tenth of the
median moving run's, or for `Numbers` under that median. A channel at rest has its errors set
against its standard deviation.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, States
from ...core.space import Space

# A long run is measured in windows of this many steps, so that a slow drift hides no error.
WINDOW = 50
# A motion under this share of the values' RMS may be the rounding of float32.
_AT_REST = 1e-5
_SHARE_OF_THE_MEDIAN = 0.1
# Fewer outputs of a map say little about how they vary.
LEAST_CASES = 4


def sizes_of(space: Space, changes: Array) -> Array:
    """Each channel's RMS, for any stack of changes in the user's units."""
    return space.channel_norms(space.standard(changes))[..., space.scored] / space.typical_norm


def parts_of(space: Space, changes: Array) -> Array:
    """The size of each channel's pattern and of its spatial mean, along a new last axis."""
    mean = np.abs(space.means(changes) / space.scale)[..., space.scored]
    pattern = np.sqrt(np.maximum(sizes_of(space, changes) ** 2 - mean**2, 0))
    return np.stack([pattern, mean], axis=-1)


class Motion(NamedTuple):
    """How much true runs move. Each array has the shape (runs, channels).

    Attributes:
        pattern: The RMS about each point's mean in time, without each frame's mean in space.
        whole: The same with that mean left in.
        magnitude: The RMS of the values themselves.
    """

    pattern: Array
    whole: Array
    magnitude: Array

    def or_larger(self, other: "Motion") -> "Motion":
        return Motion(*np.maximum(self, other))

    @property
    def moves(self) -> Array:
        """For each channel, whether it moves in any run."""
        return np.asarray((self.whole > _AT_REST * self.magnitude).any(axis=0))


class MotionSums:
    """The motion of some runs in one window, from frames that need not be held together."""

    def __init__(self, space: Space, first: States) -> None:
        self._space = space
        self._first = first
        self.frames = 1
        self._sum = space.filled(0 * first)
        self._squares = np.zeros(())

    def add(self, frames: Array) -> None:
        """Count in further frames, of the shape (frames, runs, *state)."""
        moved = self._space.filled(frames - self._first)
        self._sum = self._sum + moved.sum(0)
        self._squares = self._squares + (parts_of(self._space, moved) ** 2).sum(axis=0)
        self.frames += len(frames)

    @property
    def mean_maps(self) -> States:
        return self._first + self._sum / self.frames

    def motion(self) -> Motion:
        offsets = parts_of(self._space, self._sum / self.frames)
        variances = np.maximum(self._squares / self.frames - offsets**2, 0)
        whole = np.sqrt(variances.sum(axis=-1))
        magnitude = np.hypot(whole, sizes_of(self._space, self.mean_maps))
        return Motion(np.sqrt(variances[..., 0]), whole, magnitude)


class Variation:
    """The yardstick of a map, which has no time: each output's distance from the median one."""

    def __init__(self, space: Space, outputs: States) -> None:
        self._space = space
        self._median = np.median(space.filled(outputs), axis=0)
        self.motion = self._motion_of(outputs)

    def yardsticks(self, true: States) -> Array:
        return yardsticks_of(self._space, self._motion_of(true), among=self.motion)

    def _motion_of(self, outputs: States) -> Motion:
        parts = parts_of(self._space, outputs - self._median)
        return Motion(parts[..., 0], np.linalg.norm(parts, axis=-1), sizes_of(self._space, outputs))


def yardsticks_of(space: Space, motion: Motion, among: Motion | None = None) -> Array:
    """What each of `parts_of` is divided by, with the shape (runs, channels, 2).

    The median of the runs `among` sets a floor. A channel at rest has only its spread.
    """
    among = motion if among is None else among
    # One number passes through its median, where a field only comes near to its own.
    share = 1.0 if space.points == 1 else _SHARE_OF_THE_MEDIAN
    whole = np.maximum(motion.whole, share * _median_of_moving(among.whole, among))
    whole = np.where(among.moves, whole, np.where(space.has_scale[space.scored], 1.0, np.nan))
    pattern = np.maximum(motion.pattern, share * _median_of_moving(among.pattern, among))
    return np.stack([np.where(np.isnan(pattern), whole, pattern), whole], axis=-1)


def yardsticks_in_space(spreads: Motion) -> Array:
    """For cases with no points in common: each one's spread, but at least a tenth of the median."""
    return np.maximum(
        spreads.whole, _SHARE_OF_THE_MEDIAN * _median_of_moving(spreads.whole, spreads)
    )


def _median_of_moving(sizes: Array, motion: Motion) -> Array:
    """Each channel's median over the runs that move, or NaN if none does."""
    moves = sizes > _AT_REST * motion.magnitude
    return np.array([median_of(own[kept]) for own, kept in zip(sizes.T, moves.T, strict=True)])


def median_of(values: Array) -> float:
    return float(np.median(values)) if len(values) else np.nan


def anomaly_errors(parts: Array, yardsticks: Array) -> Array:
    """Each channel's anomaly error, from the `parts_of` an error and their yardsticks."""
    return np.asarray(np.hypot(*np.moveaxis(parts / yardsticks, -1, 0)))
