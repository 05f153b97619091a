"""What trials showed of how to call a user's function. A model keeps it for all its operators."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import State
from ...core.operator import Held
from ...core.space import Space
from ...core.tensors import to_numpy
from ...errors import ModelError
from .autodiff import Linearizer, find_linearizer
from .calling import Call
from .eval_mode import EvalMode
from .inspection import reachable, weights_digest
from .repeats import Repeats
from .trials import compiled, find_call, with_batching

_FINDINGS_KEPT = 16


class Findings:
    """How a function takes one state, how it takes a batch, and how it is differentiated.

    The first is found at once, and the other two when they are first needed.

    Attributes:
        call: The call for one state at a time.
        repeats: Whether equal calls give equal outputs.
    """

    def __init__(self, call: Call, mode: EvalMode, state: State, held: Held, output: State) -> None:
        """`output` is what the call gave for this state."""
        mode.check_trial()
        self._mode = mode
        self.repeats = Repeats(call, mode, state, held, output)
        self.call = self.repeats.call.with_constants_sent()
        # Compiling would freeze whatever it draws.
        if self.call.arrays == "jax" and not (self.call.generators or self.repeats.is_random):
            self.call = compiled(self.call, state, held)
        self._compiled_weights = self._weights_if_compiled()
        self._confirmed_in_hold = mode.holds
        self._batched_call: Call | None = None
        self._linearizer: Linearizer | None = None

    def batched_call(self, state: State, held: Held) -> Call:
        if self._batched_call is None:
            self._batched_call = with_batching(self.call, to_numpy(state), held)
        return self._batched_call

    def forbid_batches(self) -> None:
        self._batched_call = self.call

    def linearizer(self, state: State, held: Held) -> Linearizer | None:
        if self._linearizer is None:
            self._linearizer = find_linearizer(self.call, self._mode, state, held)
        return self._linearizer

    def are_current(self) -> bool:
        """Whether the function is still the one that was tried. Training may have changed it."""
        if self._confirmed_in_hold == self._mode.holds:
            return True
        self._confirmed_in_hold = self._mode.holds
        has_same_weights = self._weights_if_compiled() == self._compiled_weights
        return has_same_weights and self.repeats.gives_first_output()

    def _weights_if_compiled(self) -> str | None:
        """JAX keeps the weights that it compiled with, even those that one output doesn't show."""
        if not self.call.compiled:
            return None
        return weights_digest(reachable(self.call.wrapper.function))


class Finder:
    """Makes the trials of one function, once for each way in which it is used."""

    def __init__(self, mode: EvalMode, weights: Tensor | None, device: torch.device | None) -> None:
        """`weights` is the function's largest tensor, and `device` the one that was asked for."""
        self.mode = mode
        self._weights = weights
        self._device = device
        self._kept: dict[Hashable, Findings] = {}
        # The call that worked for each shape of the arguments, whatever their units and weights.
        self.calls: dict[Hashable, Call] = {}

    def __getstate__(self) -> dict[str, object]:
        """A copy makes its own trials."""
        return vars(self) | {"_kept": {}, "calls": {}}

    def findings(self, untried: Call, state: State, held: Held) -> Findings:
        key = _use_of(untried, held)
        with self.mode():
            findings = self._kept.pop(key, None)
            if findings is None or not findings.are_current():
                untried = replace(untried, nnx_parts=self.mode.nnx_parts)
                call, output = self._first_call(untried, state, held)
                findings = Findings(call, self.mode, state, held, output)
        self._kept[key] = findings
        if len(self._kept) > _FINDINGS_KEPT:
            del self._kept[next(iter(self._kept))]
        return findings

    def _first_call(self, untried: Call, state: State, held: Held) -> tuple[Call, State]:
        """A call that works, and its output. It is searched for only if none is known."""
        weights = self._weights
        kind = None if weights is None else (weights.dtype, weights.device)
        key = _shapes_of(untried, held), kind
        if known := self.calls.get(key):
            own = ("wrapper", "signature", "demos", "eta", "nnx_parts")
            call = replace(known, **{name: getattr(untried, name) for name in own})
            with suppress(ModelError):
                return call, call.values(state[None], replace(held, seeds=None).rows([0]))[0]
        self.calls[key], output = find_call(untried, weights, self._device, state, held)
        return self.calls[key], output


def _use_of(call: Call, held: Held) -> Hashable:
    """All that a trial depends on but the values of the state and of its inputs.

    The value of η counts, since a function may be random for one and not for another.
    """
    signature = call.signature
    return (
        _shapes_of(call, held),
        _units_of(signature.domain),
        _units_of(signature.codomain),
        _units_of(signature.held_space),
        weights_digest([np.asarray(each) for each in (call.eta, *call.demos) if each is not None]),
    )


def _shapes_of(call: Call, held: Held) -> Hashable:
    signature = call.signature
    spaces = signature.domain, signature.codomain, signature.held_space
    return (
        signature,
        signature.is_step,
        tuple(space and (space.given_shape, space.form) for space in spaces),
        tuple(held.inputs),
        tuple((stack.shape[1:], stack.dtype) for stack in held.stacks),
    )


def _units_of(space: Space | None) -> Hashable:
    if space is None:
        return None
    numbers = np.concatenate([space.centre, space.scale, space.has_scale])
    return space.is_fitted, numbers.tobytes()
