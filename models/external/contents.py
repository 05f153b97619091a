"""Every object that a user's function can get at, however private, short of the libraries' own."""

import gc
import logging
import sys
import types
from collections import deque
from collections.abc import Iterable

import numpy as np
from torch import Tensor

from .inspection import global_names
from .nnx import is_nnx

_MAX_OBJECTS, _MAX_ITEMS = 20_000, 1000
_PLAIN = (str, bytes, int, float, complex, type(None), types.CodeType, types.ModuleType)
_CLOSED = (Tensor, np.ndarray, np.random.RandomState, logging.Logger, types.FrameType)


def contents_of(*roots: object) -> list[object]:
    """The objects that these roots lead to, the nearest first."""
    found: dict[int, object] = {}
    pending = deque(roots)
    while pending and len(found) < _MAX_OBJECTS:
        item = pending.popleft()
        if id(item) not in found and not issubclass(type(item), _PLAIN):
            found[id(item)] = item
            pending.extend(_inside(item))
    return list(found.values())


def _inside(item: object) -> Iterable[object]:
    if issubclass(type(item), _CLOSED) or is_nnx(item, "Variable"):
        return ()
    if type(item) is types.FunctionType:
        held = item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item)
        return *held, *_globals_of(item)
    if issubclass(type(item), type):
        assert isinstance(item, type)
        return () if _is_library(item.__module__) else (*vars(item).values(), *item.__bases__)
    attributes = object.__getattribute__(item, "__dict__") if type(item).__dictoffset__ else None
    return attributes, *gc.get_referents(item)[:_MAX_ITEMS]


def _globals_of(function: types.FunctionType) -> list[object]:
    """The globals that a function names, with those such as `my_code.rng`."""
    if _is_library(function.__globals__.get("__name__")):
        return []
    named = [function.__globals__.get(name) for name in global_names(function.__code__)]
    files = [each for each in named if type(each) is types.ModuleType]
    own = [vars(each) for each in files if not _is_library(each.__name__)]
    return [*named, *(each.get(name) for each in own for name in function.__code__.co_names)]


def _is_library(module: object) -> bool:
    name = str(module)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in sys.stdlib_module_names or "-packages" in file
