"""A user's function as an operator."""

from collections.abc import Iterator

import torch

from ...core.arrays import Array, State, States
from ...core.operator import Held, Operator, Tangent
from ...core.tensors import beside, to_numpy
from .adapter import Adapter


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

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        for row, state in enumerate(states):
            yield self.adapter.linearize(state, self.held.rows([row]))
