"""A space's waves, by transforms that torch, JAX and NumPy can all run and differentiate."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from ...core.arrays import Array
from ...core.basis import BasisName
from ...core.space import Space
from ...core.tensors import constant_beside
from .calling import Native

# A basis that is held as a matrix has at most this many values, and this many columns.
_MATRIX_VALUES, _COLUMNS, _WHOLE_UP_TO = 2**23, 256, 1024


class Library:
    """The functions that go with one array, and constants in its precision and on its device."""

    def __init__(self, like: Native) -> None:
        self.is_torch, self._like = torch.is_tensor(like), like
        self.xp: Any = torch if self.is_torch else like.__array_namespace__()
        is_double = str(like.dtype).endswith(("float64", "complex128"))
        self._dtype = np.float64 if is_double else np.float32

    def constant(self, values: Array) -> Native:
        values = values.astype(self._dtype, copy=False) if values.dtype.kind == "f" else values
        return torch.from_numpy(values).to(self._like.device) if self.is_torch else values

    def large_constant(self, values: Array) -> Native:
        """For an array that never changes, which is then sent to a GPU only once."""
        if not self.is_torch or self._like.device.type == "cpu":
            return self.constant(values)
        dtype = torch.float64 if self._dtype == np.float64 else torch.float32
        # A copy, since autograd refuses a tensor that was first sent in inference mode.
        return constant_beside(values, self._like).to(dtype, copy=True)

    def cast(self, values: Native, dtype: Any) -> Native:
        return values.to(dtype) if self.is_torch else values.astype(dtype)

    def widened(self, values: Native) -> Native:
        """To float32 at least, since there is no FFT in half precision."""
        return self.cast(values, self.xp.promote_types(self._like.dtype, self.xp.float32))


class Waves(ABC):
    """Fields have the shape (…, points), in standard coordinates.

    Attributes:
        shells: The rounded |k| of each coefficient.
        is_whole: False if fields have a remainder that no wave holds.
    """

    shells: Array
    is_whole = True

    @staticmethod
    def of(space: Space, basis: BasisName) -> "Waves":
        if basis in ("fourier", "sine", "cosine"):
            return _GridWaves(space.shape, {"sine": -1, "cosine": 1}.get(basis, 0))
        return _StoredWaves(space.with_channels(None), basis)

    @abstractmethod
    def coefficients(self, fields: Native, library: Library) -> Native: ...

    @abstractmethod
    def fields(self, coefficients: Native, library: Library) -> Native: ...


class _GridWaves(Waves):
    """Sines and cosines are the Fourier waves of a field beside its mirror image."""

    def __init__(self, shape: tuple[int, ...], mirror_sign: int) -> None:
        self._shape, self._sign = shape, mirror_sign
        self._period = tuple(2 * n if mirror_sign else n for n in shape)
        self._axes = tuple(range(-len(shape), 0))
        each = [np.minimum(np.arange(n), n - np.arange(n)) for n in self._period]
        radii = np.sqrt(sum(k**2 for k in np.meshgrid(*each, indexing="ij", sparse=True)))
        self.shells = np.rint(radii).astype(int).ravel()

    def coefficients(self, fields: Native, library: Library) -> Native:
        xp, leading = library.xp, fields.shape[:-1]
        fields = fields.reshape((*leading, *self._shape))
        for axis in self._axes if self._sign else ():
            fields = xp.concatenate([fields, self._sign * xp.flip(fields, (axis,))], axis=axis)
        spectrum = xp.fft.fftn(fields, self._period, self._axes, "ortho")
        return spectrum.reshape((*leading, len(self.shells)))

    def fields(self, coefficients: Native, library: Library) -> Native:
        leading = coefficients.shape[:-1]
        spectrum = coefficients.reshape((*leading, *self._period))
        fields = library.xp.fft.ifftn(spectrum, self._period, self._axes, "ortho").real
        return fields[..., *map(slice, self._shape)].reshape((*leading, -1))


class _StoredWaves(Waves):
    """Harmonics, or the Laplacian's eigenvectors, as far as a matrix can hold them."""

    def __init__(self, space: Space, name: BasisName) -> None:
        counted = space.counted_points
        most = counted if counted <= _WHOLE_UP_TO else _MATRIX_VALUES // space.points
        if name == "harmonic":
            basis = space.basis(name, int(np.sqrt(most)))
            kept = np.flatnonzero(basis.shells < max(2, int(np.sqrt(most))))
        else:
            basis = space.basis(name, most if most == counted else min(most, _COLUMNS))
            kept = np.arange(len(basis))
        self._vectors = basis.columns(kept).reshape(len(kept), -1)
        self.shells, self.is_whole = basis.shells[kept], len(kept) == counted

    def coefficients(self, fields: Native, library: Library) -> Native:
        return fields @ library.large_constant(self._vectors).T

    def fields(self, coefficients: Native, library: Library) -> Native:
        return coefficients @ library.large_constant(self._vectors)
