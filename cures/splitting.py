"""Which runs choose a cure, and which judge it."""

import numpy as np

from ..core.arrays import Array
from ..errors import RequestError

_MOST_CHOOSING = 16


def split(count: int, cure: str) -> tuple[Array, Array]:
    """The indices of the runs that choose, and of the others. `cure` is a function's name."""
    if count < 2:
        raise RequestError(
            f"{cure} needs 2 runs or more, since some choose the cure and the others judge it; "
            "cut one long run into pieces, as in `run[:200].reshape(4, 50, *run.shape[1:])`"
        )
    choosing = spread(count, min(count // 2, _MOST_CHOOSING))
    return choosing, np.setdiff1d(np.arange(count), choosing)


def spread(count: int, size: int) -> Array:
    """So many indices, evenly spaced in case the runs are sorted."""
    return np.arange(size) * count // size
