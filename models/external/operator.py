"""A user's function as an operator."""

from collections.abc import Iterator

import torch

from ...core.arrays import Array, State, States
from ...core.operator import Held, Hidden, Operator, Tangent
from ...core.tensors import beside, to_numpy
from .adapter import Adapter
from .recurrence import RecurrentCall

# A model with a hidden state is tried on runs of so many steps.
TRIAL_STEPS = 4


class ExternalOperator(Operator):
    def __init__(self, adapter: Adapter, held: Held | None = None) -> None:
        super().__init__(adapter.signature.domain, adapter.signature.codomain)
        self.adapter = adapter
        self.held = held or Held()

    @property
    def is_random(self) -> bool:
        return self.adapter.is_random

    @property
    def device(self) -> torch.device | None:
        return self.adapter.device

    @property
    def returned_fields(self) -> dict[str, tuple[int, ...]]:
        return self.adapter.findings.call.returned_fields

    def holding(self, held: Held) -> "ExternalOperator":
        return ExternalOperator(self.adapter, held)

    def __call__(self, states: States) -> States:
        return self.adapter.values(states, self.held)

    def linearize(self, state: State) -> Tangent:
        return self.adapter.linearize(state, self.held)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        together = self.adapter.push_together(states, directions, self.held)
        if together:
            return together
        outputs, responses = super().push_forward(to_numpy(states), to_numpy(directions))
        return beside(outputs, states), beside(responses, states)

    def pull_back(self, states: States, weights: Array) -> Array:
        together = self.adapter.pull_together(states, weights, self.held)
        return super().pull_back(states, weights) if together is None else together

    def jacobians_together(self, states: States) -> list[Tangent] | None:
        return self.adapter.jacobians_together(states, self.held)

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        for row, state in enumerate(states):
            yield self.adapter.linearize(state, self.held.rows([row]))


class RecurrentOperator(ExternalOperator):
    """A step of a model with a hidden state, which only `advance` carries.

    A plain call and its derivative are those of a run's first step, where the hidden state is None.
    """

    def __init__(self, adapter: Adapter, of_runs: Adapter, held: Held | None = None) -> None:
        """`of_runs` is for several steps, since noise or a fault may show only after the first."""
        super().__init__(adapter, held)
        self._of_runs = of_runs

    @property
    def is_random(self) -> bool:
        return self.adapter.is_random or self._of_runs.is_random

    @property
    def device(self) -> torch.device | None:
        return self._of_runs.device

    def holding(self, held: Held) -> "RecurrentOperator":
        return RecurrentOperator(self.adapter, self._of_runs, held)

    def jacobians_together(self, states: States) -> None:
        return None

    def advance(self, states: States, hidden: Hidden) -> tuple[States, Hidden]:
        adapter, inputs = self._of_runs, self.held.inputs
        with adapter.mode():
            if hidden is None:
                # The form of the hidden state follows the way of batching, so that is fixed now.
                each_step = {
                    name: stack[:, None].repeat(TRIAL_STEPS, 1) for name, stack in inputs.items()
                }
                adapter.call(states[0], Held(each_step), batched=True)
            call = adapter.call(states[0], self.held)
            assert isinstance(call, RecurrentCall)
            adapter.count(call, len(states))
            outputs, hidden = call.advance(states, self.held, hidden)
        return self.adapter.with_masked_values(outputs, states), hidden
