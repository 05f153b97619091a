"""A user's function, called in the best way found, with the fastest derivative that is right."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ...core.arrays import Array, State, States
from ...core.device import values_in_a_pass
from ...core.memory import in_slices_that_fit
from ...core.operator import Derivation, Held, MatrixTangent, Rows, Tangent
from ...core.tensors import is_tensor, largest, library_of, to_numpy
from ...core.threads import usual_blas_threads
from ...errors import ModelError, NotFiniteError
from .autodiff import Linearizer, TorchLinearizer
from .batches import BatchPush, jacobians_of_batch, tangent_of_batch
from .calling import CPU, Call
from .checking import WORST_DIFFERENCES, Check, Checker, is_right_nearby
from .findings import Finder, Findings
from .neighbourhood import Neighbourhood
from .repeats import Repeats

# Looking for a way to batch costs a few calls, which only so many states or Jacobians repay.
_WORTH_BATCHING, _JACOBIANS_WORTH_BATCHING = 16, 4
# A call that keeps no graph can take this many times the values of one that does.
_CALLS_IN_A_PASS = 16
# On the CPU, NumPy measures states of up to this many values more quickly than torch does.
_QUICKER_IN_NUMPY = 1024


class Adapter:
    """Calls a function for one operator, and checks its derivatives at that operator's states.

    How to call it is found at the first state, unless the model's `Finder` already knows.
    """

    def __init__(self, untried: Call, finder: Finder) -> None:
        self.signature = untried.signature
        self.mode = finder.mode
        self._untried = untried
        self._finder = finder
        self._findings: Findings | None = None
        self._call: Call | None = None
        self._states_in_stacks = 0
        self._tried_batches = False
        self._linearizer: Linearizer | None = None
        self._tried_linearizers = False
        self._batch_push = BatchPush()
        self._batches_jacobians = True
        self._checker = Checker()

    @property
    def findings(self) -> Findings:
        assert self._findings, "the function has not been called yet"
        return self._findings

    @property
    def is_random(self) -> bool:
        return self._findings is not None and self.repeats.is_random

    @property
    def repeats(self) -> Repeats:
        return self.findings.repeats

    @property
    def device(self) -> torch.device | None:
        """Where a torch function's runs keep their states, once it has been called."""
        call = self._call
        if not (call and call.arrays == "torch" and call.keeps_kind):
            return None
        is_small = call.device == CPU and self.signature.domain.size <= _QUICKER_IN_NUMPY
        return None if is_small else call.device

    def call(self, state: State, held: Held, *, batched: bool = False) -> Call:
        """The way to call the function. Any trials that it takes are made at this state."""
        if self._call is None:
            with usual_blas_threads():
                self._findings = self._finder.findings(self._untried, to_numpy(state), held)
            self._call = self._findings.call
        if batched and not (self._tried_batches or self.is_random):
            self._call = self.findings.batched_call(state, held)
            self._tried_batches = True
        return self._call

    @cached_property
    def _pass_values(self) -> int:
        return values_in_a_pass(self.findings.call.device)

    def count(self, call: Call, states: int) -> None:
        if not call.compiled:
            self.repeats.count(states if call.batching == "loop" else 1)

    def values(self, states: States, held: Held) -> States:
        with self.mode():
            if len(states) > 1:
                self._states_in_stacks += len(states)
            call = self.call(states[0], held, batched=self._states_in_stacks >= _WORTH_BATCHING)
            self.count(call, len(states))

            def of_rows(rows: Rows) -> States:
                function = call.tensors if is_tensor(states) else call.values
                return function(states[rows], held.rows(rows))

            with nullcontext() if call.arrays == "torch" else usual_blas_threads():
                if call.is_dispatched:  # all at once, so that every worker has some
                    outputs = call.values(states, held)
                else:
                    outputs = _in_batches(of_rows, states, _CALLS_IN_A_PASS * self._pass_values)
        return self.with_masked_values(outputs, states)

    def with_masked_values(self, outputs: States, states: States) -> States:
        """The outputs of a step, with the states' own values at the masked points."""
        signature = self.signature
        if not signature.is_step or signature.domain.mask is None:
            return outputs
        newest = states[:, -1] if signature.framing.history else states
        return signature.domain.filled(
            outputs, newest[:, None] if signature.framing.predicts else newest
        )

    def linearize(self, state: State, held: Held) -> Tangent:
        with self.mode():
            if self._checker.is_due() or not self._linearizer_at(state, held):
                return self._checked(state, held)
            assert self._linearizer
            self.count(self.call(state, held), 1)
            tangent = self._linearizer(state, held)
            output = self._finite(tangent.output)
            tangent.output = self.with_masked_values(output[None], state[None])[0]
            tangent.derivation = self._checker.confirmed
            return tangent

    def _linearizer_at(self, state: State, held: Held) -> Linearizer | None:
        if not self._tried_linearizers:
            self.call(state, held)
            self._linearizer = self.findings.linearizer(to_numpy(state), held)
            self._tried_linearizers = True
        return self._linearizer

    def _finite(self, output: Array) -> Array:
        if not largest(self.signature.output_space.filled(output)) < 1e100:
            raise NotFiniteError(f"the {self._untried.role} returned NaN or infinity")
        return output

    # Many states in one pass. Each gives None if they have to be linearised one by one.

    def push_together(
        self, states: States, directions: Array, held: Held
    ) -> tuple[States, Array] | None:
        with self.mode():
            linearizer = self._trusted_graphs(states, held)
            if not (linearizer and linearizer.passes.pushed_together):
                return None
            call = self.call(states[0], held, batched=len(states) > 1)
            self.count(call, len(states))

            def of_rows(rows: Rows) -> Array:
                own = states[rows], directions[rows].swapaxes(0, 1), held.rows(rows)
                outputs, responses = self._batch_push(linearizer, call, *own)
                return library_of(states).concatenate([outputs[None], responses]).swapaxes(0, 1)

            both = self._in_passes(of_rows, call, states)
        return self.with_masked_values(self._finite(both[:, 0]), states), both[:, 1:]

    def pull_together(self, states: States, weights: Array, held: Held) -> Array | None:
        with self.mode():
            if len(states) > 1 and self._checker.is_trusted and self._checker.is_due(len(states)):
                self._checked(states[0], held.rows([0]))
            if len(states) == 1 or not (linearizer := self._trusted_graphs(states, held)):
                return None
            call = self.call(states[0], held, batched=True)
            self.count(call, len(states))

            def of_rows(rows: Rows) -> Array:
                tangent = tangent_of_batch(linearizer, call, states[rows], held.rows(rows))
                self._finite(tangent.output)
                return tangent.apply_transpose(weights[rows].swapaxes(0, 1)).swapaxes(0, 1)

            return self._in_passes(of_rows, call, states)

    def jacobians_together(self, states: States, held: Held) -> list[Tangent] | None:
        # Reverse mode takes a pass for each value of the output.
        is_narrow = math.prod(self.signature.output_shape) <= states[0].size
        if not (self._batches_jacobians and is_narrow and len(states) >= _JACOBIANS_WORTH_BATCHING):
            return None
        with self.mode():
            found = None
            if self.call(states[0], held).arrays == "torch" and not self._checker.has_failed:
                found = self._checked_jacobians(states, held)
        self._batches_jacobians = found is not None
        return found

    def _checked_jacobians(self, states: States, held: Held) -> list[Tangent] | None:
        """A fault of any kind gives None, and is then named by the way of one state at a time."""
        call = self.call(states[0], held, batched=True)
        if not call.batches_with_gradients:
            return None
        self.count(call, len(states))
        try:
            outputs, matrices = jacobians_of_batch(call, states, held, self._pass_values)
        except Exception:  # any operator may lack a rule, and each fails in its own way
            return None
        outputs = self.with_masked_values(self._finite(outputs), states)
        tangents: list[Tangent] = []
        for row, (state, output, matrix) in enumerate(zip(states, outputs, matrices, strict=True)):
            tangent = MatrixTangent(output, matrix, Derivation("batched_reverse"), state.shape)
            if self._checker.is_due():
                around = Neighbourhood(self.values, self.signature, state, held.rows([row]), output)
                check = self._checker.check(around, tangent, call.precision)
                if not check.is_passed:
                    return None
                self._checker.confirm(self._derivation(check, call), tangent)
            tangent.derivation = self._checker.confirmed
            tangents.append(tangent)
        return tangents

    def _trusted_graphs(self, states: States, held: Held) -> TorchLinearizer | None:
        if not self._checker.is_trusted or self.is_random:
            return None
        linearizer = self._linearizer_at(states[0], held.rows([0]))
        return linearizer if isinstance(linearizer, TorchLinearizer) else None

    def _in_passes(self, of_rows: Callable[[Rows], Array], call: Call, states: States) -> Array:
        return _in_batches(of_rows, states, self._pass_values if call.batches_with_gradients else 1)

    # Checking

    def _checked(self, state: State, held: Held) -> Tangent:
        """The automatic derivative if finite differences confirm it, and else those."""
        output = self._finite(self.values(state[None], held)[0])
        call = self.call(state, held)
        self.repeats.require_seedable()
        linearizer = self._linearizer_at(state, held)
        around = Neighbourhood(self.values, self.signature, state, held, output)
        tangent = linearizer(state, held) if linearizer else None
        check = self._checker.check(around, tangent, call.precision)
        derivation = self._derivation(check, call)
        if linearizer and tangent:
            if check.is_passed or (check.error != np.inf and is_right_nearby(around, linearizer)):
                self._checker.confirm(derivation, tangent)
                tangent.output, tangent.derivation = output, self._checker.confirmed
                return tangent
            if self.call(state, held).batching in ("own_axis", "with_channel"):
                # The function may mix the states of a batch here, though it did not in the trial.
                self.findings.forbid_batches()
                self._call = self.findings.call
                return self._checked(state, held)
            derivation = replace(derivation, gradient_mismatch=True)
            self._checker.has_failed = True
        if not check.differences.uncertainty <= WORST_DIFFERENCES:
            if around.failure:
                raise ModelError(
                    f"{around.failure}, at the nearby states that finite differences need"
                ) from around.failure
            raise ModelError(
                f"autograd gives no right Jacobian for this {call.role}, and finite differences do "
                f"not settle (they move by {check.differences.uncertainty:.0%}): its output is too "
                "coarse or jumps near this state; run it in float32 or float64"
            )
        return around.tangent(check.differences.step, derivation)

    def _derivation(self, check: Check, call: Call) -> Derivation:
        return Derivation(
            "finite_differences",
            call.precision,
            repeat_error=self.repeats.error,
            check_error=check.error,
            check_uncertainty=check.differences.uncertainty,
            nondeterministic=self.is_random,
        )


def _in_batches(of_rows: Callable[[Rows], Array], states: States, values: int) -> Array:
    most = max(1, values // math.prod(states.shape[1:]))
    return in_slices_that_fit(of_rows, len(states), most)
