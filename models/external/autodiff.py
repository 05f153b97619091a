"""Automatic derivatives of a user's function, in its own framework. The caller checks them."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ...core.arrays import Matrix, State, States, flat
from ...core.device import values_in_a_pass
from ...core.operator import MAX_DENSE, Derivation, Held, Tangent
from ...errors import ModelError
from ..autograd import Passes, TorchTangent
from .calling import Call
from .eval_mode import EvalMode
from .native import Native, NativeHeld

Linearizer: TypeAlias = Callable[[State, Held], Tangent]
# From a query, the held inputs and a stack of directions to the stack of their images.
_JaxPass: TypeAlias = Callable[[Native, NativeHeld, Native], Native]

_JAX_PASS_VALUES = 2**18


def find_linearizer(call: Call, mode: EvalMode, state: State, held: Held) -> Linearizer | None:
    """The fastest way that runs, or None where no derivative reaches the query."""
    with suppress(Exception):  # any operator may lack a rule, and each fails in its own way
        if call.arrays == "torch":
            return _by_torch(call, mode, state, held)
        if call.arrays == "jax":
            return _by_jax(call, mode, state, held)
    return None


@dataclass(frozen=True)
class TorchLinearizer:
    call: Call
    mode: EvalMode
    passes: Passes

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.mode(), self.call.quoting():
            yield

    def __call__(self, state: State, held: Held) -> Tangent:
        query = self.call.native(state).requires_grad_()
        with self.call.quoting(), self.call.seeded(held.seed()):
            output = self.call.one(query.clone(), self.call.native_held(held))
        return TorchTangent(output, query, self.passes, self.running)


def _by_torch(call: Call, mode: EvalMode, state: State, held: Held) -> Linearizer | None:
    linearizer = partial(TorchLinearizer, call, mode)
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((2, *state.shape))
    weights = rng.standard_normal((2, *call.signature.output_shape))
    largest = max(directions[0].size, weights[0].size)
    together = max(2, values_in_a_pass(call.device) // largest)

    def pulled_by(pulls: int) -> States:
        return np.asarray(linearizer(Passes(pulls, 0))(state, held).apply_transpose(weights))

    try:
        pulled, pulls = pulled_by(together), together
    except Exception:
        pulled, pulls = pulled_by(1), 1
    for pushes in dict.fromkeys([pulls, 1]):
        with suppress(Exception):
            tangent = linearizer(Passes(pulls, pushes))(state, held)
            # A backward pass that leaves autograd would drop its share of a push, silently.
            pushed = tangent.apply(directions)
            apart = np.vdot(weights, pushed) - np.vdot(pulled, directions)
            size = max(np.linalg.norm(pulled), np.linalg.norm(pushed))
            if abs(apart) <= 30 * Derivation(dtype=call.precision).noise * size:
                return linearizer(Passes(pulls, pushes))
    return linearizer(Passes(pulls, 0)) if largest <= MAX_DENSE else None


def _by_jax(call: Call, mode: EvalMode, state: State, held: Held) -> Linearizer | None:
    jax = sys.modules["jax"]

    def of_the_query(held: NativeHeld) -> Callable[[Native], Native]:
        return lambda query: call.one(query, held).astype(call.dtype)

    def push(query: Native, held: NativeHeld, directions: Native) -> Native:
        function = of_the_query(held)
        return jax.vmap(lambda direction: jax.jvp(function, [query], [direction])[1])(directions)

    def pull(query: Native, held: NativeHeld, directions: Native) -> Native:
        return jax.vmap(jax.vjp(of_the_query(held), query)[1])(directions)[0]

    def push_by_pulls(query: Native, held: NativeHeld, directions: Native) -> Native:
        """J d as the pull of a pull, for a `custom_vjp`, which has no forward mode."""
        output, pulled = jax.vjp(of_the_query(held), query)
        pushed = jax.vjp(lambda weights: pulled(weights)[0], 0 * output)[1]
        return jax.vmap(pushed)(directions)[0]

    def linearizer(push: _JaxPass | None) -> Linearizer:
        if push and call.compiled:
            push = jax.jit(push)
        own_pull = jax.jit(pull) if call.compiled else pull
        return partial(_JaxTangent, call, mode, push=push, pull=own_pull)

    for way in (push, push_by_pulls):
        with suppress(Exception):
            found = linearizer(way)
            found(state, held).apply(np.ones((1, *state.shape)))
            return found
    if state.size > MAX_DENSE:
        return None
    only_pulls = linearizer(None)
    return only_pulls if only_pulls(state, held).has_reverse_mode else None


class _JaxTangent(Tangent):
    def __init__(
        self,
        call: Call,
        mode: EvalMode,
        state: State,
        held: Held,
        push: _JaxPass | None,
        pull: _JaxPass,
    ) -> None:
        super().__init__(call.values(state[None], held)[0], Derivation("jax_autodiff"), state.shape)
        self._call = call
        self._mode = mode
        self._push = push
        self._pull = pull
        self._arguments = call.native(state), call.native_held(held)
        self._seed = held.seed()

    def apply(self, directions: States) -> States:
        if self._push is None:  # as in a checkpointed loop, which can only be run backwards once
            self.dense()
            return self.push(directions)
        return self._in_passes(self._push, directions)

    def matrix(self) -> Matrix:
        if self._push:
            return super().matrix()
        weights = np.eye(self.output.size).reshape(-1, *self.output.shape)
        return flat(self._in_passes(self._pull, weights))

    def apply_transpose(self, directions: States) -> States | None:
        try:
            return self._in_passes(self._pull, directions)
        except ModelError as error:
            if isinstance(error.__cause__, ValueError | NotImplementedError):
                return None  # a while loop has no reverse mode
            raise

    def _in_passes(self, one_pass: _JaxPass, directions: States) -> States:
        passes = min(len(directions), math.ceil(directions.size / _JAX_PASS_VALUES))
        found = []
        for part in map(self._call.native, np.array_split(directions, passes)):
            with self._mode(), self._call.quoting(), self._call.seeded(self._seed):
                found.append(np.asarray(one_pass(*self._arguments, part), float))
        return np.concatenate(found)
