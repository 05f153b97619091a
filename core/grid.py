"""The points on which a state is sampled."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import RequestError
from .arrays import Array


@dataclass(frozen=True, init=False)
class Grid:
    """Evenly spaced points x_j = j L / n along each of one to three axes.

    Args:
        shape: The number of points, or one number for each axis.
        length: The domain's size, or one number for each axis.
        channels: How many fields a state holds on its first axis, if it has such an axis.

    Example:
        >>> Grid((64, 32), length=(2.0, 1.0), channels=3).state_shape
        (3, 64, 32)
    """

    shape: tuple[int, ...]
    length: tuple[float, ...]
    channels: int | None

    def __init__(
        self,
        shape: int | tuple[int, ...],
        length: float | tuple[float, ...] = 1.0,
        channels: int | None = None,
    ) -> None:
        points, lengths = tuple(np.ravel(shape).tolist()), np.ravel(length).astype(float).tolist()
        if not 1 <= len(points) <= 3:
            raise RequestError(f"a grid has one to three axes, got the shape {points}")
        if len(lengths) not in (1, len(points)):
            raise RequestError(
                f"length has {len(lengths)} numbers and the grid {points} has {len(points)} "
                "axes; give one length, or one for each axis"
            )
        object.__setattr__(self, "shape", points)
        object.__setattr__(self, "length", tuple(lengths * (len(points) // len(lengths))))
        object.__setattr__(self, "channels", channels)

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def state_shape(self) -> tuple[int, ...]:
        return self.shape if self.channels is None else (self.channels, *self.shape)

    @property
    def size(self) -> int:
        """How many numbers a state holds."""
        return math.prod(self.state_shape)

    def axes(self) -> list[Array]:
        """The positions along each axis."""
        return [np.arange(n) / n * size for n, size in zip(self.shape, self.length, strict=True)]


def as_product(numbers: Any) -> str:
    """A shape or the lengths of a domain, as text such as `64 × 32`."""
    return " × ".join(f"{number:g}" for number in np.ravel(numbers))
