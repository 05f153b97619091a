"""Evenly spaced points, and plain numbers that have no geometry."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import RequestError
from .arrays import Array
from .basis import Basis, BasisName, FourierBasis, MatrixBasis, WallBasis
from .laplacian import Edges
from .space import Space

MAX_CHANNELS = 1024
# Also the longest axis that is taken for channels or numbers when nothing says what it holds.
MAX_NUMBERS = 64


class Grid(Space):
    """Evenly spaced points x_j = j L / n along each of one to three axes.

    Args:
        shape: The number of points, or one number for each axis.
        length: The domain's size, or one number for each axis.
        channels: How many fields a state holds on its first axis, if it has such an axis.
        mask: True where a point counts, in every channel or in each. The others are never
            perturbed or scored.

    Example:
        >>> ts.Grid((64, 32), length=(2.0, 1.0), channels=3).state_shape
        (3, 64, 32)
    """

    kind = "grid"

    def __init__(
        self,
        shape: int | tuple[int, ...],
        length: float | tuple[float, ...] = 1.0,
        channels: int | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        points = tuple(np.ravel(shape).tolist())
        lengths = np.ravel(length).astype(float).tolist()
        if not 1 <= len(points) <= 3:
            raise RequestError(f"a grid has one to three axes, got the shape {points}")
        if len(lengths) not in (1, len(points)):
            raise RequestError(
                f"length has {len(lengths)} numbers and the grid {points} has {len(points)} "
                "axes; give one length, or one for each axis"
            )
        self.length: tuple[float, ...] = tuple(np.broadcast_to(lengths, len(points)).tolist())
        super().__init__(points, channels, mask)

    def geometry(self) -> dict[str, Any]:
        return {"shape": self.shape, "length": self.length}

    def axes(self) -> list[Array]:
        """The positions along each axis."""
        return [np.arange(n) / n * size for n, size in zip(self.shape, self.length, strict=True)]

    def edges(self) -> Edges:
        densities = np.array(self.shape) / self.length
        return Edges.joined(
            *(Edges.along(self.shape, i, d**2, wraps=False) for i, d in enumerate(densities))
        )

    @property
    def default_basis(self) -> BasisName:
        return "fourier" if self.mask is None else "laplacian"

    @property
    def basis_names(self) -> tuple[BasisName, ...]:
        walls: tuple[BasisName, ...] = ("sine", "cosine") if self.mask is None else ()
        return (*super().basis_names, *walls)

    def _new_basis(self, name: BasisName, modes: int) -> Basis:
        if name == "laplacian":
            return super()._new_basis(name, modes)
        return FourierBasis(self) if name == "fourier" else WallBasis(self, sines=name == "sine")

    def __repr__(self) -> str:
        return self.describe(f"shape={self.shape}", f"length={self.length}")


class Numbers(Space):
    """A few numbers with no geometry, such as a viscosity, or a lift and a drag.

    Each is a channel, with units of its own.

    Args:
        shape: How many numbers, or the shape of their array. One plain number by default.

    Example:
        >>> ts.Numbers(2).channels  # a lift and a drag, for `output_space`
        2
    """

    kind = "numbers"

    def __init__(self, shape: int | tuple[int, ...] = ()) -> None:
        self._given_shape = tuple(np.ravel(shape).astype(int).tolist())
        count = math.prod(self._given_shape)
        if not 1 <= count <= MAX_NUMBERS:
            raise RequestError(f"Numbers holds 1 to {MAX_NUMBERS} numbers, got {count:,}")
        super().__init__((1,), count if count > 1 else None, None)

    def geometry(self) -> dict[str, Any]:
        return {"shape": self._given_shape}

    @property
    def state_shape(self) -> tuple[int, ...]:
        return (self.channels or 1,)

    @property
    def given_shape(self) -> tuple[int, ...]:
        return self._given_shape

    @property
    def default_basis(self) -> BasisName:
        return "identity"

    @property
    def basis_names(self) -> tuple[BasisName, ...]:
        return ("identity", "pod")

    def _new_basis(self, name: BasisName, modes: int) -> Basis:
        return MatrixBasis(self, [np.ones((1, 1))], first_rank=1)

    def anomaly_norms(self, states: Array) -> Array:
        """One scale for each number, whose own distance from its centre may be zero."""
        return np.broadcast_to(np.where(self.has_scale, 1.0, np.nan), states.shape)

    def __repr__(self) -> str:
        return f"Numbers({self._given_shape})"


def as_product(numbers: Any) -> str:
    """A shape or the lengths of a domain, as text such as `64 × 32`."""
    return " × ".join(f"{number:g}" for number in np.ravel(numbers))
