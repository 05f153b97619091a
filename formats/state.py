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
    """The float64 values of one state or a stack, and what their file says of them."""

    values: np.ndarray
    notes: tuple[str, ...]
    # The size of the file's own domain along each axis, if it gives positions.
    length: float | tuple[float, ...] | None = None
    # For each axis of a grid, the file's positions or None.
    positions: tuple[np.ndarray | None, ...] = ()
    # A sphere or a masked grid. A plain grid is given by the values' shape and `length`.
    space: Space | None = None
    # Whether the last point repeats the first, if that is settled.
    endpoint: bool | None = None
    has_walls: bool = False
    # Whether the file or the user has said which axes are space. Otherwise their order did.
    has_known_axes: bool = False


def check_points(count: int, what: str) -> None:
    if count > MAX_POINTS:
        raise StateTooLargeError(f"{what} has {count:,} points; the limit is {MAX_POINTS:,}")
    if count < MIN_POINTS:
        raise StateError(f"{what} has too few points: {count}; a state needs at least {MIN_POINTS}")


def check_bytes(size: int, what: str, limit: int = MAX_BYTES) -> None:
    """Refuse too many bytes. `what` ends in a verb, as in "the archive unpacks to"."""
    if size > limit:
        raise StateTooLargeError(f"{what} {size:,} bytes; the limit is {limit // 2**20} MiB")
