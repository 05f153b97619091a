"""What torch modules held before they were called, so that it can be put back."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from .generators import is_generator

_CONTAINERS = (dict, list, set, deque)


class Attributes:
    """The attributes of a module's parts, and the items in their lists, dicts and the like."""

    def __init__(self, whole: nn.Module, parts: Sequence[nn.Module]) -> None:
        self._whole, self._parameters = whole, _parameters_of(whole)
        containers = (each for part in parts for each in _containers_of(part))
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
        """A lazy module makes its weights or its generator once, and must then keep them."""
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


def _containers_of(module: nn.Module) -> Iterator[Any]:
    yield vars(module)
    for name, value in vars(module).items():
        if issubclass(type(value), _CONTAINERS) and "_hooks" not in name:
            yield value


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
