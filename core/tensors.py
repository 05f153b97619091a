"""Arrays that stay on a model's device. Code that may meet them works on either kind of array.

Nothing here imports torch: a tensor can only come from code that has.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_KEPT_CONSTANTS = 16
# An array of up to this many values is sent again each time.
_SMALL = 64
_constants: dict[tuple[int, Any], tuple[np.ndarray, Any]] = {}


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(values: Any) -> Any:
    return sys.modules["torch"] if is_tensor(values) else np


def to_device(values: Any, device: Any) -> Any:
    """The values on a torch device, in float64 if it has that, or as they are for None."""
    if device is None:
        return values
    torch = sys.modules["torch"]
    tensor = values.detach() if is_tensor(values) else torch.from_numpy(np.array(values, order="C"))
    widest = torch.float32 if device.type == "mps" else torch.float64
    return tensor.to(device, widest if tensor.is_floating_point() else None)


def to_numpy(values: Any) -> Any:
    """A tensor as a float64 array, and anything else as it is."""
    return values.cpu().double().numpy() if is_tensor(values) else values


def beside(values: Any, other: Any) -> Any:
    """The values in the library and on the device of `other`."""
    return to_device(values, other.device) if is_tensor(other) else to_numpy(values)


def constant_beside(values: Any, other: Any) -> Any:
    """Like `beside`, for an array that never changes, which is sent to the device only once."""
    if not is_tensor(other) or np.size(values) <= _SMALL:
        return beside(values, other)
    key = id(values), other.device
    # The array is kept too, so that its id is not used again.
    _constants[key] = _constants.pop(key) if key in _constants else (values, beside(values, other))
    if len(_constants) > _KEPT_CONSTANTS:
        del _constants[next(iter(_constants))]
    return _constants[key][1]


def stacked(parts: Sequence[Any], axis: int = 0) -> Any:
    """The parts as one stack, on the device of the last."""
    return library_of(parts[-1]).stack([beside(part, parts[-1]) for part in parts], axis)


def zeros_beside(other: Any, shape: Sequence[int]) -> Any:
    return other.new_zeros(shape) if is_tensor(other) else np.zeros(shape)


def sorted_along(values: Any, axis: int) -> Any:
    return values.sort(axis).values if is_tensor(values) else np.sort(values, axis)


def largest(values: Any) -> float:
    """The largest absolute value, or NaN if any value is NaN."""
    return float(abs(values).max())
