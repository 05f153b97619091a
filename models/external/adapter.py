"""A user's function, called in the best way found, with the fastest derivative that is right."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ...core.arrays import Array, State, States
from ...core.device import values_in_a_pass
from ...core.differences import Differences
from ...core.memory import in_batches_that_fit
from ...core.operator import Derivation, Held, Tangent
from ...core.tensors import is_tensor, largest, library_of, to_numpy
from ...errors import ModelError, NotFiniteError
from .autodiff import Linearizer, TorchLinearizer
from .batch_push import BatchPush
from .calling import Call
from .findings import Finder, Findings
from .neighbourhood import Neighbourhood
from .repeats import Repeats

_WORST_DIFFERENCES = 0.05
_NEARBY_TRIALS = 3
# Looking for a way to batch costs a few calls, which only this many states repay.
_WORTH_BATCHING = 16
# A call that keeps no graph can take this many times the values of one that does.
_CALLS_IN_A_PASS = 16
_FIRST_CHECKS, _CHECK_EVERY = 2, 16
# Steps that suit most smooth functions, over the state's size, and how well they must do.
_USUAL_STEPS = {"float32": ((9e-2, 2.7e-2, 8.1e-3), 3e-3), "float64": ((2e-5, 6e-6), 1e-7)}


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
        self._batch_push = BatchPush()
        self._linearizations = 0
        # The last derivatives that finite differences confirmed, and whether any ever failed.
        self._confirmed: list[Derivation] = []
        self._failed = False
        # The first state's steadiest step, over that state's size, and its uncertainty.
        self._steadiest: tuple[float, float] | None = None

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
        """The device of a torch function, once it has been called."""
        call = self._call
        return call.device if call and call.arrays == "torch" and call.keeps_kind else None

    def call(self, state: State, held: Held, *, batched: bool = False) -> Call:
        """The way to call the function. Any trials that it takes are made at this state."""
        if self._call is None:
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
            if call.is_dispatched:  # all at once, so that every worker has some
                return self.with_masked_values(call.values(states, held), states)

            def of_rows(rows: Array) -> States:
                function = call.tensors if is_tensor(states) else call.values
                return function(states[rows], held.rows(rows))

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
            self._linearizations += 1
            is_check_due = self._linearizations % _CHECK_EVERY == 0
            if is_check_due or not (self._is_trusted and self._linearizer):
                return self._checked(state, held)
            self.count(self.call(state, held), 1)
            tangent = self._linearizer(state, held)
            output = self._finite(tangent.output)
            tangent.output = self.with_masked_values(output[None], state[None])[0]
            tangent.derivation = self._confirmed[-1]
            return tangent

    @property
    def _is_trusted(self) -> bool:
        """Whether the derivative passed its first checks. It is then checked only now and then."""
        return len(self._confirmed) >= _FIRST_CHECKS and not self._failed

    def _finite(self, output: Array) -> Array:
        if not largest(self.signature.output_space.filled(output)) < 1e100:
            raise NotFiniteError(f"the {self._untried.role} returned NaN or infinity")
        return output

    def push_together(
        self, states: States, directions: Array, held: Held
    ) -> tuple[States, Array] | None:
        """All the states in one pass, or None if each has to be linearised by itself."""
        if not self._is_trusted or not isinstance(self._linearizer, TorchLinearizer):
            return None
        with self.mode():
            call = self.call(states[0], held, batched=len(states) > 1)
            linearizer = self._linearizer
            if self.is_random or not linearizer.passes.pushed_together:
                return None
            self.count(call, len(states))

            def of_rows(rows: Array) -> Array:
                outputs, responses = self._batch_push(
                    linearizer,
                    call,
                    states[rows],
                    directions[rows].swapaxes(0, 1),
                    held.rows(rows),
                )
                return library_of(states).concatenate([outputs[None], responses]).swapaxes(0, 1)

            together = self._pass_values if call.batches_with_gradients else 1
            both = _in_batches(of_rows, states, together)
        return self.with_masked_values(self._finite(both[:, 0]), states), both[:, 1:]

    def _checked(self, state: State, held: Held) -> Tangent:
        """The automatic derivative if finite differences confirm it, and else those."""
        output = self._finite(self.values(state[None], held)[0])
        call = self.call(state, held)
        self.repeats.require_seedable()
        if self._steadiest is None:
            self._linearizer = self.findings.linearizer(state, held)
        around = Neighbourhood(self.values, self.signature, state, held, output)
        tangent = self._linearizer(state, held) if self._linearizer else None
        differences = self._differences(around, tangent, call.precision)
        derivation = Derivation(
            "finite_differences",
            call.precision,
            repeat_error=self.repeats.error,
            check_uncertainty=differences.uncertainty,
            nondeterministic=self.is_random,
        )
        if tangent:
            error = around.disagreement(differences, tangent)
            derivation = replace(derivation, check_error=error)
            if _agree(error, differences) or (error < np.inf and self._right_nearby(around)):
                tangent.derivation = replace(derivation, method=tangent.derivation.method)
                tangent.output = output
                self._confirmed = [*self._confirmed[1 - _FIRST_CHECKS :], tangent.derivation]
                return tangent
            if self.call(state, held).batching in ("own_axis", "with_channel"):
                # The function may mix the states of a batch here, though it did not in the trial.
                self.findings.forbid_batches()
                self._call = self.findings.call
                return self._checked(state, held)
            derivation = replace(derivation, gradient_mismatch=True)
            self._failed = True
        if not differences.uncertainty <= _WORST_DIFFERENCES:
            if around.failure:
                raise ModelError(
                    f"{around.failure}, at the nearby states that finite differences need"
                ) from around.failure
            raise ModelError(
                f"autograd gives no right Jacobian for this {call.role}, and finite differences do "
                f"not settle (they move by {differences.uncertainty:.0%}): its output is too "
                "coarse or jumps near this state; run it in float32 or float64"
            )
        return around.tangent(differences.step, derivation)

    def _differences(
        self, around: Neighbourhood, claimed: Tangent | None, precision: str
    ) -> Differences:
        """Finite differences. Likely steps are tried first, since a whole ladder takes 26 calls."""
        size = around.scales[0]
        if self._steadiest:
            step, uncertainty = self._steadiest
            if quick := around.steady_at((step, 0.3 * step), 10 * uncertainty):
                return quick
        elif claimed and precision in _USUAL_STEPS:
            steps, tolerance = _USUAL_STEPS[precision]
            quick = around.steady_at(steps, tolerance)
            error = around.disagreement(quick, claimed) if quick else np.inf
            if quick and error <= tolerance and _agree(error, quick):
                self._steadiest = quick.step / size, quick.uncertainty
                return quick
        found = Differences.at(around.tried, around.origin, scales=around.scales)
        self._steadiest = self._steadiest or (found.step / size, found.uncertainty)
        return found

    def _right_nearby(self, around: Neighbourhood) -> bool:
        """Whether the derivative is right at a state nearby.

        A broken gradient is wrong everywhere, and a kink spoils differences only beside it.
        """
        assert self._linearizer
        for seed in range(1, 1 + _NEARBY_TRIALS):
            noise = np.random.default_rng([seed, 1]).standard_normal(around.origin.shape)
            nearby = 1e-2 * around.scales[0] * noise
            differences = Differences.at(around.tried, nearby, seed=seed, scales=around.scales)
            if differences.uncertainty <= _WORST_DIFFERENCES:
                tangent = self._linearizer(around.moved(nearby), around.held)
                if _agree(around.disagreement(differences, tangent), differences):
                    return True
        return False


def _in_batches(of_rows: Callable[[Array], Array], states: States, values: int) -> Array:
    size = max(1, values // math.prod(states.shape[1:]))
    batches = np.split(np.arange(len(states)), range(size, len(states), size))
    return library_of(states).concatenate([in_batches_that_fit(of_rows, rows) for rows in batches])


def _agree(error: float, differences: Differences) -> bool:
    return error <= min(4 * differences.uncertainty + 1e-5, 0.5)
