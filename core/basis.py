"""Orthonormal bases of a space. On a grid they are fast transforms, and never a matrix."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Protocol, TypeAlias

import numpy as np
from scipy import fft

from .arrays import Array, Matrix, States, flat
from .tensors import constant_beside, is_tensor, library_of, to_numpy

BasisName: TypeAlias = Literal[
    "fourier", "sine", "cosine", "pod", "laplacian", "harmonic", "identity"
]


class Points(Protocol):
    """What a basis needs to know of its `Space`."""

    shape: tuple[int, ...]
    channels: int | None

    @property
    def dimensions(self) -> int: ...
    @property
    def state_shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    def basis(self, name: BasisName | None = None) -> "Basis": ...


class Basis(ABC):
    """Orthonormal columns in a space's standard coordinates, from the smoothest to the finest.

    Attributes:
        waves: Each column's wave vector k, in cycles over the domain. Between walls it counts
            half cycles, and for a POD or a Laplacian it is the rank.
        radii: Each column's `|k|`.
        shells: The same, rounded.
        channel: The channel in which each column lies.
        is_sine: Whether each column is a sine. In the Fourier basis it follows its cosine.

    Example:
        >>> basis = ts.Basis.on(ts.Grid(64))
        >>> basis.columns(basis.up_to(1)).shape  # the first cosine and sine
        (2, 64)
    """

    has_phase = False

    def __init__(
        self, grid: Points, waves: Array, channel: Array, is_sine: Array, radii: Array | None = None
    ) -> None:
        self.grid = grid
        self.waves = waves
        self.channel = channel
        self.is_sine = is_sine
        self.radii = np.sqrt((waves**2).sum(axis=1)) if radii is None else radii
        self.shells = np.rint(self.radii).astype(int)

    @staticmethod
    def on(grid: Points, name: BasisName | None = None) -> "Basis":
        """A basis of a grid or of any other space; by default the one that suits it."""
        return grid.basis(name)

    def __len__(self) -> int:
        return len(self.shells)

    @abstractmethod
    def coefficients(self, states: States) -> Matrix:
        """Each state's component along each column."""

    @abstractmethod
    def states(self, coefficients: Matrix) -> States:
        """The sum of the columns with each row's weights."""

    def up_to(self, radius: int) -> Array:
        """The indices of the columns with `0 < |k| ≤ radius`."""
        return np.flatnonzero((self.radii > 0) & (self.radii <= radius))

    def columns(self, indices: Array) -> States:
        """The columns with these indices, as a stack of states."""
        chosen = np.zeros((len(indices), len(self)))
        chosen[np.arange(len(indices)), indices] = 1
        return self.states(chosen)

    def shell_energies(self, states: States) -> Matrix:
        """Each state's squared norm in each shell. Only these come back from a device."""
        squares = self.coefficients(states) ** 2
        if is_tensor(squares):
            sums = squares.new_zeros(len(squares), self.shells[-1] + 1)
            return to_numpy(sums.index_add_(1, constant_beside(self.shells, squares), squares))
        sums = np.zeros((len(squares), self.shells[-1] + 1))
        sums[:, self.shells[self._shell_starts]] = np.add.reduceat(squares, self._shell_starts, 1)
        return sums

    @cached_property
    def _shell_starts(self) -> Array:
        return np.flatnonzero(np.diff(self.shells, prepend=-1))

    def shell_means(self, values: Array) -> Array:
        """Each column's value replaced by the mean over its shell, in its channel."""
        group = self.shells * (self.channel.max() + 1) + self.channel
        return np.asarray(np.bincount(group, values)[group] / np.bincount(group)[group])


class FourierBasis(Basis):
    """The constant, then the cosine and the sine of each wave vector from half of the space."""

    has_phase = True

    def __init__(self, grid: Points) -> None:
        points = math.prod(grid.shape)
        channels = grid.channels or 1
        positions = np.indices(grid.shape).reshape(grid.dimensions, -1)
        sizes = np.array(grid.shape)[:, None]
        mirror = np.ravel_multi_index(tuple(-positions % sizes), grid.shape)
        own = np.arange(points)
        # A wave that is its own mirror image, like the constant, has a cosine and no sine.
        cosines = own[own <= mirror]
        sines = own[own < mirror]
        index = np.tile(np.r_[cosines, sines], channels)
        is_sine = np.tile(np.arange(points) >= len(cosines), channels)
        channel = np.arange(channels).repeat(points)
        waves = np.where(2 * positions > sizes, positions - sizes, positions).T[index]
        order = np.lexsort((is_sine, index, channel, (waves**2).sum(axis=1)))
        super().__init__(grid, waves[order], channel[order], is_sine[order])
        self._index = (channel * points + index)[order]
        self._scale = np.where(index == mirror[index], 1, np.sqrt(2))[order]
        self._axes = tuple(range(-grid.dimensions, 0))

    def coefficients(self, states: States) -> Matrix:
        library = library_of(states)
        transform = library.fft.fftn if is_tensor(states) else fft.fftn
        index = constant_beside(self._index, states)
        is_sine = constant_beside(self.is_sine, states)
        scale = constant_beside(self._scale, states)
        spectrum = flat(transform(states, None, self._axes, "ortho"))[:, index]
        return library.where(is_sine, -spectrum.imag, spectrum.real) * scale

    def states(self, coefficients: Matrix) -> States:
        spectrum = np.zeros(coefficients.shape, dtype=complex)
        scaled = coefficients * self._scale
        sine = self.is_sine
        spectrum.real[:, self._index[~sine]] = scaled[:, ~sine]
        spectrum.imag[:, self._index[sine]] = -scaled[:, sine]
        spectrum = spectrum.reshape(-1, *self.grid.state_shape)
        return np.ascontiguousarray(fft.ifftn(spectrum, axes=self._axes, norm="ortho").real)


class WallBasis(Basis):
    """The orthonormal DST or DCT of type II, whose points are the centres of the cells."""

    def __init__(self, grid: Points, *, sines: bool) -> None:
        channel, *positions = np.indices((grid.channels or 1, *grid.shape))
        lowest = 1 if sines else 0
        waves = np.stack(positions, axis=-1).reshape(-1, grid.dimensions) + lowest
        self._order = order = np.argsort((waves**2).sum(axis=1), kind="stable")
        super().__init__(grid, waves[order], channel.ravel()[order], np.full(grid.size, sines))
        self._forward, self._back = (fft.dstn, fft.idstn) if sines else (fft.dctn, fft.idctn)
        self._axes = tuple(range(-grid.dimensions, 0))

    def coefficients(self, states: States) -> Matrix:
        if not is_tensor(states):
            return flat(self._forward(states, axes=self._axes, norm="ortho"))[:, self._order]
        for axis, matrix in zip(self._axes, self._matrices, strict=True):  # torch has no DCT
            transformed = states.swapaxes(axis, -1) @ constant_beside(matrix, states)
            states = transformed.swapaxes(axis, -1)
        return flat(states)[:, constant_beside(self._order, states)]

    @cached_property
    def _matrices(self) -> list[Matrix]:
        return [self._forward(np.eye(n), axes=-1, norm="ortho") for n in self.grid.shape]

    def states(self, coefficients: Matrix) -> States:
        spectrum = np.empty_like(coefficients)
        spectrum[:, self._order] = coefficients
        spectrum = spectrum.reshape(-1, *self.grid.state_shape)
        return np.asarray(self._back(spectrum, axes=self._axes, norm="ortho"))


class MatrixBasis(Basis):
    """Stored vectors, numbered by their rank: one set for all the channels, or a set for each."""

    def __init__(self, grid: Points, vectors: Sequence[Matrix], first_rank: int) -> None:
        counts = [len(each) for each in vectors]
        self._channels = grid.channels or 1
        self._vectors = np.zeros((len(vectors), max(counts), vectors[0].shape[1]))
        for padded, each in zip(self._vectors, vectors, strict=True):
            padded[: len(each)] = _with_positive_peaks(each)
        rank, channel = np.indices((max(counts), self._channels)).reshape(2, -1)
        # A channel with few points has fewer vectors than the others.
        exists = rank < np.resize(counts, self._channels)[channel]
        self._rank = rank[exists]
        waves = self._rank[:, None] + first_rank
        super().__init__(grid, waves, channel[exists], np.zeros(len(waves), dtype=bool))

    def coefficients(self, states: States) -> Matrix:
        vectors = constant_beside(self._vectors, states)
        channel = constant_beside(self.channel, states)
        rank = constant_beside(self._rank, states)
        fields = states.reshape(len(states), self._channels, vectors.shape[2]).swapaxes(0, 1)
        return (fields @ vectors.swapaxes(1, 2)).swapaxes(0, 1)[:, channel, rank]

    def states(self, coefficients: Matrix) -> States:
        table = np.zeros((self._channels, len(coefficients), self._vectors.shape[1]))
        table[self.channel, :, self._rank] = coefficients.T
        return (table @ self._vectors).swapaxes(0, 1).reshape(-1, *self.grid.state_shape)


class PodBasis(Basis):
    """The leading singular vectors of a stack of states, which need no regular mesh."""

    def __init__(self, grid: Points, states: States) -> None:
        _, singular, vectors = np.linalg.svd(flat(states), full_matrices=False)
        vectors = vectors[singular > 1e-6 * singular[0]]  # the rest is float32's rounding
        self._vectors = _with_positive_peaks(vectors)
        rank = np.arange(len(vectors))
        super().__init__(
            grid, rank[:, None] + 1, np.zeros_like(rank), np.zeros(len(rank), dtype=bool)
        )

    def coefficients(self, states: States) -> Matrix:
        return flat(states) @ constant_beside(self._vectors, states).T

    def states(self, coefficients: Matrix) -> States:
        return (coefficients @ self._vectors).reshape(-1, *self.grid.state_shape)


def _with_positive_peaks(vectors: Matrix) -> Matrix:
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    return vectors * np.sign(peaks)
