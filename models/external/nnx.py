"""Flax nnx modules, which keep their statistics and their random counters as torch's do."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def is_nnx(item: object, kind: str) -> bool:
    """Whether it is of the nnx class with this name, such as `Module` or `Variable`."""
    nnx = sys.modules.get("flax.nnx")
    return bool(nnx and issubclass(type(item), getattr(nnx, kind)))


def parts_of(module: Any) -> list[Any]:
    """A module's modules and variables, at any depth."""
    parts = (part for _, part in sys.modules["flax.nnx"].iter_graph(module))
    return [part for part in parts if is_nnx(part, "Module") or is_nnx(part, "Variable")]


def value_of(variable: Any) -> Any:
    """A variable's array. Flax 0.12.1 replaced the attribute by methods."""
    return variable.get_raw_value() if hasattr(variable, "get_raw_value") else variable.raw_value


def set_value(variable: Any, value: Any) -> None:
    if hasattr(variable, "set_raw_value"):
        variable.set_raw_value(value)
    else:
        variable.raw_value = value


@contextmanager
def unharmed(parts: Sequence[Any], query: Any) -> Iterator[None]:
    """Put a module back if `nnx.jit` left tracers in it, or failed and left it empty."""
    snapshot = NnxSnapshot(parts)
    is_harmed = True
    try:
        yield
        is_harmed = isinstance(query, sys.modules["jax"].core.Tracer)
    finally:
        if is_harmed:
            snapshot.restore()


class NnxSnapshot:
    def __init__(self, items: Iterable[Any]) -> None:
        self._attributes = [(each, dict(vars(each))) for each in items if is_nnx(each, "Pytree")]
        self._values = [(each, value_of(each)) for each in items if is_nnx(each, "Variable")]

    @property
    def changed(self) -> bool:
        return any(value_of(variable) is not value for variable, value in self._values) or any(
            value is not before.get(name)
            for module, before in self._attributes
            for name, value in vars(module).items()
        )

    @property
    def statistics_changed(self) -> bool:
        return any(
            isinstance(variable, sys.modules["flax.nnx"].BatchStat)
            and value_of(variable) is not value
            and bool((value_of(variable) != value).any())
            for variable, value in self._values
        )

    def restore(self) -> None:
        for module, attributes in self._attributes:
            vars(module).clear()
            vars(module).update(attributes)
        for variable, value in self._values:
            if value_of(variable) is not value:
                set_value(variable, value)
