"""u_t + u u_x + u_xx + η u_xxxx = 0: chaos, on an attractor that few modes span.

Modes below L / (2π √η) grow, which is 3.5 on the usual domain, and the rest decay fast. So
a model that is trained on the attractor never sees the directions that decay.
"""

import math
from functools import lru_cache

import numpy as np

from ..core.arrays import Array, Spectrum, State, States
from ..core.grid import Grid
from ..errors import SolverError
from .equation import POSITIVE, Parameter, Symmetry
from .semilinear import SemilinearEquation
from .solver import ACCURACY
from .spectral_solver import Resolution, SpectralSolver

# Rescaled by √η in space and η in time, every η gives the equation at η = 1.
_SPIN_UP = 40.0
_SPIN_UP_STEPS = 200
_POINTS_PER_LENGTH = 2.5
_MAX_LENGTH = 4000


def _uneven_waves(x: State) -> State:
    """A start with no symmetry, which a run would keep."""
    return np.asarray(sum(np.cos(2 * np.pi * k * x + k * k) / k for k in range(1, 8)))


class KuramotoSivashinsky(SemilinearEquation):
    name = "kuramoto_sivashinsky"
    title = "Kuramoto–Sivashinsky"
    formula = "uₜ + u uₓ + uₓₓ + η uₓₓₓₓ = 0"
    parameter = Parameter(
        name="eta",
        meaning="hyperviscosity",
        default=1.0,
        trained=(0.8, 1.2),
        accepted=POSITIVE,
        explored=(0.3, 3.0),
    )
    horizon = 1.0
    default_grid = Grid(64, 22.0)
    base_states = {"attractor": _uneven_waves}
    symmetries = (Symmetry(sign=-1, reflect=True),)
    preset = "narrow"

    def linear(self, q: Array, eta: float) -> Spectrum:
        return q**2 - eta * q**4

    def nonlinear(self, u: Array, eta: float) -> Array:
        return u * u / 2

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        return u

    def outer(self, q: Array, eta: float) -> Spectrum:
        return -1j * q

    def named_state(self, name: str, grid: Grid, eta: float) -> State:
        return np.asarray(self._settled(super().named_state(name, grid, eta)[None], grid, eta)[0])

    def draw_states(
        self, rng: np.random.Generator, count: int, grid: Grid, eta: float, bandwidth: int
    ) -> States:
        return self._settled(super().draw_states(rng, count, grid, eta, bandwidth), grid, eta)

    def typical_states(self, grid: Grid, eta: float, bandwidth: int) -> States:
        return _sample(self, grid, eta, bandwidth)

    def _settled(self, starts: States, grid: Grid, eta: float) -> States:
        """States on the attractor. Any trajectory reaches it, so the run need not be accurate."""
        length = grid.length[0] / math.sqrt(eta)
        if length > _MAX_LENGTH:
            raise SolverError(
                f"the domain's length over √η is {length:.3g}, and states of the attractor are "
                f"made up to {_MAX_LENGTH}; check the units, or give `base` or `states`"
            )
        refinement = math.ceil(_POINTS_PER_LENGTH * length / grid.size)
        solver = SpectralSolver(grid, self._parts(eta), _SPIN_UP * eta, ACCURACY)
        resolution = Resolution(refinement, _SPIN_UP_STEPS, graded=False)
        settled = solver.run(starts[:, None] / math.sqrt(eta), resolution)[:, 0]
        return np.asarray(settled - settled.mean(axis=1, keepdims=True))


@lru_cache(maxsize=16)
def _sample(equation: KuramotoSivashinsky, grid: Grid, eta: float, bandwidth: int) -> States:
    return equation.draw_states(np.random.default_rng(0), 32, grid, eta, bandwidth)
