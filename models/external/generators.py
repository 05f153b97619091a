"""The random generators that a user's function may draw from: the global ones, and its own."""

import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from .inspection import global_names
from .nnx import is_nnx, set_value, value_of

_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


@dataclass(frozen=True)
class Generator:
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]

    def position(self) -> bytes:
        """Its state as bytes, which change with every draw."""
        state = self.get_state()
        return state.numpy().tobytes() if torch.is_tensor(state) else pickle.dumps(state)


def generators_among(items: Iterable[object]) -> list[Generator]:
    found = [_of_torch(torch.default_generator), _of_legacy_numpy(np.random), _of_python(random)]
    for item in items:
        found += _generators_of(item)
    return found


def is_generator(item: object) -> bool:
    return issubclass(type(item), _GENERATORS)


@contextmanager
def states_kept(generators: Sequence[Generator]) -> Iterator[None]:
    states = [each.get_state() for each in generators]
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            each.set_state(state)


def seed_apart(generators: Sequence[Generator], seed: int) -> None:
    """Seed each generator with a stream of its own."""
    if generators:
        seeds = np.random.SeedSequence(seed).generate_state(len(generators))
        for each, own in zip(generators, seeds, strict=True):
            each.seed(int(own) // 2)  # JAX takes 31 bits


def _generators_of(item: Any) -> list[Generator]:
    kind = type(item)
    if issubclass(kind, torch.Generator):
        return [_of_torch(item)]
    if issubclass(kind, np.random.BitGenerator):  # what a NumPy `Generator` draws from
        set_state = partial(setattr, item, "state")
        return [Generator(lambda: item.state, set_state, lambda seed: set_state(kind(seed).state))]
    if issubclass(kind, np.random.RandomState):
        return [_of_legacy_numpy(item)]
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return [_of_python(item)]
    if is_nnx(item, "RngCount"):
        return [_of_flax(item)]
    return _jax_keys_in(item) if "jax" in sys.modules else []


def _of_torch(own: torch.Generator) -> Generator:
    return Generator(own.get_state, own.set_state, own.manual_seed)


def _of_legacy_numpy(own: Any) -> Generator:
    def seed(number: int) -> None:  # its own `seed` serves only the Mersenne Twister
        bits = getattr(np.random, own.get_state(legacy=False)["bit_generator"])
        own.set_state(np.random.RandomState(bits(number)).get_state(legacy=False))

    return Generator(partial(own.get_state, legacy=False), own.set_state, seed)


def _of_python(own: Any) -> Generator:
    return Generator(own.getstate, own.setstate, own.seed)


def _of_flax(count: Any) -> Generator:
    """The generator of a Flax stream, which folds its count into its key."""
    get_state, set_state = partial(value_of, count), partial(set_value, count)
    return Generator(get_state, set_state, lambda seed: set_state(0 * get_state() + seed))


def _jax_keys_in(item: Any) -> list[Generator]:
    """A generator for each variable that holds a JAX key, since a key itself never changes."""
    variables: list[tuple[Callable[[], Any], Callable[[Any], None]]] = []
    if type(item) is types.CellType and item != types.CellType():
        variables = [(lambda: item.cell_contents, partial(setattr, item, "cell_contents"))]
    elif type(item) in (dict, list, types.FunctionType):
        names: Iterable[Any] = range(len(item)) if type(item) is list else item
        if type(item) is types.FunctionType:
            names, item = item.__globals__.keys() & global_names(item.__code__), item.__globals__
        variables = [
            (partial(item.__getitem__, name), partial(item.__setitem__, name))
            for name in list(names)
            if _is_key(item[name])
        ]
    return [
        Generator(get, put, partial(_seed_key, get, put))
        for get, put in variables
        if _is_key(get())
    ]


def _is_key(item: Any) -> bool:
    jax = sys.modules["jax"]
    if not type(item).__module__.startswith("jax") or not isinstance(item, jax.Array):
        return False
    if jax.dtypes.issubdtype(item.dtype, jax.dtypes.prng_key):
        return item.shape == ()
    return bool(item.dtype == np.uint32 and item.shape == (2,))


def _seed_key(get: Callable[[], Any], put: Callable[[Any], None], seed: int) -> None:
    keys, old = sys.modules["jax"].random, get()
    put(keys.PRNGKey(seed) if old.shape else keys.key(seed, impl=keys.key_impl(old)))
