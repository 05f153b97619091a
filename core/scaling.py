"""Tangents in standard coordinates, where no unit and no mesh decides a norm."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Matrix, State, States
from .operator import Held, Hidden, Operator, Tangent
from .space import Space
from .tensors import beside, constant_beside, is_tensor, to_numpy


class ScaledTangent(Tangent):
    """The derivative d ↦ after · J (before · d). Its `output` stays as it was."""

    def __init__(self, tangent: Tangent, before: Array, after: Array) -> None:
        super().__init__(tangent.output, tangent.derivation, tangent.input_shape)
        self.takes_tensors = True
        self.device = tangent.device
        self._tangent = tangent
        self._before = before
        self._after = after

    def apply(self, directions: States) -> States:
        before, after = (constant_beside(each, directions) for each in (self._before, self._after))
        return self._tangent.push(directions * before) * after

    def apply_transpose(self, directions: States) -> States | None:
        if is_tensor(directions) and not self._tangent.takes_tensors:
            pulled = self.apply_transpose(to_numpy(directions))
            return None if pulled is None else beside(pulled, directions)
        before, after = (constant_beside(each, directions) for each in (self._before, self._after))
        pulled = self._tangent.apply_transpose(directions * after)
        return None if pulled is None else pulled * before

    @cached_property
    def has_reverse_mode(self) -> bool:
        return self._dense is not None or self._tangent.has_reverse_mode

    def matrix(self) -> Matrix:
        before = np.broadcast_to(self._before, self.input_shape).ravel()
        after = np.broadcast_to(self._after, self.output.shape).reshape(-1, 1)
        return after * self._tangent.dense() * before


class StandardOperator(Operator):
    """An operator with states in the user's units, and directions in standard coordinates."""

    def __init__(self, operator: Operator, domain: Space, codomain: Space) -> None:
        super().__init__(domain, codomain)
        self._operator = operator

    def __call__(self, states: States) -> States:
        return self._operator(states)

    def advance(self, states: States, hidden: Hidden) -> tuple[States, Hidden]:
        return self._operator.advance(states, hidden)

    @property
    def is_random(self) -> bool:
        return self._operator.is_random

    @property
    def device(self) -> Any:
        return self._operator.device

    def holding(self, held: Held) -> Operator:
        return StandardOperator(self._operator.holding(held), self.domain, self.codomain)

    def linearize(self, state: State) -> Tangent:
        return self._scaled(self._operator.linearize(state))

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        return map(self._scaled, self._operator.linearize_each(states))

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        if self._cancels:
            return self._operator.push_forward(states, directions)
        outputs, responses = self._operator.push_forward(states, self.domain.physical(directions))
        return outputs, self.codomain.standard(responses)

    def pull_back(self, states: States, weights: Array) -> Array:
        if self._cancels:
            return self._operator.pull_back(states, weights)
        weights = weights * constant_beside(self.codomain.to_standard, weights)
        return self.domain.physical(self._operator.pull_back(states, weights))

    def jacobians_together(self, states: States) -> list[Tangent] | None:
        tangents = self._operator.jacobians_together(states)
        return tangents and [*map(self._scaled, tangents)]

    def _scaled(self, tangent: Tangent) -> Tangent:
        if self._cancels:
            return tangent
        return ScaledTangent(tangent, self.domain.to_physical, self.codomain.to_standard)

    @cached_property
    def _cancels(self) -> bool:
        """Whether the Jacobian is the same in any units, as for a step of one field on a grid."""
        return self.domain is self.codomain and not self.domain.to_standard.ndim
