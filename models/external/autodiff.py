"""Automatic derivatives of a user's function, in its own framework. The caller checks them."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import State, States
from ...core.operator import MAX_DENSE, Derivation, Tangent
from ..autograd import Passes, TorchTangent
from .calling import Call
from .holding import Holder

Linearizer: TypeAlias = Callable[[State], Tangent]

# Directions × values in one pass, which bounds its memory.
_PASS_VALUES = {"cpu": 4096, "cuda": 2**16}
_JAX_PASS_VALUES = 2**18
# XLA would take minutes over a Python loop that unrolls into more operations than this.
_MAX_COMPILED_OPERATIONS = 2000


def find_linearizer(call: Call, hold: Holder, state: State) -> Linearizer | None:
    """The fastest way that runs, or None where no derivative reaches the query."""
    with suppress(Exception):  # any operator may lack a rule, and each fails in its own way
        if call.arrays == "torch":
            return _by_torch(call, hold, state)
        if call.arrays == "jax":
            return _by_jax(call, hold, state)
    return None


def compiled(call: Call, state: State) -> Call:
    """A JAX function under `jit`, since one that builds a loop would compile it at every call."""
    with suppress(Exception):  # a branch on the state's values cannot be compiled
        jax = sys.modules["jax"]
        if len(jax.make_jaxpr(call.raw)(call.native(state)).eqns) < _MAX_COMPILED_OPERATIONS:
            return replace(call, compiled=jax.jit(lambda query: call.raw(query)))
    return call


def _by_torch(call: Call, hold: Holder, state: State) -> Linearizer | None:
    def linearizer(passes: Passes) -> Linearizer:
        def linearize(state: State) -> Tangent:
            query = call.native(state).requires_grad_()
            output = call.seeded(query.clone()).reshape(call.output_shape)
            return TorchTangent(output, query, passes, hold)

        return linearize

    rng = np.random.default_rng(0)
    directions, weights = (rng.standard_normal((2, *s)) for s in (state.shape, call.output_shape))
    together = max(2, _PASS_VALUES.get(call.device.type, 4096) // state.size)
    try:
        pulled, pulls = linearizer(Passes(together, 0))(state).pull(weights), together
    except Exception:
        pulled, pulls = linearizer(Passes(1, 0))(state).pull(weights), 1
    for pushes in dict.fromkeys([pulls, 1]):
        with suppress(Exception):
            tangent = linearizer(Passes(pulls, pushes))(state)
            # A backward pass that leaves autograd would drop its share of a push, silently.
            apart = np.vdot(weights, tangent.push(directions)) - np.vdot(pulled, directions)
            if abs(apart) <= 30 * Derivation(dtype=call.precision).noise * np.linalg.norm(pulled):
                return linearizer(Passes(pulls, pushes))
    return linearizer(Passes(pulls, 0)) if state.size <= MAX_DENSE else None


def _by_jax(call: Call, hold: Holder, state: State) -> Linearizer:
    jax = sys.modules["jax"]

    def function(query: Any) -> Any:
        return call.raw(query).reshape(call.output_shape).astype(call.dtype)

    def push(query: Any, directions: Any) -> Any:
        return jax.vmap(lambda direction: jax.jvp(function, [query], [direction])[1])(directions)

    def pull(query: Any, directions: Any) -> Any:
        return jax.vmap(jax.vjp(function, query)[1])(directions)[0]

    passes = [jax.jit(each) if call.compiled else each for each in (push, pull)]

    def linearize(state: State) -> Tangent:
        return _JaxTangent(call, hold, state, *passes)

    linearize(state).push(np.ones((1, *state.shape)))
    return linearize


class _JaxTangent(Tangent):
    def __init__(self, call: Call, hold: Holder, state: State, push: Any, pull: Any) -> None:
        super().__init__(call.values(state), Derivation("jax_autodiff"), state.shape)
        self._call, self._hold, self._push, self._pull = call, hold, push, pull
        self._query = call.native(state)

    def apply(self, directions: States) -> States:
        return self._in_passes(self._push, directions)

    def apply_transpose(self, directions: States) -> States | None:
        try:
            return self._in_passes(self._pull, directions)
        except (ValueError, NotImplementedError):  # a while loop has no reverse mode
            return None

    def _in_passes(self, one_pass: Any, directions: States) -> States:
        passes = min(len(directions), -(-directions.size // _JAX_PASS_VALUES))
        with self._hold():
            parts = map(self._call.native, np.array_split(directions, passes))
            return np.concatenate([np.asarray(one_pass(self._query, p), float) for p in parts])
