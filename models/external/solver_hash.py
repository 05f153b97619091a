"""A hash of a solver's code and settings, by which a later process knows it again."""

import hashlib
import os
import shutil
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from torch import Tensor, nn

from .inspection import LIBRARIES, MAX_OBJECTS, children_of, is_jax_array, weights_digest
from .sources import is_users, sources_digest

# The hash of an object itself, and the same for each of its parts.
_Tree: TypeAlias = tuple[str, list["_Tree"]]
_MAX_DEPTH = 24


def solver_hash(solver: object, call_it: Callable[[], object]) -> str:
    """A solver's hash, without whatever a call changes, such as a counter or a work array."""
    before = _Snapshot(solver)
    call_it()
    after = _Snapshot(solver)
    parts = [*_unchanged(before.tree, after.tree), sources_digest(after.modules, after.packages)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _unchanged(before: _Tree, after: _Tree) -> Iterator[str]:
    if before[0] == after[0]:
        yield before[0]
    if len(before[1]) == len(after[1]):
        for pair in zip(before[1], after[1], strict=True):
            yield from _unchanged(*pair)


class _Snapshot:
    """The hashes of a solver's parts, which include a notebook's code and values set later."""

    def __init__(self, solver: object) -> None:
        home = _module_of(solver)
        self.packages = set() if home.startswith(LIBRARIES) else {home.partition(".")[0]}
        self.modules: set[str] = set()
        self._seen: dict[int, object] = {}  # holds each object, so that its id is not reused
        self.tree = self._tree(solver, 0)

    def _tree(self, item: object, depth: int) -> _Tree:
        if isinstance(item, str | os.PathLike):
            return ascii(item) + _program_digest(str(item)), []
        if item is None or isinstance(item, bool | int | float | complex | bytes | np.generic):
            return ascii(item), []
        if id(item) in self._seen or depth > _MAX_DEPTH or len(self._seen) > MAX_OBJECTS:
            return "", []
        self._seen[id(item)] = item
        self.modules.add(_module_of(item))
        if is_jax_array(item):
            with suppress(TypeError):  # a random key is no array of numbers
                return weights_digest([np.asarray(item)]), []
        has_values = isinstance(item, nn.Module | Tensor | np.ndarray | types.CodeType)
        parts = [self._tree(part, depth + 1) for part in self._parts(item)]
        return weights_digest([item]) if has_values else type(item).__name__, parts

    def _parts(self, item: object) -> list[object]:
        if isinstance(item, types.FunctionType):
            if not self._is_users(item):
                return [item.__code__, *(item.__closure__ or ()), *vars(item).values()]
            names = [*_names(item.__code__)]
            self.modules.update(names)  # a module that it imports when called is among them
            parts = [*children_of(item)]
            modules = [each for each in parts if isinstance(each, types.ModuleType)]
            namespaces = [vars(each) for each in modules if self._is_users(each)]
            return [*parts, *(each[name] for each in namespaces for name in names if name in each)]
        if isinstance(item, type):
            if not self._is_users(item):
                return []
            # Python itself adds names such as `__slotnames__`, when an object is first pickled.
            members = [v for k, v in vars(item).items() if callable(v) or not k.startswith("__")]
            return [*item.__bases__, *members]
        if isinstance(item, staticmethod | classmethod):
            return [item.__func__]
        if isinstance(item, property):
            return [item.fget]
        return [*children_of(item), type(item)]

    def _is_users(self, item: object) -> bool:
        return is_users(_module_of(item), self.packages)


def _module_of(item: object) -> str:
    if isinstance(item, types.ModuleType):
        return item.__name__
    owner = item if isinstance(item, types.FunctionType | type) else type(item)
    return str(owner.__module__)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)


def _program_digest(text: str) -> str:
    """The hash of the program or the script that this text names, if it names one."""
    program = text if text.endswith(".py") else shutil.which(text)
    if not (program and os.path.isfile(program) and os.access(program, os.R_OK)):
        return ""
    with Path(program).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
