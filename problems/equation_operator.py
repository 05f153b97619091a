"""Our solvers as operators. Their last tangents are kept, so a new prompt solves nothing again."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Array, Eta, State, States
from ..core.grid import Grid
from ..core.operator import MatrixTangent, Operator, Tangent
from ..solvers.equation import Equation
from .cache import Cache, KeptTangent

_KEPT_TANGENTS = 16
_KEPT_VALUES_EACH = 2**20


class EquationOperator(Operator):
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
    if isinstance(tangent, MatrixTangent):
        return tangent
    return KeptTangent(tangent, Cache(_KEPT_VALUES_EACH))
