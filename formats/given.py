"""A user's array as a field of a request."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np

from ..solvers.equation import LARGEST

# A reply repeats an array of up to this many values. A larger one stands there as its hash.
MAX_ECHOED = 2**16
_CHUNK_VALUES = 2**18


class Given:
    """Holds the array itself, so that a large test set is never copied."""

    def __init__(self, values: Any) -> None:
        self.values = as_array(values)
        if self.values.ndim == 0 or self.values.size == 0:
            raise ValueError("the array holds no states")
        for start, chunk in self._chunks():
            if not (fine := np.abs(chunk) <= LARGEST).all():
                first, *rest = np.unravel_index(fine.argmin(), fine.shape)
                index = ", ".join(map(str, [start + first, *rest]))
                raise ValueError(
                    f"the value at index {index} is {chunk.flat[fine.argmin()]:.4g}; all must be "
                    f"finite (no NaN) and under {LARGEST:g}"
                )

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(str(self.values.shape).encode())
        for _, chunk in self._chunks():
            digest.update(chunk.tobytes())
        return digest.hexdigest()[:24]

    def _chunks(self) -> Any:
        rows = max(1, _CHUNK_VALUES * len(self.values) // self.values.size)
        for start in range(0, len(self.values), rows):
            yield start, self.values[start : start + rows].astype("<f8") + 0.0  # −0 becomes 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<array of shape {self.values.shape}>"

    def to_json(self, *, whole: bool) -> Any:
        if whole or self.values.size <= MAX_ECHOED:
            return self.values.astype(float).tolist()
        return f"sha256:{self.digest}"


def as_array(values: Any) -> np.ndarray:
    """Real numbers from an array of NumPy, torch or JAX, or from lists of numbers or of arrays."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(each) for each in values]
    if np.ma.is_masked(values):
        raise ValueError("some values are masked; fill them in")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("its parts differ in shape; all must have one") from None
    if array.dtype.kind == "c":
        raise ValueError("the values are complex; give real ones")
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise ValueError(f"expected an array of finite numbers, got {type(values).__name__}")
    return array
