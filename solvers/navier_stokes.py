"""w_t + u·∇w = ν ∇²w, with ∇²ψ = −w and u = (ψ_y, −ψ_x): the vorticity of a plane flow."""

import numpy as np

from ..core.arrays import Array, State, States, norms
from ..core.basis import Basis
from ..core.grid import Grid
from .equation import POSITIVE, Equation, Parameter, Symmetry
from .solver import Solver


def _taylor_green(x: Array, y: Array) -> State:
    return np.asarray(4 * np.sin(2 * np.pi * x) * np.sin(2 * np.pi * y))


def _bump(x: Array, centre: float, sharpness: float) -> Array:
    """A periodic bell of height 1."""
    return np.asarray(np.exp(sharpness * (np.cos(2 * np.pi * (x - centre)) - 1)))


def _vortex_pair(x: Array, y: Array) -> State:
    return np.asarray(10 * _bump(y, 0.5, 4) * (_bump(x, 0.38, 4) - _bump(x, 0.62, 4)))


def _shear_layer(x: Array, y: Array) -> State:
    """Two opposite layers, with the ripple that makes them roll up."""
    rippled = y + 0.03 * np.sin(2 * np.pi * x)
    return np.asarray(3.5 * (_bump(rippled, 0.25, 5) - _bump(rippled, 0.75, 5)))


class NavierStokes(Equation[float]):
    name = "navier_stokes"
    title = "Navier–Stokes"
    formula = "wₜ + u·∇w = ν ∇²w"
    parameter = Parameter(
        name="nu",
        meaning="viscosity",
        default=0.02,
        trained=(0.01, 0.1),
        accepted=POSITIVE,
        explored=(0.002, 0.5),
        logarithmic=True,
    )
    horizon = 0.25
    default_grid = Grid((32, 32), 2 * np.pi)
    default_bandwidth = 8
    amplitude = 2.0  # here the RMS of a random state
    promised_accuracy = 1e-4
    base_states = {
        "vortex_pair": _vortex_pair,
        "taylor_green": _taylor_green,
        "shear_layer": _shear_layer,
    }
    # A mirror image spins the other way. These three make all eight symmetries of the square.
    symmetries = (
        Symmetry(sign=-1, reflect=True),
        Symmetry(sign=-1, swap=True),
        Symmetry(sign=-1, reflect=True),
    )
    preset = "plane"

    def solver(self, grid: Grid, eta: float, horizon: float, accuracy: float) -> Solver:
        from .vorticity import VorticitySolver  # the API process lists equations without torch

        return VorticitySolver(grid, eta, horizon, accuracy)

    def draw_states(
        self, rng: np.random.Generator, count: int, grid: Grid, eta: float, bandwidth: int
    ) -> States:
        waves = len(Basis.on(grid).up_to(bandwidth))
        return self._shaped(rng.standard_normal((count, waves)), grid, bandwidth)

    def typical_states(self, grid: Grid, eta: float, bandwidth: int) -> States:
        return self._shaped(np.ones((1, len(Basis.on(grid).up_to(bandwidth)))), grid, bandwidth)

    def _shaped(self, white: Array, grid: Grid, bandwidth: int) -> States:
        """States made of white noise, with amplitudes that fall as 1/|k|."""
        basis = Basis.on(grid)
        columns = basis.up_to(bandwidth)
        coefficients = np.zeros((len(white), len(basis)))
        coefficients[:, columns] = white / norms(basis.waves[columns])
        coefficients *= self.amplitude * np.sqrt(grid.size) / norms(coefficients)[:, None]
        return basis.states(coefficients)
