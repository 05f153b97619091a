"""The Navier–Stokes solver: it finds the modes and steps that a state and its tangents need."""

import copy
import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import torch

from ..core.arrays import Array, State, States, norms, relative_distance
from ..core.basis import Basis
from ..core.device import audit_mode, choose_device
from ..core.grid import Grid
from ..core.operator import Derivation, Tangent
from ..errors import RequestError, SolverError
from .galerkin import Galerkin, Linearised, Resolution
from .solver import ROUGH, Solution, Solver

_MAX_POINTS = 256
_MAX_CELLS_CROSSED = 500
# Modes along the longer axis, cubed, times steps: about half a minute for one state.
_MAX_WORK = 2e9
_MAX_ROUGH_WORK = 3e6
_MARGIN = 0.7
_PROBES = 2
_STEPS_BETWEEN_CHECKS = 10


class VorticitySolver(Solver):
    def __init__(self, grid: Grid, viscosity: float, horizon: float, accuracy: float) -> None:
        if max(grid.shape) > _MAX_POINTS:
            raise RequestError(
                f"the navier_stokes solver takes up to {_MAX_POINTS} points along an axis, got "
                f"{grid.shape}; use fewer, or your own `truth`"
            )
        super().__init__(grid)
        self._viscosity = viscosity
        self._horizon = horizon
        self._accuracy = accuracy
        self._dtype = "float32" if accuracy >= 1e-4 else "float64"
        self._device = torch.device("cpu")
        # Of the run that `push_forward` is making.
        self._steps_taken = 0
        self._run_at = Resolution(1, 1)
        self.scheme = lru_cache(maxsize=8)(self._scheme)

    def on(self, device: str) -> Solver:
        self._device = choose_device(device)
        return self

    def solve(self, states: States) -> Solution:
        _, solved, error = self.converge(states, lambda scheme: scheme.solve(states)[None])
        return Solution(solved[0], error)

    def linearize(self, state: State) -> Tangent:
        return _FlowTangent(self, state, self._dtype)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        """One step of a flow and its directions, whose resolution is checked only now and then."""

        def run(scheme: Galerkin) -> States:
            runs = map(scheme.about, states)
            pairs = zip(runs, directions, strict=True)
            return np.array([[run.output, *run(own)] for run, own in pairs]).swapaxes(0, 1)

        if self._steps_taken % _STEPS_BETWEEN_CHECKS == 0 or self._steps_taken in (1, 3):
            self._run_at, stepped, _ = self.converge(states, run)
        else:
            with audit_mode(), torch.no_grad():
                stepped = run(self.scheme(self._run_at))
        self._steps_taken += 1
        return stepped[0], stepped[1:].swapaxes(0, 1)

    def converge(
        self, states: States, run: Callable[[Galerkin], States]
    ) -> tuple[Resolution, States, float]:
        """Refine until each of the results that `run` stacks has settled."""

        def result(resolution: Resolution) -> States:
            with audit_mode(), torch.no_grad():
                return run(self.scheme(resolution))

        def distance(a: States, b: States) -> float:
            floor = 1e-3 * float(np.linalg.norm(states))  # of what a decayed flow keeps
            return max(map(relative_distance, a, b, [floor] + [0] * (len(a) - 1)))

        tolerance = _MARGIN * self._accuracy
        most = _MAX_ROUGH_WORK if self._accuracy >= ROUGH else _MAX_WORK
        at = self._first_guess(states)
        current = result(at)
        while True:
            exhausted = at.modes**3 * at.steps > most
            slower = result(at._replace(steps=2 * at.steps))
            time_error = distance(current, slower)
            if time_error > 0.8 * tolerance and not exhausted:
                growth = min(2, (time_error / (0.6 * tolerance)) ** 0.25)  # the scheme's order
                at = at._replace(steps=math.ceil(growth * at.steps))
                current = slower if growth == 2 else result(at)
                continue
            fine = at._replace(modes=math.ceil(1.2 * at.modes))
            finer = result(fine)
            error = math.hypot(time_error, distance(current, finer))
            if error <= tolerance or exhausted:
                break
            at, current = fine, finer
        if not error < 0.1:
            raise SolverError(
                "the navier_stokes solver does not converge for this state; use a higher "
                "viscosity, a smoother state or a shorter horizon"
            )
        return at, slower, error

    def _first_guess(self, states: States) -> Resolution:
        modes = math.ceil(0.85 * max(self.grid.shape))
        with audit_mode(), torch.no_grad():
            speed = self.scheme(Resolution(modes, 1)).top_speed(states)
        cells = speed * self._horizon * max(np.divide(self.grid.shape, self.grid.length))
        if not cells <= _MAX_CELLS_CROSSED:
            raise SolverError(
                f"the flow crosses {cells:.3g} cells in one step, and the solver's limit is "
                f"{_MAX_CELLS_CROSSED}; check the units of the state, horizon and length"
            )
        return Resolution(modes, 2 + math.ceil(2 * cells))

    def _scheme(self, resolution: Resolution) -> Galerkin:
        like = torch.empty(0, dtype=getattr(torch, self._dtype), device=self._device)
        return Galerkin(self.grid, self._viscosity, self._horizon, resolution, like)


class _FlowTangent(Tangent):
    """A tangent with one resolution for smooth directions, and a far finer one for rough ones."""

    def __init__(self, solver: VorticitySolver, state: State, dtype: str) -> None:
        self._solver = solver
        self._state = state
        self._basis = Basis.on(solver.grid)
        self._smooth = self._basis.shells <= min(solver.grid.shape) // 4
        self._settled = lru_cache(self._settle)
        self._all_as_smooth = False
        _, output, error = self._settled(True)
        super().__init__(output, Derivation(dtype=dtype, solver_error=error))

    def apply(self, directions: States) -> States:
        rough_part = self._basis.coefficients(directions)[:, ~self._smooth]
        smooth = self._all_as_smooth or (norms(rough_part) <= 1e-3 * norms(directions)).all()
        push = self._settled(bool(smooth))[0]
        with audit_mode(), torch.no_grad():
            return np.asarray(push(directions))

    def apply_transpose(self, directions: States) -> States:
        with audit_mode():
            return np.asarray(self._settled(self._all_as_smooth)[0].transposed(directions))

    @cached_property
    def for_growth(self) -> Tangent:
        """A cheaper tangent. Viscosity damps rough directions, so they barely move the radius."""
        cheaper = copy.copy(self)
        cheaper._all_as_smooth = True
        return cheaper

    def _settle(self, smooth: bool) -> tuple[Linearised, State, float]:
        white = np.random.default_rng(0).standard_normal((_PROBES, len(self._basis)))
        probes = self._basis.states(white * self._smooth if smooth else white)

        def run(scheme: Galerkin) -> States:
            linear = scheme.about(self._state)
            return np.concatenate([linear.output[None], linear(probes)])

        resolution, results, error = self._solver.converge(self._state[None], run)
        with audit_mode(), torch.no_grad():
            return self._solver.scheme(resolution).about(self._state), results[0], error
