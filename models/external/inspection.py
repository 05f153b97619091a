"""What a user's callable holds: its modules, arrays, constants and code."""

import dis
import functools
import hashlib
import inspect
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .nnx import is_nnx, parts_of, value_of

MAX_OBJECTS = 20_000
_MAX_DEPTH = 8
LIBRARIES = ("torch.", "numpy", "scipy", "jax", "logging", "threading", "onnxruntime")


def reachable(model: Any) -> list[Any]:
    """Modules, arrays, constants and code behind closures, globals, partials and attributes."""
    found: list[Any] = []
    seen: dict[int, Any] = {}  # holds each object, so that its id is not reused
    pending = deque([(model, 0)])
    while pending and len(seen) < MAX_OBJECTS:
        item, depth = pending.popleft()
        if isinstance(item, bool | int | float | complex | str):
            found.append(item)
        elif id(item) not in seen and depth <= _MAX_DEPTH:
            seen[id(item)] = item
            if isinstance(item, nn.Module | Tensor | np.ndarray | types.CodeType):
                found.append(item)
            elif is_jax_array(item) and item.dtype.name.startswith(("float", "complex")):
                found.append(np.asarray(item))
            elif is_nnx(item, "Module") or is_nnx(item, "Variable"):
                found.append(item)
                # However deep the module lies, none of its parts may be missed.
                pending.extend((part, 0) for part in parts_of(item) if id(part) not in seen)
            pending.extend((child, depth + 1) for child in children_of(item))
    return found


def children_of(item: Any) -> Iterable[Any]:
    if isinstance(item, Tensor | np.ndarray | types.ModuleType | type) or is_jax_array(item):
        return ()
    if is_nnx(item, "Variable"):
        return (value_of(item),)
    if _is_jitted(item):
        return (item.__wrapped__,)
    if isinstance(item, types.CodeType):
        return item.co_consts
    if isinstance(item, list | tuple | dict):
        return list(item.values() if isinstance(item, dict) else item)[:1000]
    if isinstance(item, functools.partial):
        return item.func, item.args, item.keywords
    if isinstance(item, types.MethodType):
        return item.__self__, item.__func__
    if isinstance(item, nn.Module):
        settings = [v for k, v in vars(item).items() if not k.startswith("_") and k != "training"]
        return *item.children(), inspect.getattr_static(type(item), "forward"), *settings
    if str(getattr(item, "__module__", "")).startswith(LIBRARIES):
        return ()
    if isinstance(item, types.FunctionType):
        named = [item.__globals__.get(name) for name in global_names(item.__code__)]
        defaults = item.__defaults__, item.__kwdefaults__
        namespaces = [vars(each) for each in named if isinstance(each, types.ModuleType | type)]
        dotted = (each.get(name) for each in namespaces for name in item.__code__.co_names)
        # A torch module behind `my_code.net` shows itself when it is called. Flax has no such hook.
        named += [each for each in dotted if is_nnx(each, "Module")]
        return item.__code__, *(item.__closure__ or ()), *defaults, *named
    if isinstance(item, types.CellType):
        try:
            return (item.cell_contents,)
        except ValueError:
            return ()
    return *getattr(item, "__dict__", {}).values(), type(item).__call__


@functools.lru_cache(maxsize=1024)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    """The globals that some code reads. `co_names` would also list attributes."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (global_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return tuple(dict.fromkeys([*names, *(name for each in inner for name in each)]))


def is_jax_array(item: object) -> bool:
    return "jax" in sys.modules and isinstance(item, sys.modules["jax"].Array)


def _is_jitted(item: object) -> bool:
    return type(item).__module__.startswith("jax") and hasattr(item, "__wrapped__")


def tensors_of(items: Iterable[Any]) -> Iterator[Tensor]:
    seen: set[int] = set()
    for item in items:
        held = (*item.parameters(), *item.buffers()) if isinstance(item, nn.Module) else (item,)
        for tensor in held:
            if (
                torch.is_tensor(tensor)
                and id(tensor) not in seen
                and not nn.parameter.is_lazy(tensor)
            ):
                seen.add(id(tensor))
                yield tensor


def weights_digest(items: list[Any]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors_of(items):
        flat = tensor.detach().cpu().to_dense().resolve_conj().flatten()
        # A copy, since `contiguous` leaves any stride to a single value.
        flat = flat.clone(memory_format=torch.contiguous_format)
        digest.update(flat.view(torch.uint8).numpy().data)
    for item in items:
        if isinstance(item, np.ndarray) and item.dtype != object:
            digest.update(item.tobytes())
        elif isinstance(item, types.CodeType):
            digest.update(item.co_code + " ".join(item.co_names).encode())
        elif isinstance(item, bool | int | float | complex | str):
            digest.update(ascii(item).encode())
    return digest.hexdigest()
