"""A user's function as an operator."""

from collections.abc import Iterator

import torch

from ...core.arrays import Array, State, States
from ...core.operator import Inputs, Operator, Tangent, rows_of
from ...core.tensors import beside, to_numpy
from .adapter import Adapter


class ExternalOperator(Operator):
    def __init__(self, adapter: Adapter, inputs: Inputs | None = None) -> None:
        super().__init__(adapter.signature.domain, adapter.signature.codomain)
        self.adapter, self.inputs = adapter, inputs or {}

    @property
    def is_random(self) -> bool:
        return self.adapter.is_random

    @property
    def device(self) -> torch.device | None:
        return self.adapter.device

    def with_inputs(self, inputs: Inputs) -> "ExternalOperator":
        return ExternalOperator(self.adapter, inputs)

    def __call__(self, states: States) -> States:
        return self.adapter.values(states, self.inputs)

    def linearize(self, state: State) -> Tangent:
        return self.adapter.linearize(state, self.inputs)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        together = self.adapter.push_together(states, directions, self.inputs)
        if together:
            return together
        outputs, responses = super().push_forward(to_numpy(states), to_numpy(directions))
        return beside(outputs, states), beside(responses, states)

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        for row, state in enumerate(states):
            yield self.adapter.linearize(state, rows_of(self.inputs, [row]))
