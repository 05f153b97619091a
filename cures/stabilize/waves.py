"""A space's waves, by real transforms that torch, JAX, NumPy and ONNX can all run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import fft

from ...core.arrays import Array
from ...core.basis import BasisName
from ...core.space import Space
from ...models.external.native import Native

# An axis of up to this many points is transformed by a matrix, which every exporter takes. So is a
# longer one that is no power of two, since onnxruntime's FFT of such lengths loses four digits.
_LONGEST_MATRIX_AXIS, _LONGEST_UNEVEN_MATRIX_AXIS = 512, 2048
# A mesh or a sphere of up to this many points gets a whole basis. A larger one gets at most this
# many values (64 MB) and this many eigenvectors, which are slow to compute.
_WHOLE_UP_TO, _MATRIX_VALUES, _EIGENVECTORS = 1024, 2**23, 256
_MIRROR_SIGNS = {"fourier": 0, "sine": -1, "cosine": 1}


def library_of(values: Native) -> Any:
    """`torch`, `numpy` or `jax.numpy`."""
    return torch if torch.is_tensor(values) else values.__array_namespace__()


@dataclass(frozen=True)
class Waves:
    """A transform of fields with the shape (…, points), one axis after the other.

    Its methods take `matrices`, which has the matrix of axis 0 under "axis_0" and so on. An axis
    without one is transformed by an FFT.

    Attributes:
        shape: The points along each axis. A mesh or a sphere counts as one axis.
        mirror_sign: Between walls, −1 for sines and 1 for cosines. Elsewhere 0.
        is_whole: False for a basis that is cut short. What it leaves of a field then follows the
            coefficients, point by point, as if that were one more shell of waves.
    """

    shape: tuple[int, ...]
    mirror_sign: int = 0
    is_whole: bool = True

    def coefficients(self, fields: Native, matrices: Mapping[str, Native]) -> Native:
        if not self.is_whole:
            amounts = fields @ matrices["axis_0"].T
            remainder = fields - amounts @ matrices["axis_0"]
            return library_of(fields).concatenate([amounts, remainder], axis=-1)
        values, lengths = fields, list(self.shape)
        for axis, points in enumerate(self.shape):
            values = values.reshape((-1, points, math.prod(lengths[axis + 1 :])))
            if f"axis_{axis}" in matrices:
                values = _times(matrices[f"axis_{axis}"], values)
            else:
                values = _hartley(self._mirrored(values))
            lengths[axis] = values.shape[1]
        return values.reshape((*fields.shape[:-1], math.prod(lengths)))

    def fields(self, coefficients: Native, matrices: Mapping[str, Native]) -> Native:
        if not self.is_whole:
            count = matrices["axis_0"].shape[0]
            return coefficients[..., :count] @ matrices["axis_0"] + coefficients[..., count:]
        values = coefficients
        for axis, points in reversed(list(enumerate(self.shape))):
            later_points = math.prod(self.shape[axis + 1 :])
            if f"axis_{axis}" in matrices:
                matrix = matrices[f"axis_{axis}"]
                values = _times(matrix.T, values.reshape((-1, matrix.shape[0], later_points)))
            else:
                period = 2 * points if self.mirror_sign else points
                values = _hartley(values.reshape((-1, period, later_points)))[:, :points]
        return values.reshape((*coefficients.shape[:-1], math.prod(self.shape)))

    def _mirrored(self, values: Native) -> Native:
        """Sines and cosines are the periodic waves of a field beside its mirror image."""
        if not self.mirror_sign:
            return values
        library = library_of(values)
        return library.concatenate([values, self.mirror_sign * library.flip(values, (1,))], axis=1)


def _times(matrix: Native, values: Native) -> Native:
    """The matrix times the middle one of three axes."""
    if values.shape[2] == 1:  # one large product is faster than many with a single column
        return (values[..., 0] @ matrix.T)[..., None]
    return matrix @ values


def _hartley(values: Native) -> Native:
    """The Fourier transform with cos + sin in place of exp. It is real, and its own inverse."""
    spectrum = library_of(values).fft.fft(values, None, 1, "ortho")
    return spectrum.real - spectrum.imag


def waves_of(space: Space, basis: BasisName) -> tuple[Waves, dict[str, Array], Array]:
    """The transform, its matrices, and the rounded |k| of each coefficient."""
    if basis not in _MIRROR_SIGNS:
        return _stored_waves(space.with_channels(None), basis)
    matrices, wavenumbers = {}, []
    for axis, points in enumerate(space.shape):
        is_power_of_two = points.bit_count() == 1
        longest = _LONGEST_MATRIX_AXIS if is_power_of_two else _LONGEST_UNEVEN_MATRIX_AXIS
        has_matrix = points <= longest
        if has_matrix:
            matrices[f"axis_{axis}"] = _matrix(points, basis)
        if has_matrix and basis != "fourier":
            wavenumbers.append(np.arange(points) + (1 if basis == "sine" else 0))
        else:
            period = points if basis == "fourier" else 2 * points
            wavenumbers.append(np.minimum(np.arange(period), period - np.arange(period)))
    radii = np.sqrt(sum(k**2 for k in np.meshgrid(*wavenumbers, indexing="ij", sparse=True)))
    return Waves(space.shape, _MIRROR_SIGNS[basis]), matrices, np.rint(radii).astype(int).ravel()


def _matrix(points: int, basis: BasisName) -> Array:
    if basis == "fourier":
        return _hartley(np.eye(points))
    transform = fft.dst if basis == "sine" else fft.dct
    return transform(np.eye(points), axis=0, norm="ortho")


def _stored_waves(space: Space, name: BasisName) -> tuple[Waves, dict[str, Array], Array]:
    """Harmonics, or the Laplacian's eigenvectors, as far as a matrix can hold them."""
    counted = space.counted_points
    most = counted if counted <= _WHOLE_UP_TO else _MATRIX_VALUES // space.points
    if name == "harmonic":
        basis = space.basis(name, int(np.sqrt(most)))
        kept = np.flatnonzero(basis.shells < max(2, int(np.sqrt(most))))
    else:
        basis = space.basis(name, most if most == counted else min(most, _EIGENVECTORS))
        kept = np.arange(len(basis))
    waves, shells = Waves((space.points,), is_whole=len(kept) == counted), basis.shells[kept]
    if not waves.is_whole:
        shells = np.r_[shells, np.full(space.points, shells.max() + 1)]
    return waves, {"axis_0": basis.columns(kept).reshape(len(kept), -1)}, shells
