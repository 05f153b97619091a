"""What torch modules held before they were called, so that it can be put back."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .generators import is_generator

_CONTAINERS = (dict, list, set, deque)
_TORCH_TABLES = ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set")
# More items in one container, or more values in all the arrays, are a data set and not a state.
_MAX_ITEMS, _MAX_VALUES = 1000, 2**24


def data_in(parts: Sequence[nn.Module]) -> list[Any]:
    """The attributes of these modules, and whatever is nested in them as plain data.

    Other objects are not entered: a trainer, a logger or a connection must stay as it has become.
    """
    found: dict[int, Any] = {}
    pending = deque(
        value
        for part in parts
        for name, value in vars(part).items()
        if "_hooks" not in name and name not in _TORCH_TABLES
    )
    while pending:
        item = pending.popleft()
        if id(item) in found:
            continue
        found[id(item)], kind = item, type(item)
        if issubclass(kind, (*_CONTAINERS, tuple)):
            if len(item) <= _MAX_ITEMS:
                pending.extend(_items_of(item))
        elif (kind is SimpleNamespace or is_dataclass(kind)) and not issubclass(kind, nn.Module):
            pending.append(getattr(item, "__dict__", None))
    return list(found.values())


class Attributes:
    """The attributes of a module's parts, and the items in their lists, dicts and the like."""

    def __init__(self, whole: nn.Module, parts: Sequence[nn.Module], data: list[Any]) -> None:
        """`data` is the `data_in` the parts."""
        self._whole, self._parameters = whole, _parameters_of(whole)
        tables = [vars(part).get(name) for part in parts for name in _TORCH_TABLES]
        held: list[Any] = [*map(vars, parts), *tables, *data]
        containers = (each for each in held if issubclass(type(each), _CONTAINERS))
        self._saved = [(each, _items_of(each)) for each in containers]
        # TorchScript keeps its buffers outside any dict.
        scripted = (part for part in parts if isinstance(part, torch.jit.ScriptModule))
        self._scripted = [(p, *each) for p in scripted for each in p.named_buffers(recurse=False)]

    @property
    def changed(self) -> bool:
        return any(not _is_same(_items_of(each), items) for each, items in self._saved)

    def restore(self) -> None:
        for part, name, buffer in self._scripted:
            setattr(part, name, buffer)
        changed = [pair for pair in self._saved if not _is_same(_items_of(pair[0]), pair[1])]
        if self._built_themselves(changed):
            return
        for container, items in changed:
            container.clear()
            if isinstance(container, dict):
                container.update(zip(items[::2], items[1::2], strict=True))
            elif isinstance(container, set):
                container.update(items)
            else:
                container.extend(items)

    def _built_themselves(self, changed: list[tuple[Any, list[Any]]]) -> bool:
        """Whether a lazy module has made its weights or its generator, which it must keep."""
        if not changed:
            return False
        before = {id(item) for _, items in changed for item in items}
        new = (item for each, _ in changed for item in _items_of(each) if id(item) not in before)
        return _parameters_of(self._whole) != self._parameters or any(map(is_generator, new))


class Values:
    """The numbers in some tensors, which a call may overwrite."""

    def __init__(self, tensors: Iterable[Tensor], device: str | None = None) -> None:
        """The copies are kept on `device`, or else beside the tensors."""
        self._saved = [
            (tensor, tensor.detach().to(device or tensor.device, copy=True))
            for tensor in tensors
            if not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided
        ]
        self._constants = [tensor for tensor, _ in self._saved if not tensor.requires_grad]

    @property
    def changed(self) -> bool:
        return any(not _equal(tensor, before) for tensor, before in self._saved)

    def restore(self) -> None:
        for tensor, before in self._saved:
            if not _equal(tensor, before):
                tensor.data = before.to(tensor.device)
        for tensor in self._constants:
            if tensor.grad_fn:  # an output was written into it, and with that its graph
                with suppress(RuntimeError):  # a view cannot be detached in place
                    tensor.detach_()


class ArrayValues:
    """The numbers in some NumPy arrays, which a call may overwrite."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self._saved = [(each, each.copy()) for each in arrays if each.flags.writeable]

    @property
    def changed(self) -> bool:
        return any(each.tobytes() != before.tobytes() for each, before in self._saved)

    def restore(self) -> None:
        for array, before in self._saved:
            if array.tobytes() != before.tobytes():
                array[...] = before


def arrays_among(data: Iterable[Any]) -> Iterator[Any]:
    """Tensors and NumPy's arrays, as far as they are small enough to copy."""
    room = _MAX_VALUES
    for item in data:
        if type(item) in (Tensor, np.ndarray):
            size = item.numel() if torch.is_tensor(item) else item.size
            if size <= room:
                room -= size
                yield item


def _items_of(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [each for pair in container.items() for each in pair]
    return list(container)


def _is_same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(a is b for a, b in zip(these, those, strict=True))


def _parameters_of(module: nn.Module) -> set[tuple[int, bool]]:
    return {(id(each), nn.parameter.is_lazy(each)) for each in module.parameters()}


def _equal(tensor: Tensor, before: Tensor) -> bool:
    now = tensor.detach().to(before.device)
    return now.shape == before.shape and bool(
        ((now == before) | (now != now) & (before != before)).all()
    )
