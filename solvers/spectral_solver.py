"""The solver of u_t = L u + M f(u), which refines time and space until they stop mattering."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ..core.arrays import Array, Spectrum, State, States, relative_distance
from ..core.differences import Differences
from ..core.grid import Grid
from ..core.operator import Derivation, Tangent
from ..errors import SolverError
from . import fourier
from .checked import SOLVER_LADDER
from .integrators import Integrator, integrator
from .slopes import Pointwise, numerical_slopes
from .solver import ROUGH, Solution, Solver

# Axes: the state, then that state followed by its directions, then x.
Rows: TypeAlias = Array

# Errors are estimated from a few random directions, so aim below what is promised.
_MARGIN = 0.3
_PROBES = 3
_FIRST_STEPS = 12
_MAX_STEPS = 8192
_MAX_ROUGH_STEPS = 200
# Rows × points × steps of one run, about half a minute. Past it, the error is reported.
_MAX_WORK = 5e8
# No run of the most steps allowed could follow a term that acts this often in one horizon.
_MAX_STIFFNESS = 1e5
# Tangents go through in batches that stay in the processor's cache.
_BATCH_POINTS = 12_000
# The steps of a run at which its resolution is found anew. Its directions start rough, and soon
# need less.
_FIRST_CHECKS = (0, 3)
_STEPS_BETWEEN_CHECKS = 40


@dataclass(frozen=True)
class Parts:
    """L, M, f and f′ of an equation, at one value of its parameter."""

    name: str
    linear: Callable[[Array], Spectrum]
    outer: Callable[[Array], Spectrum]
    nonlinear: Pointwise
    slope: Pointwise | None


@dataclass(frozen=True)
class Resolution:
    """How many points the solver uses for each of the grid's, and how many steps in time."""

    refinement: int
    steps: int
    # Steps that start short, for rough states whose high modes die in an initial layer.
    graded: bool = True


class SpectralSolver(Solver):
    def __init__(self, grid: Grid, parts: Parts, horizon: float, accuracy: float) -> None:
        super().__init__(grid)
        self._parts = parts
        self._horizon = horizon
        self._accuracy = accuracy
        self._slope = parts.slope or numerical_slopes(parts.nonlinear)[0]
        self._integrator: tuple[object, Integrator] | None = None
        # Of the run that `push_forward` is making: its steps so far, its resolution, and whether
        # the last check missed the accuracy.
        self._steps_taken = 0
        self._run_at = Resolution(1, _FIRST_STEPS)
        self._missed = False

    def solve(self, states: States) -> Solution:
        _, rows, error = self._converge(states[:, None], states.size)
        return Solution(rows[:, 0], error)

    def linearize(self, state: State) -> Tangent:
        probes = np.random.default_rng(0).standard_normal((_PROBES, len(state)))
        rows = np.vstack([state, probes])[None]
        slope_error = self._choose_slope(state)
        resolution, probed, error = self._converge(rows, len(state) * min(len(state), 1024))
        derivation = Derivation(solver_error=max(error, slope_error))
        return _IntegratedTangent(self, state, probed[0, 0], resolution, self._slope, derivation)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        """One step of a run and its directions, whose resolution is checked only now and then."""
        rows = np.concatenate([states[:, None], directions], axis=1)
        at = self._run_at
        stepped = self.run(rows, at)
        needs_search = self._steps_taken in _FIRST_CHECKS
        self._steps_taken += 1
        if self._steps_taken % _STEPS_BETWEEN_CHECKS == 0 and not needs_search:
            better = self.run(rows, Resolution(2 * at.refinement, 2 * at.steps, at.graded))
            error = _distance(stepped, better, rows) / self._accuracy
            # The scheme is of order 4. Two misses in a row point to the grid, and not the steps.
            change = float(np.clip(np.nan_to_num(error / _MARGIN) ** 0.25, 0.8, 2))
            self._run_at = replace(at, steps=max(4, math.ceil(change * at.steps)))
            needs_search = error > (1 if self._missed else 30)
            self._missed = error > 1
            stepped = better
        if needs_search or not np.isfinite(stepped).all():
            self._choose_slope(states[0])
            enough, stepped, _ = self._converge(rows, rows.size)
            is_first = self._steps_taken == 1
            self._run_at = enough if is_first else self._cheapest(rows, stepped, enough)
        return stepped[:, 0], stepped[:, 1:]

    def _cheapest(self, rows: Rows, result: Rows, enough: Resolution) -> Resolution:
        """The coarsest resolution that still gives `result`. Later steps often need far less."""

        def suffices(trial: Resolution) -> bool:
            return _distance(self.run(rows, trial), result, rows) < self._accuracy * _MARGIN

        if suffices(trial := replace(enough, refinement=1)):
            enough = trial
        if suffices(trial := replace(enough, graded=False)):
            enough = trial
        while enough.steps > 4 and suffices(trial := replace(enough, steps=enough.steps * 4 // 5)):
            enough = trial
        return enough

    def run(self, rows: Rows, resolution: Resolution, slope: Pointwise | None = None) -> Rows:
        size = self.grid.size * resolution.refinement
        parts = self._parts
        slope = slope or self._slope
        to_values, to_spectrum = fourier.transforms(size)

        def nonlinear(spectrum: Spectrum) -> Spectrum:
            u = to_values(spectrum)
            if u.shape[1] == 1:
                return to_spectrum(parts.nonlinear(u[:, 0])[:, None])
            state = u[:, :1]
            values = u * slope(state)
            values[:, :1] = parts.nonlinear(state)
            return to_spectrum(values)

        if not self._integrator or self._integrator[0] != (resolution, rows.shape):
            q = self._wavenumbers(size)
            linear, outer = parts.linear(q), parts.outer(q)
            if not resolution.graded and rows.size <= _BATCH_POINTS:
                # Broadcasting takes longer than the arithmetic of so small an array.
                linear = np.tile(linear + 0 * q, (*rows.shape[:-1], 1))
            made = integrator(linear, outer, self._horizon, resolution.steps, resolution.graded)
            self._integrator = (resolution, rows.shape), made
        with np.errstate(all="ignore"):  # a run that blows up is retried with more steps
            end = self._integrator[1](fourier.spectrum_on(rows, size), nonlinear)
            return to_values(end)[..., :: resolution.refinement]

    def _wavenumbers(self, size: int) -> Array:
        return fourier.wavenumbers(size) / self.grid.length[0]

    def _choose_slope(self, state: State) -> float:
        """Take the numerical f′ whose tangent fits the solution best, and return its misfit."""
        if self._parts.slope or self._accuracy >= ROUGH:
            return 0.0
        resolution, rows, _ = self._converge(state[None, None], state.size)
        differences = Differences.at(
            lambda states: self.run(states[:, None], resolution)[:, 0], state, ladder=SOLVER_LADDER
        )
        errors = {}
        for slope in numerical_slopes(self._parts.nonlinear):
            trial = _IntegratedTangent(self, state, rows[0, 0], resolution, slope, Derivation())
            errors[slope] = differences.disagreement(trial)
            if errors[slope] < self._accuracy * _MARGIN:
                break
        self._slope = min(errors, key=errors.__getitem__)
        return errors[self._slope]

    def _converge(self, rows: Rows, work: int) -> tuple[Resolution, Rows, float]:
        """Refine time and space until neither moves the result, or the work runs out."""
        self._check_stiffness(rows[:, 0])
        tolerance = self._accuracy * _MARGIN
        distance = partial(_distance, start=rows)
        most = _MAX_ROUGH_STEPS if self._accuracy >= ROUGH else _MAX_STEPS
        at = Resolution(2, _FIRST_STEPS)
        current = self.run(rows, at)
        while True:
            slow = replace(at, steps=2 * at.steps)
            fine = replace(at, refinement=2 * at.refinement)
            exhausted = slow.steps > most or work * at.refinement * slow.steps > _MAX_WORK
            exhausted |= self._accuracy >= ROUGH and at.refinement > 4
            slower = self.run(rows, slow)
            time_error = distance(current, slower)
            # Steps that never settle point to aliasing, which only a finer grid cures.
            suspect_grid = at.steps > 1000 and time_error > 1e-2
            if time_error > tolerance and not (exhausted or suspect_grid):
                current, at = slower, slow
                continue
            finer = self.run(rows, fine)
            error = max(time_error, distance(current, finer))
            if error <= tolerance or exhausted:
                break
            refine = np.isfinite(finer).all() or at.refinement < 8
            current, at = (finer, fine) if refine else (slower, slow)
        if not error < 0.1:
            raise SolverError(
                f"the {self._parts.name} solver does not converge for this state, η, length and "
                "horizon; use a smaller or smoother state, or a shorter horizon"
            )
        return at, slower, error

    def _check_stiffness(self, states: States) -> None:
        parts = self._parts
        q = self._wavenumbers(self.grid.size)
        with np.errstate(all="ignore"):
            slope = np.abs((parts.slope or numerical_slopes(parts.nonlinear)[-1])(states)).max()
            rates = np.abs(parts.outer(q)) * slope + np.minimum(np.real(parts.linear(q)), 0)
        stiffness = rates.max() * self._horizon
        if stiffness > _MAX_STIFFNESS:
            raise SolverError(
                f"the nonlinear term of {parts.name} acts {stiffness:.2g} times in one step (its "
                f"fastest undamped rate times the horizon), and the limit is {_MAX_STIFFNESS:g}; "
                "check the units of the state, horizon and length"
            )


def _distance(a: Rows, b: Rows, start: Rows) -> float:
    of_states = relative_distance(a[:, 0], b[:, 0], 1e-9 * float(np.abs(start[:, 0]).max()))
    return max(of_states, relative_distance(a[:, 1:], b[:, 1:]))


class _IntegratedTangent(Tangent):
    """A tangent that integrates directions beside the state, as finely as white noise needed."""

    def __init__(
        self,
        solver: SpectralSolver,
        state: State,
        output: State,
        resolution: Resolution,
        slope: Pointwise,
        derivation: Derivation,
    ) -> None:
        super().__init__(output, derivation)
        self._solver = solver
        self._state = state
        self._resolution = resolution
        self._slope = slope

    def apply(self, directions: States) -> States:
        points = directions.size * self._resolution.refinement
        batches = max(1, min(math.ceil(points / _BATCH_POINTS), len(directions) // 8))
        runs = [
            self._solver.run(np.vstack([self._state, part])[None], self._resolution, self._slope)
            for part in np.array_split(directions, batches)
        ]
        return np.vstack([rows[0, 1:] for rows in runs])
