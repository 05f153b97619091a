"""Whether a model that seems wrong is right for another horizon or length."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from ...core.arrays import Array, States, norms
from ...core.grid import Grid
from ...core.operator import Operator, Tangent
from ...core.scaling import StandardOperator
from ...core.stepping import Chain, steps_from
from ...core.tensors import to_numpy
from ...errors import TangentscopeError
from ...models.prompts import Stream
from ...problems.equation_operator import solver_of
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ...problems.trajectory import Trajectory
from ...solvers.solver import ROUGH

# Another setup is named if its error is under this, and under this share of the audit's.
_FITS, _FAR_BETTER = 0.15, 0.2
# A factor nearer to 1 than this is as likely the model's own error.
_LEAST_FACTOR = 1.15
_SCAN = np.log(1.25) * np.arange(1, 22)
_MAX_REPEATS = 16
_DIRECTIONS = 4
_UNSOLVED, _HOPELESS, _PATIENCE = 1e3, 0.8, 6


@dataclass(frozen=True)
class Mismatch:
    """The factors on the audit's horizon and length at which the truth agrees with the model."""

    time_factor: float
    length_factor: float
    tangent_error: float


def find_mismatches(surrogate: Surrogate, case: int, error: float) -> list[Mismatch]:
    """The setups that fit, best first. A longer step and a shorter domain may be one thing."""
    problem, model = surrogate.problem, surrogate.model.metadata
    # A checkpoint states its setup, and a model's frames would change with the truth.
    if model.source != "code" or model.framing.has_window or model.hidden:
        return []
    if problem.cases.inputs or not problem.is_stepper:
        return []
    directions = problem.spectrum.draw(Stream.DIRECTIONS.seeded(1), _DIRECTIONS)
    allowed = min(_FITS, _FAR_BETTER * error)
    search = _repeats if problem.definition.truth else _rescalings
    found = []
    with suppress(TangentscopeError):  # the search may lead either one out of its range
        for time, length, learned, true in search(problem, surrogate.operator, case, allowed):
            misfit = _misfit(directions, learned.push(directions), true.push(directions))
            distance = float(np.linalg.norm(misfit))
            if distance < allowed:
                found.append(Mismatch(time, length, distance))
    return sorted(found, key=lambda mismatch: round(mismatch.tangent_error, 3))


# The factors on the horizon and the length, and the model's and the true tangent with them.
Candidates = Iterator[tuple[float, float, Tangent, Tangent]]


def _misfit(inputs: States, model: States, true: States) -> Array:
    """The difference, scaled like the tangent error so that doing nothing fits no short step."""
    scale = min(np.linalg.norm(true), np.linalg.norm(true - inputs))
    return np.asarray((model - true).ravel() / max(float(scale), 1e-300))


def _repeats(problem: Problem, model: Operator, case: int, allowed: float) -> Candidates:
    """The setups of a user's solver, which cannot be rescaled: one takes several of the other."""
    state = problem.cases[case]
    solver_run = Trajectory(
        problem.domain, partial(problem.solver, [case]), state[None], on_device=True
    )
    if count := _steps_to_reach(solver_run, model, allowed):
        yield count, 1, model.linearize(state), Chain(problem.true_tangents(case, state, 0, count))
    model_run, solver = (
        Trajectory(problem.domain, lambda _: model, state[None], on_device=True),
        problem.solver([case]),
    )
    if count := _steps_to_reach(model_run, solver, allowed):
        yield 1 / count, 1, Chain(steps_from(model, state, count)), solver.linearize(state)


def _steps_to_reach(run: Trajectory, single: Operator, allowed: float) -> int | None:
    """How many steps of the run make one of `single`, if two or more do."""
    anomalies = run.space.anomalies
    start, target = anomalies(run.states), anomalies(single(run.states))
    before = _misfit(start, start, target)
    distances: list[float] = []
    with suppress(TangentscopeError), np.errstate(all="ignore"):
        for states in run.until(_MAX_REPEATS):
            misfit = _misfit(start, anomalies(to_numpy(states)), target)
            distances.append(float(np.linalg.norm(misfit)))
            # A run that has all but stopped cannot reach the target in the steps that are left.
            reach = 2 * np.linalg.norm(misfit - before) * (_MAX_REPEATS - run.steps)
            if distances[-1] > 2 * allowed + reach:
                break
            before = misfit
    if not distances or min(distances) >= 2 * allowed or np.argmin(distances) == 0:
        return None
    return int(np.argmin(distances)) + 1


def _rescalings(problem: Problem, model: Operator, case: int, allowed: float) -> Candidates:
    """The setups of one of our equations, which is solved for other horizons and lengths."""
    definition, grid, state = problem.definition, problem.definition.grid, problem.cases[case]
    drawn = problem.spectrum.draw(Stream.DIRECTIONS.seeded(2), 1)
    inputs = np.array([state, problem.domain.physical(drawn)[0]])
    outputs = model(inputs)
    if not (np.isfinite(outputs).all() and norms(outputs - inputs).all()):
        return

    def truth(logs: Array, accuracy: float | None = ROUGH) -> Operator:
        assert problem.equation and definition.eta is not None
        time, length = np.exp(logs)
        other = Grid(grid.shape, tuple(length * np.array(grid.length)), grid.channels)
        return solver_of(
            problem.equation, other, definition.eta, definition.horizon * time, "cpu", accuracy
        )

    def misfit(logs: Array) -> Array:
        with suppress(TangentscopeError):
            if np.abs(logs).max() <= 2 * _SCAN[-1]:
                return _misfit(inputs, outputs, truth(logs)(inputs))
        return np.full(inputs.size, _UNSOLVED)

    axes = [np.array([[1.0, 0.0]]), np.array([[0.0, 1.0]])]
    alone = [_polished(misfit, _scanned(misfit, axis[0]), axis) for axis in axes]
    fits = [fit for fit in alone if fit[0] < allowed]
    least = min(distance for distance, _ in alone)
    if least > 10 * ROUGH:
        both = min((_polished(misfit, logs, np.eye(2)) for _, logs in alone), key=lambda f: f[0])
        fits = [both] if both[0] < min(allowed, least / 3) else fits
    for distance, logs in fits:
        if np.abs(logs).max() > np.log(_LEAST_FACTOR) and distance < 2 * least + ROUGH:
            time, length = np.exp(logs).tolist()
            rescaled = StandardOperator(truth(logs, None), problem.domain, problem.domain)
            yield time, length, model.linearize(state), rescaled.linearize(state)


def _scanned(misfit: Callable[[Array], Array], axis: Array) -> Array:
    """The best of a ladder of factors. Each way ends where the solver gives up."""
    tried = [(np.linalg.norm(misfit(0 * axis)), 0.0)]
    for way in (-_SCAN, _SCAN):
        # A longer step or a shorter domain costs ever more, so that way also ends if it stalls.
        is_costly, best, stalled = way[0] * (axis[0] - axis[1]) > 0, tried[0][0], 0
        for log in way:
            if (is_costly and stalled >= _PATIENCE) or (values := misfit(log * axis))[
                0
            ] == _UNSOLVED:
                break
            tried.append((distance := np.linalg.norm(values), log))
            best, stalled = (distance, 0) if distance < 0.98 * best else (best, stalled + 1)
    return np.asarray(min(tried)[1] * axis)


def _polished(misfit: Callable[[Array], Array], start: Array, axes: Array) -> tuple[float, Array]:
    if (distance := float(np.linalg.norm(misfit(start)))) > _HOPELESS:
        return distance, start
    # The unknowns start at 1, since SciPy's steps are relative to them.
    found = optimize.least_squares(
        lambda x: misfit(start + (x - 1) @ axes),
        np.ones(len(axes)),
        diff_step=3e-3,
        ftol=1e-3,
        xtol=1e-5,
        max_nfev=15,
    )
    return float(np.linalg.norm(found.fun)), start + (found.x - 1) @ axes
