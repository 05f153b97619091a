"""Whether equal calls of a user's function give equal outputs, and if not, why."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...core.arrays import State, flat, relative_distance
from ...core.operator import Held
from ...errors import ModelError
from .calling import Call
from .eval_mode import EvalMode
from .inspection import reachable, weights_digest

# Repeats may differ by this much: sums on a GPU have no fixed order.
_ROUNDING = 1e-5
# Earlier calls may move an output by this share of a step's change, as a warm start does.
_WARM_START = 1e-3
_OTHER_SEEDS, _REPEATS = 6, 8
# Calls between two checks for state, and for a function that was seen to count its calls.
_BETWEEN_CHECKS, _BETWEEN_CHECKS_IF_COUNTING = 128, 8


class Repeats:
    """What repeated calls at a function's first state show. They are two, unless they differ.

    Attributes:
        call: The call, with the generators that it draws from.
        error: How far apart two equal calls are, through noise or rounding.
        is_seedable: Whether a seed fixes all of the noise.
    """

    def __init__(self, call: Call, mode: EvalMode, state: State, held: Held, first: State) -> None:
        """`first` is the output of the call that showed how to call the function."""
        self.call = call
        self.error = 0.0
        self.is_seedable = True
        self._mode = mode
        self._state = np.array(state)
        self._held = held.rows([0])
        self._expected = first
        self._unchecked_calls = 0
        self._is_counting = False
        if call.is_dispatched:
            self._examine_on_workers()
            return
        numbers = self._numbers()
        self._examine()
        self._is_counting = self._numbers() != numbers

    @property
    def is_random(self) -> bool:
        return self.error > _ROUNDING

    def count(self, calls: int) -> None:
        """Note some calls. A model's state may show only late; a solver is too slow to watch."""
        if self.call.role == "model" and self.is_seedable:
            self._unchecked_calls += calls
            self._mode.before_release(self._check_if_due)

    def gives_first_output(self) -> bool:
        """Whether the first state still gives exactly what it gave."""
        try:
            return np.array_equal(self._output(), self._expected, equal_nan=True)
        except ModelError:
            return False

    def require_seedable(self) -> None:
        if not self.is_seedable:
            raise ModelError(
                f"the {self.call.role} is nondeterministic: two equal calls differ by "
                f"{self.error:.2%} whatever is seeded, and a derivative needs the same noise "
                "twice; draw it from torch's or NumPy's generator, or from one that is made "
                "outside the call"
            )

    def _examine_on_workers(self) -> None:
        twice = self.call.values(np.array([self._state, self._state]), self._held)
        self.error = self._apart(*twice)
        if self.is_random:
            prefix = "model_" if self.call.role == "model" else ""
            raise ModelError(
                f"the {self.call.role} is nondeterministic, or keeps state between calls: two "
                f"equal calls differ by {self.error:.2%}, and no seed reaches a worker; make its "
                f"output depend on its arguments alone, or leave out `{prefix}workers` and "
                f"`{prefix}executor`"
            )

    def _examine(self, *, looks_again: bool = True) -> None:
        generators = self._mode.generators
        with self.call.seeded(1):
            before = [each.position() for each in generators]
            self._call_elsewhere(seeded=False)
            again = self.call.values(self._state[None], self._held, seeded=False)[0]
            drawn = [g for g, at in zip(generators, before, strict=True) if g.position() != at]
        self.error = self._apart(self._expected, again)
        if not (drawn or self.is_random):
            return
        self.call = replace(self.call, generators=drawn)
        first = self._expected
        self._expected = self._output()
        self.error = self._apart(self._expected, self._output())
        if not self.is_random:
            self._examine_seedable(first)
        elif looks_again and self._mode.finds_more_generators():
            self._examine(looks_again=False)
        else:
            self._examine_unseedable()

    def _examine_seedable(self, first: State) -> None:
        """Several seeds are tried, since noise may strike only now and then."""
        others = (self._output(seed) for seed in range(1, 1 + _OTHER_SEEDS))
        errors = (self._apart(self._expected, output) for output in others)
        self.error = next((error for error in errors if error > _ROUNDING), self.error)
        if not self.is_random:
            self._require_expected(first)
        self._call_elsewhere(seeded=True)
        self._require_expected(self._output())

    def _examine_unseedable(self) -> None:
        """Noise from elsewhere leaves no trace in the function, and has no order."""
        held = self._digest()
        outputs = [self._output() for _ in range(_REPEATS)]
        if self._mode.changed or self._digest() != held or self._are_in_order(outputs):
            raise self._keeps_state(self.error)
        self.is_seedable = False
        if self.call.role != "model":
            self.require_seedable()

    def _are_in_order(self, outputs: Sequence[State]) -> bool:
        """Whether they drift one way, settle or go round."""
        changes = np.diff(flat(np.array(outputs)), axis=0)
        drifts = bool(((changes[1:] * changes[:-1].conj()).sum(axis=1).real > 0).all())
        return drifts or any(self._apart(a, b) <= _ROUNDING for a, b in combinations(outputs, 2))

    def _digest(self) -> str:
        return weights_digest(reachable(self.call.wrapper.function))

    def _numbers(self) -> list[float]:
        held = reachable(self.call.wrapper.function)
        return [item for item in held if isinstance(item, int | float)]

    def _check_if_due(self) -> None:
        due = _BETWEEN_CHECKS_IF_COUNTING if self._is_counting else _BETWEEN_CHECKS
        if self._unchecked_calls >= due or self._mode.changed:
            self._unchecked_calls = 0
            self._require_expected(self._output())

    def _require_expected(self, output: State) -> None:
        is_step = self.call.signature.is_step and output.shape == self._state.shape
        state = self.call.signature.domain.filled(self._state)
        change = min(1.0, self._apart(self._expected, state)) if is_step else 1.0
        if (error := self._apart(self._expected, output)) > max(_ROUNDING, _WARM_START * change):
            raise self._keeps_state(error)

    def _keeps_state(self, error: float) -> ModelError:
        by = f"{error:.2%}" if error < np.inf else "NaN or infinity"
        frames = (
            "take past frames with `FixedOperator(f, history=2)`, take and return a hidden state "
            "with `FixedOperator(f, hidden=True)`, "
        )
        return ModelError(
            f"the {self.call.role} keeps state between calls: the same input gave two outputs "
            f"that differ by {by}. Its calls are not made in the order of a run, so make each "
            "output depend on the arguments alone: reset any hidden state at the start of the "
            f"call, {frames if self.call.role == 'model' else ''}and pass the time in `inputs`. "
            "If it only sets itself up at its first call, call it once beforehand"
        )

    def _output(self, seed: int = 0) -> State:
        held = replace(self._held, seeds=np.array([seed]))
        return np.asarray(self.call.values(self._state[None], held)[0])

    def _call_elsewhere(self, *, seeded: bool) -> None:
        """A function that remembers only its last input shows that after another one."""
        domain = self.call.signature.domain
        domain = domain if domain.is_fitted else domain.fitted([self._state])
        other = self._state - 0.1 * domain.filled(self._state - domain.per_channel(domain.centre))
        with suppress(ModelError):  # this state is ours, so the function may refuse it
            self.call.values(other[None], self._held, seeded=seeded)

    def _apart(self, a: State, b: State) -> float:
        """The distance of two outputs over their anomaly, unless it is mere rounding."""
        if not np.isfinite(a).all():
            return 0.0
        plain, codomain = relative_distance(a, b, floor=0), self.call.signature.codomain
        if not codomain or not codomain.is_fitted or plain < 3e-7:
            return plain
        return relative_distance(codomain.anomalies(a), codomain.anomalies(b), floor=0)
