"""Arrays that stay on a model's device. Code that may meet them works on either kind of array.

Nothing here imports torch: a tensor can only come from code that has.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_KEPT_CONSTANTS, _SMALL = 16, 64
_constants: dict[tuple[int, Any], tuple[np.ndarray, Any]] = {}


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(values: Any) -> Any:
    return sys.modules["torch"] if is_tensor(values) else np


def to_device(values: Any, device: Any) -> Any:
    """On a torch device, or as it is for None. Floats are float64 wherever the device has it."""
    if device is None:
        return values
    torch = sys.modules["torch"]
    tensor = values.detach() if is_tensor(values) else torch.from_numpy(np.array(values, order="C"))
    widest = torch.float32 if device.type == "mps" else torch.float64
    return tensor.to(device, widest if tensor.is_floating_point() else None)


def to_numpy(values: Any) -> Any:
    """In NumPy."""
    return values.cpu().double().numpy() if is_tensor(values) else values


def beside(values: Any, other: Any) -> Any:
    """Wherever `other` is."""
    return to_device(values, other.device) if is_tensor(other) else to_numpy(values)


def constant_beside(values: Any, other: Any) -> Any:
    """The same for an array that never changes, which is then sent only once."""
    if not is_tensor(other) or np.size(values) <= _SMALL:
        return beside(values, other)
    key = id(values), other.device
    # The array is kept too, so that its id is not used again.
    _constants[key] = _constants.pop(key) if key in _constants else (values, beside(values, other))
    if len(_constants) > _KEPT_CONSTANTS:
        del _constants[next(iter(_constants))]
    return _constants[key][1]


def stacked(parts: Sequence[Any], axis: int = 0) -> Any:
    """Wherever the last part is."""
    return library_of(parts[-1]).stack([beside(part, parts[-1]) for part in parts], axis)


def zeros_beside(other: Any, shape: Sequence[int]) -> Any:
    return other.new_zeros(shape) if is_tensor(other) else np.zeros(shape)


def largest(values: Any) -> float:
    """In size. It is NaN if any value is."""
    return float(abs(values).max())
