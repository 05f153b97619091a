"""Whether a model that seems wrong is right for another horizon or length."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from ...core.arrays import Array, States, norms
from ...core.grid import Grid
from ...core.operator import Operator, Tangent
from ...core.scaling import StandardOperator
from ...core.stepping import Chain, steps_from
from ...errors import TangentscopeError
from ...models.prompts import Stream
from ...solvers.solver import ROUGH
from ..problem.setup import Setup
from ..problem.truth import solver_of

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


def find_mismatches(setup: Setup, model: Operator, state: Array, error: float) -> list[Mismatch]:
    """The best first. There are two where a longer step and a shorter domain are one thing."""
    card = setup.model.metadata
    # A checkpoint states its setup, and a model's frames would change with the truth.
    if card.source != "code" or card.framing.has_window or setup.inputs or not setup.is_stepper:
        return []
    directions = setup.spectrum.draw(Stream.DIRECTIONS.seeded(1), _DIRECTIONS)
    allowed = min(_FITS, _FAR_BETTER * error)
    search = _repeats if setup.own_truth else _rescalings
    found = []
    with suppress(TangentscopeError):  # the search may lead either side out of its range
        for time, length, learned, true in search(setup, model, state, allowed):
            pushed = (side.push(directions) for side in (learned, true))
            distance = float(np.linalg.norm(_misfit(directions, *pushed)))
            if distance < allowed:
                found.append(Mismatch(time, length, distance))
    return sorted(found, key=lambda mismatch: round(mismatch.tangent_error, 3))


Candidates = Iterator[tuple[float, float, Tangent, Tangent]]


def _misfit(inputs: States, model: States, true: States) -> Array:
    """Scaled like the tangent error, so that a model that does nothing fits no short step."""
    scale = min(np.linalg.norm(true), np.linalg.norm(true - inputs))
    return np.asarray((model - true).ravel() / max(float(scale), 1e-300))


def _repeats(setup: Setup, model: Operator, state: Array, allowed: float) -> Candidates:
    """A user's solver cannot be rescaled, but one of the two may take several of the other's."""
    anomalies = setup.domain.anomalies
    for repeated, single in ((setup.truth, model), (model, setup.truth)):
        start, target, states = anomalies(state[None]), anomalies(single(state[None])), state[None]
        misfits: list[Any] = []
        before = _misfit(start, start, target)
        with suppress(TangentscopeError), np.errstate(all="ignore"):
            while (
                len(misfits) < _MAX_REPEATS
                and np.isfinite(now := anomalies(states := repeated(states))).all()
            ):
                misfits.append(np.linalg.norm(misfit := _misfit(start, now, target)))
                # A run that has all but stopped cannot reach the target in the steps that are left.
                reach = 2 * np.linalg.norm(misfit - before) * (_MAX_REPEATS - len(misfits))
                if misfits[-1] > 2 * allowed + reach:
                    break
                before = misfit
        if misfits and (count := int(np.argmin(misfits)) + 1) > 1 and min(misfits) < 2 * allowed:
            sides = Chain(steps_from(repeated, state, count)), single.linearize(state)
            yield (1 / count, 1, *sides) if repeated is model else (count, 1, sides[1], sides[0])


def _rescalings(setup: Setup, model: Operator, state: Array, allowed: float) -> Candidates:
    request, grid, drawn = (
        setup.request,
        setup.request.grid,
        setup.spectrum.draw(Stream.DIRECTIONS.seeded(2), 1),
    )
    inputs = np.array([state, setup.domain.physical(drawn)[0]])
    outputs = model(inputs)
    if not (np.isfinite(outputs).all() and norms(outputs - inputs).all()):
        return

    def truth(logs: Array, accuracy: float | None = ROUGH) -> Operator:
        assert setup.equation and request.eta is not None
        time, length = np.exp(logs)
        other = Grid(grid.shape, tuple(length * np.array(grid.length)), grid.channels)
        return solver_of(
            setup.equation, other, request.eta, request.horizon * time, "cpu", accuracy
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
            rescaled = StandardOperator(truth(logs, None), setup.domain, setup.domain)
            yield time, length, model.linearize(state), rescaled.linearize(state)


def _scanned(misfit: Callable[[Array], Array], axis: Array) -> Array:
    """The best of a ladder of factors. Each way ends where the solver gives up."""
    tried = [(np.linalg.norm(misfit(0 * axis)), 0.0)]
    for way in (-_SCAN, _SCAN):
        # A longer step or a shorter domain costs ever more, so that way also ends if it stalls.
        is_dear, best, stalled = way[0] * (axis[0] - axis[1]) > 0, tried[0][0], 0
        for log in way:
            if (is_dear and stalled >= _PATIENCE) or (values := misfit(log * axis))[0] == _UNSOLVED:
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
