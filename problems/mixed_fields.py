"""The question that is asked when an axis of a state looks more like fields than like space."""

import numpy as np

from ..core.arrays import Array
from ..core.grid import MAX_NUMBERS
from ..errors import RequestError
from .arrays import UserArray, UserRuns, as_floats

_READ_STATES = 8
# Fields leave a gap of this factor between their scales, or of so many scales between levels.
_SCALE_GAP, _LEVEL_GAP = 30, 10
# Along a longer axis the two ends may be walls, and a profile may span many orders of magnitude.
_SHORT_AXIS = 8
_ROUNDING = 1e-12


def check_is_one_field(given: UserArray, name: str) -> None:
    """Refuse states whose slices look like separate fields: only the largest would count."""
    states = _some_states(given)
    shape = states.shape[1:]
    if len(shape) < 2 or not np.isfinite(states).all():
        return
    for axis, count in enumerate(shape):
        slices = np.moveaxis(states, axis + 1, 0).reshape(count, -1)
        if count <= MAX_NUMBERS and (what := _gross_difference(slices)):
            move = "move it to the front and " if axis else ""
            raise RequestError(
                f"each state of `{name}` has the shape {shape}, and the {count} slices of its "
                f"axis {axis} differ grossly in {what}. If that axis holds fields, {move}give "
                f"channels={count}; if it is an axis in space, give space=Grid({shape})"
            )


def _some_states(given: UserArray) -> Array:
    count = given.values.shape[0]
    chosen = np.unique(np.linspace(0, count - 1, _READ_STATES).astype(int))
    if not isinstance(given, UserRuns):
        return as_floats(given.values[chosen])
    ends = 0, given.values.shape[1] - 1
    return np.concatenate([given.frames(run, end, end + 1) for run in chosen for end in ends])


def _gross_difference(slices: Array) -> str | None:
    if len(slices) > _SHORT_AXIS:
        slices = slices[1:-1]
    levels, scales = slices.real.mean(axis=1), slices.std(axis=1)
    varies = scales > _ROUNDING * np.abs(slices).max()
    if varies.sum() < 2:
        return None
    levels, scales = levels[varies], scales[varies]
    if _has_gap(np.log(np.sort(scales)), np.log(_SCALE_GAP)):
        return f"scale, from {scales.min():.3g} to {scales.max():.3g}"
    if _has_gap(np.sort(levels), _LEVEL_GAP * scales.max()):
        return f"level, from {levels.min():.3g} to {levels.max():.3g}"
    return None


def _has_gap(rising: Array, least: float) -> bool:
    """Whether the values rise by a few large steps, as fields do and a profile does not."""
    return bool(np.diff(rising).max() > max(least, 0.4 * np.ptp(rising)))
