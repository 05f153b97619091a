"""u_t + u u_x = c u_xx, solved exactly by the Cole–Hopf transform.

With U the antiderivative of the initial state and g = (x − y)/T, the weights
w = softmax over y of −(T g²/2 + U(y))/2c give u(x, T) = Σ w g. The response to a
perturbation with antiderivative V is −Σ w (g − u) V(y)/2c.
"""

from collections.abc import Callable
from math import ceil, floor, sqrt, tanh

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ..core.arrays import Array, Matrix, Spectrum, State, States, relative_distance
from ..core.grid import Grid
from ..core.operator import Derivation, MatrixTangent, Tangent
from ..errors import SolverError
from . import fourier
from .equation import POSITIVE, Parameter, Symmetry, fronts, sine
from .semilinear import SemilinearEquation
from .solver import ROUGH, Solution, Solver, check_matrix_grid

# Past this many deviations of the heat kernel, weights are under 1e-12 of the largest.
_REACH = 7.5
# Safely within float64's range, which ends at exp(−708).
_EXPONENT_RANGE = 600
_MAX_REFINEMENTS = 6
_MAX_TERMS = 6e7
_MAX_ROUGH_TERMS = 2e6


class Burgers(SemilinearEquation):
    """Burgers' equation. Its semilinear parts only give the tests a second method."""

    name = "burgers"
    title = "Burgers"
    formula = "uₜ + u uₓ = c uₓₓ"
    parameter = Parameter(
        name="c",
        meaning="viscosity",
        default=0.02,
        trained=(0.005, 0.05),
        accepted=POSITIVE,
        explored=(0.001, 0.2),
        logarithmic=True,
        evaluated=(0.005, 0.0125, 0.025, 0.0375, 0.05),
    )
    horizon = 0.25
    base_states = {
        "smooth": sine(0.7),
        "steep": fronts(0.7 / tanh(1 / 0.22), 0.22),
        "near_shock": fronts(0.7 / tanh(1 / 0.08), 0.08),
    }
    symmetries = (Symmetry(sign=-1, reflect=True),)

    def linear(self, q: Array, eta: float) -> Spectrum:
        return -eta * q**2

    def nonlinear(self, u: Array, eta: float) -> Array:
        return u * u / 2

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        return u

    def outer(self, q: Array, eta: float) -> Spectrum:
        return -1j * q

    def solver(self, grid: Grid, eta: float, horizon: float, accuracy: float) -> Solver:
        check_matrix_grid(self.name, grid)
        # With x and t both divided by the length, u stays as it is.
        return _ColeHopf(grid, eta / grid.length[0], horizon / grid.length[0], accuracy)


class _ColeHopf(Solver):
    """The exact solver, with the viscosity and the horizon of the same flow on [0, 1)."""

    def __init__(self, grid: Grid, viscosity: float, horizon: float, accuracy: float) -> None:
        super().__init__(grid)
        self._viscosity = viscosity
        self._horizon = horizon
        self._accuracy = accuracy

    def solve(self, states: States) -> Solution:
        solved = [self._converge(state, lambda sums: (sums.solution,)) for state in states]
        return Solution(np.array([parts[0] for parts, _ in solved]), max(e for _, e in solved))

    def linearize(self, state: State) -> Tangent:
        parts, error = self._converge(state, lambda sums: (sums.solution, sums.jacobian()))
        return MatrixTangent(parts[0], parts[1], Derivation(solver_error=error))

    def _converge(
        self, state: State, result: Callable[["_Quadrature"], tuple[Array, ...]]
    ) -> tuple[tuple[Array, ...], float]:
        """Start from the narrowest peak that the weights can have; refine until two sums agree."""
        n = len(state)
        viscosity, horizon = self._viscosity, self._horizon
        slope = np.abs(np.diff(state, append=state[0])).max() * n
        narrowest = sqrt(2 * viscosity / (1 / horizon + slope))
        refinement = max(2, ceil((1 / narrowest + n / 2) / n))
        # The sums cancel speeds of this size, so a smaller solution keeps fewer digits.
        floor = 1e-4 * sqrt(viscosity / horizon)
        sums = self._sums(state, refinement)
        previous = result(sums)
        # A solution alone is often right on half the nodes already, and that check is cheap.
        if len(previous) == 1:
            error = relative_distance(sums.on_half_the_nodes(), sums.solution, floor)
            if error <= self._accuracy / 10:
                return previous, error
        for _ in range(_MAX_REFINEMENTS):
            refinement += max(1, refinement // 2)
            current = result(self._sums(state, refinement))
            error = max(map(relative_distance, previous, current, (floor, 1e-9)))
            if error <= self._accuracy / 10:
                break
            previous = current
        return current, error

    def _sums(self, state: State, refinement: int) -> "_Quadrature":
        n = len(state)
        spread = np.ptp(state)
        viscosity, horizon = self._viscosity, self._horizon
        reach = horizon * spread + 2 * _REACH * sqrt(2 * viscosity * horizon)
        terms = n * n * refinement * max(reach, 1)
        most = _MAX_ROUGH_TERMS if self._accuracy >= ROUGH else _MAX_TERMS
        if terms > most:
            raise SolverError(
                f"the Burgers solver would need {terms:.2g} terms, and its limit is {most:g}. This "
                f"flow has a Reynolds number Δu L / c of {spread / viscosity:.3g}, and in one step "
                f"it crosses {horizon * spread * n:.3g} cells and diffuses over "
                f"{sqrt(2 * viscosity * horizon) * n:.3g}; check the units, or use fewer points"
            )
        return _Quadrature(state, viscosity, horizon, refinement)


class _Quadrature:
    """The Cole–Hopf sums on `refinement` nodes per grid cell."""

    def __init__(self, state: State, viscosity: float, horizon: float, refinement: int) -> None:
        self.n = len(state)
        self.viscosity = viscosity
        self.size = size = self.n * refinement
        spectrum = fourier.spectrum_on(state, size)
        fine = fourier.values_of(spectrum, size)
        mean = spectrum[0].real
        spectrum[0] = 0
        spectrum[1:] /= 1j * fourier.wavenumbers(size)[1:]
        potential = fourier.values_of(spectrum, size) / (-2 * viscosity)

        # Characteristics bound where a point's value can come from; diffusion blurs that.
        blur = _REACH * sqrt(2 * viscosity * horizon)
        self.first = floor((-horizon * fine.max() - blur) * size)
        last = ceil((-horizon * fine.min() + blur) * size)
        self.offsets = np.arange(self.first, last + 1) / size  # y − x
        self.speeds = -self.offsets / horizon

        unrolled = potential[np.arange(self.first, last + size) % size]
        kernel = (horizon * self.speeds**2 / 2 + mean * self.offsets) / (-2 * viscosity)
        self.weights = _weights(unrolled, kernel, refinement)
        self.totals = self.weights.sum(axis=1)
        self.solution: State = self.weights @ self.speeds / self.totals

    def on_half_the_nodes(self) -> State:
        weights = self.weights[:, ::2]
        return weights @ self.speeds[::2] / weights.sum(axis=1)

    def jacobian(self) -> Matrix:
        n, size = self.n, self.size
        count = len(self.offsets)
        kernel = np.zeros((n, ceil(count / size) * size))
        kernel[:, :count] = self.weights * (self.solution[:, None] - self.speeds)
        # A constant's antiderivative is y; that of mode q is periodic, so its sum folds.
        constant = kernel[:, :count] @ self.offsets
        q = fourier.wavenumbers(n)
        modes = fft.rfft(kernel.reshape(n, -1, size).sum(axis=1))[:, : len(q)]
        modes[:, 1:] *= 1j / q[1:] * np.exp(-1j * q[1:] * self.first / size)
        modes[:, 0] = constant
        by_offset = fft.irfft(modes, n) / (2 * self.viscosity * self.totals[:, None])
        points = np.arange(n)
        return np.take_along_axis(by_offset, (points - points[:, None]) % n, axis=1)


def _weights(potential: Array, kernel: Array, stride: int) -> Matrix:
    """exp(each point's window of the potential + kernel), up to a factor for each point."""

    def windows(values: Array) -> Matrix:
        return sliding_window_view(values, len(kernel))[::stride]

    if np.ptp(potential) + np.ptp(kernel) < _EXPONENT_RANGE:  # then two short exps will do
        return windows(np.exp(potential - potential.max())) * np.exp(kernel - kernel.max())
    exponents = windows(potential) + kernel
    exponents -= exponents.max(axis=1, keepdims=True)
    # The floor keeps exp away from denormal numbers, which are slow.
    return np.exp(np.maximum(exponents, -80, out=exponents), out=exponents)
