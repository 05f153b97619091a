"""Arrays of a user's own framework: torch, JAX or NumPy. A state may be a dict of them."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import torch

Arrays: TypeAlias = Literal["torch", "numpy", "jax"]
Native: TypeAlias = Any


class NativeHeld(NamedTuple):
    """Held arguments in the function's own kind of array, as a tree that vmap and jit can take."""

    # The state, if it is held.
    by_position: list[Native]
    by_name: dict[str, Native]

    def map(self, function: Callable[[Native], Native]) -> "NativeHeld":
        return NativeHeld(
            [function(value) for value in self.by_position],
            {name: function(value) for name, value in self.by_name.items()},
        )


def each_array(function: Callable[[Native], Native], state: Native) -> Native:
    """Apply a function to a state that is one array, or to each field of one that is a dict."""
    if isinstance(state, Mapping):
        return {name: function(values) for name, values in state.items()}
    return function(state)


def kind_of(output: Native) -> Arrays:
    output = first_array(output)
    if torch.is_tensor(output):
        return "torch"
    jax = sys.modules.get("jax")
    return "jax" if jax and isinstance(output, jax.Array) else "numpy"


def first_array(state: Native) -> Native:
    return next(iter(state.values()), None) if isinstance(state, Mapping) else state
