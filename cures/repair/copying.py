"""A copy of a user's model that shares no weights with it."""

import copy
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...errors import ModelError
from ...models.external.inspection import global_names, reachable, tensors_of
from ...models.external.wrappers import ContextModel

_COMPILER = "torch._dynamo."
_REMEDY = (
    "repair takes a torch module, or a function that calls one, such as `lambda u: net(u[None])`"
)


def modules_of(model: Any) -> list[nn.Module]:
    """The outermost modules that a callable holds."""
    if isinstance(model, nn.Module):
        return [model]
    found = [item for item in reachable(model) if isinstance(item, nn.Module)]
    inner = {part for module in found for part in module.modules() if part is not module}
    return [module for module in found if module not in inner]


def trainable_copy(model: Any) -> tuple[Any, list[nn.Module]]:
    """The copy, and its modules."""
    function = model.function if isinstance(model, ContextModel) else model
    if not any(weights.numel() for m in modules_of(function) for weights in m.parameters()):
        raise ModelError(f"this model has no torch weights to train; {_REMEDY}")
    try:
        with torch.no_grad():  # or TorchScript's copy would pass its gradients on to the original
            copied = _copied(function, {})
    except Exception as error:
        raise ModelError(f"this model cannot be copied ({error!s:.200}); {_REMEDY}") from error
    own, new = ({id(t) for t in _weights(each)} for each in (function, copied))
    if own & new:
        raise ModelError(f"this function's weights cannot be copied apart from it; {_REMEDY}")
    modules = modules_of(copied)
    trained = [each.requires_grad for m in modules_of(function) for each in m.parameters()]
    weights = (each for module in modules for each in module.parameters())
    for each, is_trained in zip(weights, trained, strict=True):
        # A model that is frozen as a whole was frozen for inference.
        each.requires_grad_(is_trained or not any(trained))
    if isinstance(model, ContextModel):
        wrapper = copy.copy(model)
        wrapper.function = copied
        return wrapper, modules
    return copied, modules


@contextmanager
def apart_from(original: Any) -> Iterator[None]:
    """For a call of the copy. Only a call shows for certain whose weights it uses."""
    with _Uses(_weights(original)) as uses:
        yield
    if uses.found:
        raise ModelError(
            "a copy of this model still computes with the original's weights, which it reaches "
            f"from outside its own attributes; {_REMEDY}"
        )


class _Uses(TorchFunctionMode):
    def __init__(self, weights: list[Tensor]) -> None:
        self._ids, self.found = {id(each) for each in weights}, False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            each = given if isinstance(given, list | tuple) else [given]
            self.found |= not self._ids.isdisjoint(map(id, each))
        return func(*args, **(kwargs or {}))


def _weights(function: Any) -> list[Tensor]:
    return [each for each in tensors_of(reachable(function)) if isinstance(each, nn.Parameter)]


def _copied(item: Any, memo: dict[int, Any]) -> Any:
    """`deepcopy` leaves a function as it is, and with it the modules that it names."""
    # Training needs no compiler, and torch's wrapper cannot be copied.
    if type(item) is types.FunctionType and _COMPILER in item.__globals__.get("__name__", ""):
        return _copied(vars(item)["__wrapped__"], memo)
    if id(item) in memo or not (isinstance(item, nn.Module) or modules_of(item)):
        return memo.get(id(item), item)
    if isinstance(item, functools.partial):
        keywords = {name: _copied(value, memo) for name, value in item.keywords.items()}
        return functools.partial(
            _copied(item.func, memo), *(_copied(part, memo) for part in item.args), **keywords
        )
    if not isinstance(item, types.FunctionType):
        copied = copy.deepcopy(item, memo)
        for part in (part for module in modules_of(item) for part in module.modules()):
            _copy_functions(part, memo)
        return copied
    names = dict(item.__globals__)
    cells = tuple(types.CellType() for _ in item.__closure__ or ())
    memo[id(item)] = new = types.FunctionType(item.__code__, names, item.__name__, None, cells)
    used = global_names(item.__code__)
    names |= {name: _copied(names[name], memo) for name in used if name in names}
    for cell, old in zip(cells, item.__closure__ or (), strict=True):
        cell.cell_contents = _copied(old.cell_contents, memo)
    new.__defaults__ = item.__defaults__ and tuple(
        _copied(each, memo) for each in item.__defaults__
    )
    new.__kwdefaults__ = item.__kwdefaults__
    vars(new)["__signature__"] = inspect.signature(item)  # a decorator's own says nothing
    return new


def _copy_functions(module: nn.Module, memo: dict[int, Any]) -> None:
    """Those that were assigned to it, as in `net.forward = torch.compile(net.forward)`."""
    own = vars(memo[id(module)]) if id(module) in memo else {}
    for name, value in vars(module).items():
        if isinstance(value, types.FunctionType) and own.get(name) is value:
            own[name] = None  # the function may lead back to this module
            own[name] = _copied(value, memo)
