"""−(a u′)′ + u = f with a = 1 + Σ z_k ψ_k: the operator f ↦ u.

The truth is the discrete A(z)⁻¹, where A = Dᵀ diag(a) D + I, D is the forward difference
and a is taken at the midpoints.
"""

import numpy as np

from ..core.arrays import Array, Eta, Matrix, State, States
from ..core.grid import Grid
from ..core.operator import Derivation, MatrixTangent, Tangent
from ..errors import RequestError
from . import fourier
from .equation import Equation, Parameter, fronts, sine
from .solver import Solution, Solver, check_matrix_grid

MAX_COMPONENTS = 16


def midpoints(n: int) -> State:
    return fourier.grid(n) + 0.5 / n


def shapes(components: int, x: Array) -> Array:
    """ψ_1 … ψ_K as rows, scaled so that a ≥ 0.2 on the cube |z_k| ≤ 1."""
    j = np.arange(1, components // 2 + 1)[:, None]
    waves = np.stack([np.cos(2 * np.pi * j * x) / j, np.sin(2 * np.pi * j * x) / j], axis=1)
    return np.asarray(waves.reshape(components, len(x)) * 0.8 / (np.sqrt(2) * np.sum(1 / j)))


def coefficient(z: Array, x: Array) -> Array:
    return np.asarray(1 + z @ shapes(z.shape[-1], x))


def difference(u: Array) -> Array:
    """D u along the last axis."""
    return np.asarray((np.roll(u, -1, axis=-1) - u) * u.shape[-1])


def operator(a: State) -> Matrix:
    """A for a coefficient given at the midpoints."""
    identity = np.eye(len(a))
    transposed = difference(identity)
    return np.asarray((transposed * a) @ transposed.T + identity)


class Elliptic(Equation[tuple[float, ...]]):
    name = "elliptic"
    title = "Variable coefficients"
    formula = "−(a u′)′ + u = f"
    parameter = Parameter(
        name="z",
        meaning="components of a(x)",
        default=(0.5, -0.3, 0.2, 0.1),
        trained=(-1.0, 1.0),
        accepted=(-5.0, 5.0),
    )
    horizon = 0.0  # a steady problem
    base_states = {"smooth": sine(0.7), "steps": fronts(0.7, 0.08)}
    shift_invariant = False
    preset = "richardson"

    def check(self, eta: Eta) -> None:
        super().check(eta)
        z = np.asarray(eta)
        if len(z) % 2 or not 2 <= len(z) <= MAX_COMPONENTS:
            raise RequestError(
                f"z needs an even number of components from 2 to {MAX_COMPONENTS}, got {len(z)}"
            )
        lowest = coefficient(z, fourier.grid(4096)).min()
        if lowest <= 1e-3:
            raise RequestError(
                f"z = {eta} takes a(x) down to {lowest:.3g}, and a must be positive (over 0.001); "
                "any z with components from -1 to 1 is allowed"
            )

    def solver(self, grid: Grid, eta: tuple[float, ...], horizon: float, accuracy: float) -> Solver:
        check_matrix_grid(self.name, grid)
        a = coefficient(np.asarray(eta), midpoints(grid.size))
        return _Inverse(grid, operator(a / grid.length[0] ** 2))


class _Inverse(Solver):
    def __init__(self, grid: Grid, matrix: Matrix) -> None:
        super().__init__(grid)
        self._matrix = matrix

    def solve(self, states: States) -> Solution:
        return Solution(np.linalg.solve(self._matrix, states.T).T)

    def linearize(self, state: State) -> Tangent:
        inverse = np.linalg.inv(self._matrix)
        return MatrixTangent(inverse @ state, inverse, Derivation(solver_error=0.0))
