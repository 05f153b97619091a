"""Data as the truth: it gives the outputs that were recorded, and no tangents."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Matrix, State, States
from ...core.operator import Derivation, Inputs, Operator, Tangent
from ...core.space import Space

# The inputs by which a recorded output is found.
CASE, STEP = "case", "step"


class UnknownTangent(Tangent):
    """Every response is NaN, so whatever is computed from one comes out as undefined."""

    def __init__(self, output: State, input_shape: tuple[int, ...]) -> None:
        super().__init__(output, Derivation("data"), input_shape)

    def apply(self, directions: States) -> States:
        return np.full((len(directions), *self.output.shape), np.nan)

    def apply_transpose(self, directions: States) -> States:
        return np.full((len(directions), *self.input_shape), np.nan)

    def matrix(self) -> Matrix:
        return np.full((self.output.size, np.prod(self.input_shape)), np.nan)


class Recorded(Operator):
    """`output(case, step)` is what follows that state of the test set after `step` steps."""

    def __init__(
        self,
        domain: Space,
        codomain: Space,
        output: Callable[[int, int], State],
        inputs: Inputs | None = None,
    ) -> None:
        super().__init__(domain, codomain)
        self._output, self._inputs = output, inputs or {}

    def with_inputs(self, inputs: Inputs) -> Operator:
        return Recorded(self.domain, self.codomain, self._output, inputs)

    def __call__(self, states: States) -> States:
        return np.array([*map(self._output, self._inputs[CASE], self._inputs[STEP])])

    def linearize(self, state: State) -> Tangent:
        return UnknownTangent(self(state[None])[0], state.shape)
