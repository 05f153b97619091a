"""The implied η: the one whose true map is nearest to the model's."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import optimize

from ...core.arrays import Array, Eta, Matrix
from ...core.stepping import Chain
from ...errors import RequestError, SolverError
from ...problems.demos import trained_range
from ...problems.surrogate import Surrogate
from ...solvers.equation import Parameter
from ..audit.comparison import Comparison
from ..audit.spectral import relative_error
from .sweeps import open_parameter

# Advection's distance has a minimum at every turn of its top mode, so the scan must be fine.
_SCAN_POINTS_PER_RANGE = 12
_MAX_SCAN_POINTS = 120
_KEPT_VALUES = 2**22


def implied_eta(surrogate: Surrogate, comparison: Comparison) -> tuple[Eta, float]:
    """The implied η, and the map error that remains there."""
    problem, framing = surrogate.problem, surrogate.framing
    equation, eta, solver = problem.equation, problem.definition.eta, problem.given.solver
    probes, case, state = comparison.probes, comparison.truth.case, comparison.truth.state
    basis, indices, model_map = probes.basis, probes.mapped.indices, comparison.maps.model
    trained = trained_range(problem, surrogate.model.metadata)
    if eta is None or not trained or (solver and not solver.metadata.takes_eta):
        return np.nan, np.nan
    domain = problem.domain
    units = (domain.scale / problem.codomain.scale).tobytes()
    if domain.channels:
        units += domain.scale.tobytes()
    settings = equation, problem.cases.space, problem.dt, framing, basis, len(indices)
    known = {} if solver else _true_maps(settings, state.tobytes() + units)

    def true_map(value: Eta) -> Matrix:
        if (found := known.get(value)) is None:
            steps = problem.true_tangents(case, state, 0, framing.window, value)
            responses = Chain(steps).push(basis.columns(indices))
            found = probes.output_basis.coefficients(responses)[:, probes.output_mapped.indices].T
            if len(known) * found.size < _KEPT_VALUES:
                known[value] = found
        return found

    if isinstance(eta, tuple):
        check = equation.check if equation else lambda _: None
        best: Eta = _nearest_vector(check, true_map, model_map, eta)
    else:
        parameter = equation.parameter if equation else open_parameter(trained)
        best = _nearest_scalar(
            replace(parameter, trained=trained if trained[0] < trained[1] else parameter.trained),
            lambda value: float(np.sum((true_map(value) - model_map) ** 2)),
            eta,
        )
    if np.isnan(best).any():
        return best, np.nan
    return best, relative_error(model_map, true_map(best))


@lru_cache(maxsize=4)
def _true_maps(settings: tuple[Any, ...], state: bytes) -> dict[Eta, Matrix]:
    """The true maps by η, which every level and prompt of a study scans again."""
    return {}


def _nearest_scalar(parameter: Parameter, distance: Callable[[float], float], eta: float) -> float:
    """Scan the trained range and `eta`, go on downhill past either end, then polish."""

    def at(fraction: float) -> float:
        nearby = parameter.around(*parameter.trained, np.asarray(fraction))
        return float(parameter.at(fraction) if start < fraction < end else nearby)

    def tried(fraction: float) -> float:
        try:
            return distance(at(fraction))
        except SolverError:
            return np.inf

    own = parameter.fraction(eta)
    start, end = min(0, own), max(1, own)
    step = max(1 / _SCAN_POINTS_PER_RANGE, (end - start) / _MAX_SCAN_POINTS)
    scan = np.arange(np.floor(start / step) - 2, np.ceil(end / step) + 3) * step
    # Among equal operators (a shift by one period more), take the η nearest to the nominal one.
    best = min(scan, key=lambda fraction: tried(fraction) * (1 + 1e-6 * abs(fraction - own)))
    for direction in (step, -step):
        while tried(best + direction) < tried(best):
            best += direction
    found = optimize.minimize_scalar(
        tried, bounds=(best - step, best + step), method="bounded", options={"xatol": 1e-4}
    )
    return at(found.x)


def _nearest_vector(
    check: Callable[[Eta], None],
    true_map: Callable[[Eta], Matrix],
    model_map: Matrix,
    eta: tuple[float, ...],
) -> tuple[float, ...]:
    def residual(values: Array) -> Array:
        try:
            check(tuple(values.tolist()))
        except RequestError:
            return np.full(model_map.size, np.inf)  # makes the trust region shrink
        return np.asarray(true_map(tuple(values.tolist())) - model_map).ravel()

    try:
        found = optimize.least_squares(residual, eta, gtol=1e-14, max_nfev=30)
    except ValueError:  # the nearest point lies on the edge of what the equation accepts
        return tuple([np.nan] * len(eta))
    return tuple(found.x.tolist())
