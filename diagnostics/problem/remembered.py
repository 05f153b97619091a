"""A solver that is asked for each output only once."""

import hashlib
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import NOISE, Inputs, Operator, Tangent, rows_of

_KEPT_VALUES = 2**24


class Remembered(Operator):
    def __init__(
        self,
        operator: Operator,
        inputs: Inputs | None = None,
        kept: dict[bytes, State] | None = None,
    ) -> None:
        super().__init__(operator.domain, operator.codomain)
        self._operator, self._inputs, self._kept = (
            operator,
            inputs or {},
            {} if kept is None else kept,
        )

    @property
    def is_random(self) -> bool:
        return self._operator.is_random

    def with_inputs(self, inputs: Inputs) -> Operator:
        return Remembered(self._operator, inputs, self._kept)

    def __call__(self, states: States) -> States:
        outputs = [self._kept.get(self._key(states, row)) for row in range(len(states))]
        if new := [row for row, output in enumerate(outputs) if output is None]:
            solved = self._operator.with_inputs(rows_of(self._inputs, new))(states[new])
            for row, output in zip(new, solved, strict=True):
                outputs[row] = output
                if len(self._kept) * output.size < _KEPT_VALUES:
                    self._kept[self._key(states, row)] = output
        return np.array(outputs)

    def _key(self, states: States, row: int) -> bytes:
        digest = hashlib.sha256(states[row].tobytes())
        for name, values in rows_of(self._inputs, [row]).items():
            if name != NOISE or self.is_random:
                digest.update(values.tobytes())
        return digest.digest()

    def linearize(self, state: State) -> Tangent:
        return self._operator.with_inputs(self._inputs).linearize(state)

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        return self._operator.with_inputs(self._inputs).linearize_each(states)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        return self._operator.with_inputs(self._inputs).push_forward(states, directions)
