"""The result of reading a base state, and the limits on what is read."""

from dataclasses import dataclass

import numpy as np

from ..core.space import Space
from ..errors import StateError, StateTooLargeError

MAX_BYTES = 64 * 2**20
MAX_POINTS = 1_000_000
MIN_POINTS = 4
MAX_VALUES = 2**26


@dataclass(frozen=True)
class BaseState:
    """Evenly spaced float64 samples, of one state or a stack, and what was decided on the way."""

    values: np.ndarray
    notes: tuple[str, ...]
    # The size of the file's own domain along each axis, if it gives positions.
    length: float | tuple[float, ...] | None = None
    # A line's points as the file has them: rows of x, as a share of the domain, and of the value.
    file_points: np.ndarray | None = None
    # A sphere or a masked grid. A plain grid is given by the values' shape and `length`.
    space: Space | None = None


def check_points(count: int, what: str) -> None:
    if count > MAX_POINTS:
        raise StateTooLargeError(f"{what} has {count:,} points; the limit is {MAX_POINTS:,}")
    if count < MIN_POINTS:
        raise StateError(f"{what} has too few points: {count}; a state needs at least {MIN_POINTS}")


def check_bytes(size: int, what: str, limit: int = MAX_BYTES) -> None:
    """`what` ends in a verb, such as "the archive unpacks to"."""
    if size > limit:
        raise StateTooLargeError(f"{what} {size:,} bytes; the limit is {limit // 2**20} MiB")
