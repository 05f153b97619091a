"""The noise in the data, and whether it accounts for a forecast's error."""

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from .motion import median_of
from .neighbours import averaging
from .scale import GOOD

# A floor above this share of the pattern's spread is more likely the flow's own fine detail.
_LOUDEST = 0.05
_TIME_ORDER, _SPACE_ORDER = 4, 2


def rounding_of(space: Space, runs: Array) -> Array:
    """Each channel's noise from float16 if it fits in that, and from float32 in any case."""
    values = np.moveaxis(space.by_channel(space.filled(runs)), -2, 0)[space.scored]
    noise = []
    for channel in values:
        with np.errstate(over="ignore"):
            narrow = channel.astype(np.float16)
        mantissa = 10 if (narrow == channel).all() else 23
        steps = np.ldexp(1.0, np.frexp(channel)[1] - 1 - mantissa) * (channel != 0)
        noise.append(np.sqrt((steps**2).mean() / 12))
    return np.array(noise)


def white_floor(space: Space, runs: Array, pattern_spread: Array) -> Array:
    """Each channel's noise, from frames in a row of the shape (runs, frames, *state).

    White noise is as strong among the fine or fast waves as anywhere, so the quietest of those
    bounds it. Medians keep a shock from passing for noise.
    """
    white = np.random.default_rng(0).standard_normal(runs.shape)
    own, unit = (_quiet_corners(space, space.filled(each, np.nan)) for each in (runs, white))
    floor = np.nan_to_num((own / unit).min(axis=0))
    return np.where(floor < _LOUDEST * pattern_spread, floor, 0.0)


def _quiet_corners(space: Space, runs: Array) -> Array:
    """The typical size of the waves that are fast and fine, fast and coarse, or slow and fine."""
    fields = space.by_channel(runs)[:, :, space.scored]
    fast = slow = fields
    for _ in range(min(_TIME_ORDER, runs.shape[1] - 1)):
        fast, slow = fast[:, 1:] - fast[:, :-1], slow[:, 1:] + slow[:, :-1]
    corners = [fast]
    if space.points > 1:
        mean = averaging(space)

        def filtered(values: Array, sign: int) -> Array:
            rows = values.reshape(-1, space.points)
            for _ in range(_SPACE_ORDER):
                rows = rows + sign * (mean @ rows.T).T
            return rows.reshape(values.shape)

        corners = [filtered(fast, -1), filtered(fast, 1), filtered(slow, -1)]
    sizes = [np.abs(np.moveaxis(each, 2, 0)).reshape(each.shape[2], -1) for each in corners]
    return np.array([[median_of(own[np.isfinite(own)]) for own in each] for each in sizes])


def noise_explains(twin: Array, errors: Array) -> bool:
    """Whether the twin has half of the error, both where that first passes 10% and at its peak.

    Both have the shape (steps, runs, channels). The twin is the model against itself, with the
    noise on its start and on its frames. One that has fewer steps is judged as far as it goes.
    """
    own, noisy = errors.mean(axis=1), twin.mean(axis=1)
    if not (own >= GOOD).any():  # one run is at fault
        run = np.nanmax(errors, axis=(0, 2)).argmax()
        own, noisy = errors[:, run], twin[:, run]
    reached = np.maximum.accumulate(noisy, axis=0)
    for channel in np.flatnonzero((own >= GOOD).any(axis=0)):
        for step in (own[:, channel] >= GOOD).argmax(), own[:, channel].argmax():
            # In chaos, another draw of the noise gets there a little sooner or later.
            later = min(step + step // 8, len(own) - 1)
            if later < len(reached) and not reached[later, channel] >= own[step, channel] / 2:
                return False
    return True
