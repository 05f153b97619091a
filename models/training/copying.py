"""A copy of a user's model that shares no weights with it."""

import copy
import functools
import types
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import ModelError
from ..external.inspection import global_names, reachable, tensors_of
from ..external.wrappers import ContextModel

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


def _weights(function: Any) -> list[Tensor]:
    return [each for each in tensors_of(reachable(function)) if isinstance(each, nn.Parameter)]


def _copied(item: Any, memo: dict[int, Any]) -> Any:
    """`deepcopy` leaves a function as it is, and with it the modules that it names."""
    if id(item) in memo or not (isinstance(item, nn.Module) or modules_of(item)):
        return memo.get(id(item), item)
    if isinstance(item, functools.partial):
        keywords = {name: _copied(value, memo) for name, value in item.keywords.items()}
        return functools.partial(
            _copied(item.func, memo), *(_copied(part, memo) for part in item.args), **keywords
        )
    if not isinstance(item, types.FunctionType):
        return copy.deepcopy(item, memo)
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
    return new
