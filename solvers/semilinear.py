"""Equations u_t = L u + M f(u): give the parts, and the solver finds its own resolution."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..errors import SolverError
from . import fourier
from .arrays import Array, Spectrum, State, States
from .equation import ACCURACY, Equation, Linearization, Solution, relative_distance
from .integrators import integrate

# Errors are estimated from a few random directions, so aim below what is promised.
_MARGIN = 0.3
_PROBES = 3
_FIRST_STEPS = 12
_MAX_STEPS = 8192
# Rows × points × steps of one run, about half a minute. Past it, the error is reported.
_MAX_WORK = 5e8
# Tangents go through in batches that stay in the processor's cache.
_BATCH_POINTS = 12_000

# f and its derivative from one call; exact for polynomials up to degree 4.
_OFFSETS = 1e-3 * np.array([[0.0], [-2], [-1], [1], [2]])
_SLOPE = np.array([0, 1, -8, 8, -1]) / 12e-3


@dataclass(frozen=True)
class Resolution:
    refinement: int
    steps: int


class SemilinearEquation(Equation[float]):
    """L and M are Fourier multipliers, given as functions of q = 2πk; f acts point by point."""

    @abstractmethod
    def linear(self, q: Array, eta: float) -> Spectrum:
        """The symbol of L: ∂x is 1j * q."""

    @abstractmethod
    def nonlinear(self, u: Array, eta: float) -> Array:
        """f(u), a smooth function of each value."""

    def outer(self, q: Array, eta: float) -> Spectrum:
        """The symbol of M, which is applied to f(u)."""
        return np.ones_like(q)

    def solve(
        self, states: States, eta: float, horizon: float, *, accuracy: float = ACCURACY
    ) -> Solution:
        _, result, error = self._converge(
            lambda resolution: self.advance(states, eta, horizon, resolution),
            relative_distance,
            accuracy * _MARGIN,
            size=states.size,
        )
        return Solution(result, error)

    def linearize(self, state: State, eta: float, horizon: float) -> Linearization:
        n = len(state)

        def carry(directions: States, resolution: Resolution) -> States:
            rows = np.vstack([state, directions])
            return self.advance(rows, eta, horizon, resolution, tangents=True)

        def distance(a: States, b: States) -> float:
            return max(relative_distance(a[0], b[0]), relative_distance(a[1:], b[1:]))

        probes = np.random.default_rng(0).standard_normal((_PROBES, n))
        resolution, probed, error = self._converge(
            lambda resolution: carry(probes, resolution), distance, ACCURACY * _MARGIN, size=n * n
        )
        batches = min(-(-n * n * resolution.refinement // _BATCH_POINTS), n // 8)
        responses = [carry(part, resolution)[1:] for part in np.array_split(np.eye(n), batches)]
        return Linearization(probed[0], np.vstack(responses).T, error)

    def advance(
        self,
        rows: States,
        eta: float,
        horizon: float,
        resolution: Resolution,
        *,
        tangents: bool = False,
    ) -> States:
        """One run. With `tangents`, rows after the first are perturbations of the first."""
        size = rows.shape[-1] * resolution.refinement
        q = fourier.wavenumbers(size)

        def nonlinear(spectrum: Spectrum) -> Spectrum:
            u = fourier.values_of(spectrum, size)
            if tangents:
                around = self.nonlinear(u[0] + _OFFSETS, eta)
                u *= _SLOPE @ around
                u[0] = around[0]
            else:
                u = self.nonlinear(u, eta)
            transformed: Spectrum = fft.rfft(u, norm="forward")
            return transformed

        start = fourier.spectrum_on(rows, size)
        linear, outer = self.linear(q, eta), self.outer(q, eta)
        with np.errstate(all="ignore"):  # a run that blows up is retried with more steps
            end = integrate(start, linear, outer, nonlinear, horizon, resolution.steps)
        return fourier.values_of(end, size)[:, :: resolution.refinement]

    def _converge(
        self,
        run: Callable[[Resolution], States],
        distance: Callable[[States, States], float],
        tolerance: float,
        *,
        size: int,
    ) -> tuple[Resolution, States, float]:
        """Refine time and space until neither moves the result, or the work runs out."""
        refinement, steps = 2, _FIRST_STEPS
        current = run(Resolution(refinement, steps))
        while True:
            exhausted = 2 * steps > _MAX_STEPS or 2 * size * refinement * steps > _MAX_WORK
            slower = run(Resolution(refinement, 2 * steps))
            time_error = distance(current, slower)
            # Steps that never settle point to aliasing, which only a finer grid cures.
            suspect_grid = steps > 1000 and time_error > 1e-2
            if time_error > tolerance and not (exhausted or suspect_grid):
                current, steps = slower, 2 * steps
                continue
            finer = run(Resolution(2 * refinement, steps))
            error = max(time_error, distance(current, finer))
            if error <= tolerance or exhausted:
                break
            if np.isfinite(finer).all() or refinement < 8:
                current, refinement = finer, 2 * refinement
            else:
                current, steps = slower, 2 * steps
        if not error < 0.1:
            raise SolverError(
                f"the {self.name} solver does not converge for this state, η and horizon; "
                "use a smaller or smoother state, or a shorter horizon"
            )
        return Resolution(refinement, steps), slower, error
