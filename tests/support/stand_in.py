"""A stand-in for a GPU: tensors that say they are on another device, and hold real values.

Like CUDA, it refuses an operation that mixes devices, and NumPy cannot read its tensors. It also
counts what is moved. It shows nothing of a real GPU's speed, memory, rounding or kernels.

    net = send(net)
    with stand_in() as moved:
        ts.assess(net, data=runs)
"""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

# The one other device that every build of torch knows.
DEVICE = torch.device("meta")
CPU = torch.device("cpu")
aten = torch.ops.aten
# These take their indices from the CPU too.
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# In inference mode these arrive whole, and would hide the transfer inside them.
_COMPOSITE = {aten.to, aten.type_as, aten.item, aten.is_nonzero}


@dataclass
class Moved:
    """How many values went to the device, and how many came back."""

    up: int = 0
    down: int = 0

    def note(self, values, *, is_up):
        if is_up:
            self.up += values
        else:
            self.down += values


class OnDevice(torch.Tensor):
    """A tensor on the stand-in. `held` has its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        copy = OnDevice(self.held.clone()).requires_grad_(self.requires_grad)
        copy._is_param = isinstance(self, torch.nn.Parameter)
        memo[id(self)] = copy
        return copy

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _computed(operation, args, kwargs or {}, Moved())


def _mapped(function, values):
    """With a function applied to each tensor. torch's own `tree_map` is several times slower."""
    if isinstance(values, list | tuple):
        return type(values)([_mapped(function, each) for each in values])
    return function(values) if isinstance(values, torch.Tensor) else values


def _held(tensor):
    return tensor.held if isinstance(tensor, OnDevice) else tensor


def _computed(operation, args, kwargs, moved):
    tensors = []
    _mapped(tensors.append, [*args, *kwargs.values()])
    target = kwargs.get("device")
    reads_device = any(isinstance(each, OnDevice) for each in tensors)
    if not reads_device and target != DEVICE:
        return operation(*args, **kwargs)
    moved.note(_values_sent(operation, args, tensors), is_up=True)

    named = {name: CPU if name == "device" else _mapped(_held, kwargs[name]) for name in kwargs}
    result = operation(*_mapped(_held, args), **named)

    if operation is aten._local_scalar_dense.default:
        moved.note(1, is_up=False)
    if target == CPU or (operation is aten.copy_.default and args[0].device == CPU):
        moved.note(result.numel(), is_up=False)
        return result
    if torch.Tag.inplace_view in operation.tags:
        return return_and_correct_aliasing(operation, args, kwargs, args[0])
    if operation._schema.is_mutable:  # what was changed in place is returned as it came
        given = {id(_held(each)): each for each in tensors}
        return _mapped(lambda each: given[id(each)], result)
    if operation.is_view and torch.is_inference_mode_enabled():
        with torch.inference_mode(args[0].is_inference()):  # a view is of its base's kind
            return _mapped(OnDevice, result)
    return _mapped(OnDevice, result)


def _values_sent(operation, args, tensors):
    """How many values an operation takes from the CPU. Only a few operations may take any."""
    on_cpu = [each for each in tensors if not (isinstance(each, OnDevice) or each._is_zerotensor())]
    if operation is aten._to_copy.default:
        return sum(each.numel() for each in on_cpu)
    if operation is aten.copy_.default:
        return args[1].numel() if args[1].device == CPU else 0
    if not any(isinstance(each, OnDevice) for each in tensors):
        return 0  # such as `zeros_like`, which reads only a shape
    allowed = args[1] if operation.overloadpacket in _INDEXING and args[0].device != CPU else ()
    if any(each.ndim and not any(each is index for index in allowed) for each in on_cpu):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    return sum(each.numel() for each in on_cpu if each.ndim)


class _Operations(TorchDispatchMode):
    """Also sees the operations that make a tensor on the device from none that is there."""

    def __init__(self, moved):
        super().__init__()
        self._moved = moved

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or else each operation passes through the compiler's guard

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket in _COMPOSITE:
            with self:
                return operation.decompose(*args, **kwargs or {})
        return _computed(operation, args, kwargs or {}, self._moved)


class _PythonValues(TorchFunctionMode):
    """Sends lists, arrays and numbers by way of the CPU. torch would drop their values."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in ("tensor", "as_tensor") and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if name == "tolist" and args[0].device == DEVICE:
            return args[0].cpu().tolist()
        if name == "numpy" and kwargs.get("force"):
            return args[0].detach().cpu().numpy()
        if name in ("__getitem__", "__setitem__") and args[0].device == DEVICE:
            tensor, index, *values = args
            index = tuple(map(_as_index, index)) if isinstance(index, tuple) else _as_index(index)
            if values and isinstance(values[0], int | float):
                values = [tensor.new_full((), values[0])]
            return function(tensor, index, *values)
        return function(*args, **kwargs)


def _as_index(index):
    if isinstance(index, list | np.ndarray):
        return torch.from_numpy(np.array(index, dtype=None if len(index) else int))
    return index


@contextmanager
def stand_in():
    """A context in which the device works. It gives the counts, which go on rising within it."""
    moved, autocast = Moved(), torch.autocast

    class Autocast(autocast):
        """A GPU has one, and `meta` does not."""

        def __init__(self, device_type, *args, **kwargs):
            super().__init__("cpu" if device_type == DEVICE.type else device_type, *args, **kwargs)

    with mock.patch.object(torch, "autocast", Autocast), _PythonValues(), _Operations(moved):
        yield moved


def send(module):
    """Move a module's parameters and buffers to the device, in place."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, torch.nn.Parameter(OnDevice(weight.detach()), weight.requires_grad))
        for name, buffer in list(part.named_buffers(recurse=False)):
            setattr(part, name, OnDevice(buffer))
    return module
