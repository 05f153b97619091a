"""Our solvers' results, remembered so that a new prompt or model does not solve them again."""

import hashlib
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Array, Eta, State, States
from ...core.grid import Grid
from ...core.operator import MatrixTangent, Operator, Tangent
from ...solvers.equation import Equation

_KEPT_TANGENTS = 16
_KEPT_BYTES_EACH = 2**23


class EquationTruth(Operator):
    def __init__(
        self, equation: Equation[Any], grid: Grid, eta: Eta, horizon: float, device: str
    ) -> None:
        super().__init__(grid)
        self._problem = equation, grid, eta, horizon, device
        self._solver = solver_of(*self._problem)

    def __call__(self, states: States) -> States:
        return self._solver(states)

    def linearize(self, state: State) -> Tangent:
        return _tangent(self._problem, np.asarray(state, dtype=float).tobytes())

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        return self._solver.push_forward(states, directions)


def solver_of(
    equation: Equation[Any],
    grid: Grid,
    eta: Eta,
    horizon: float,
    device: str = "cpu",
    accuracy: float | None = None,
) -> Operator:
    # Not as a method: a user's subclass may have its own use for the name.
    return Equation.operator(equation, grid, eta, horizon, accuracy).on(device)


@lru_cache(maxsize=_KEPT_TANGENTS)
def _tangent(problem: tuple[Any, ...], state: bytes) -> Tangent:
    solver = solver_of(*problem)
    tangent = solver.linearize(np.frombuffer(state).reshape(solver.grid.state_shape))
    return tangent if isinstance(tangent, MatrixTangent) else _Remembering(tangent)


class _Remembering(Tangent):
    """Every audit of a state pushes the same directions."""

    def __init__(self, tangent: Tangent) -> None:
        super().__init__(tangent.output, tangent.derivation)
        self._tangent = tangent
        self._pushed: dict[bytes, States] = {}
        self._room = _KEPT_BYTES_EACH

    def apply(self, directions: States) -> States:
        key = hashlib.sha256(directions.tobytes()).digest()
        if (responses := self._pushed.get(key)) is None:
            responses = self._tangent.push(directions)
            if responses.nbytes <= self._room:
                self._pushed[key], self._room = responses, self._room - responses.nbytes
        return responses

    def apply_transpose(self, directions: States) -> States | None:
        return self._tangent.apply_transpose(directions)

    @cached_property
    def for_growth(self) -> Tangent:
        return _Remembering(self._tangent.for_growth)

    def matrix(self) -> Array:
        return self._tangent.dense()
