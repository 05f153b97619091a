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
from ...solvers.equation import Parameter
from ..audit.comparison import Comparison
from ..audit.spectral import relative_error
from ..problem.prompting import trained_range
from ..problem.setup import Setup
from .sweeps import open_parameter

# Advection's distance has a minimum at every turn of its top mode, so the scan must be fine.
_SCAN_POINTS_PER_RANGE = 12
_MAX_SCAN_POINTS = 120
_KEPT_VALUES = 2**22


def implied_eta(setup: Setup, comparison: Comparison) -> tuple[Eta, float]:
    """That η, and the map error that remains there."""
    equation, eta, model_map = setup.equation, setup.request.eta, comparison.maps.model
    probes, case, state = comparison.probes, comparison.truth.case, comparison.truth.state
    basis, indices, trained = probes.basis, probes.mapped.indices, trained_range(setup)
    if eta is None or not trained or (setup.own_truth and not setup.own_truth.metadata.takes_eta):
        return np.nan, np.nan
    problem = equation, setup.grid, setup.request.horizon, setup.framing, basis, len(indices)
    units = (
        setup.domain.scale / setup.codomain.scale
    ).tobytes() + setup.domain.scale.tobytes() * bool(setup.domain.channels)
    known = {} if setup.own_truth else _true_maps(problem, state.tobytes() + units)

    def true_map(value: Eta) -> Matrix:
        if (found := known.get(value)) is None:
            steps = setup.true_steps(case, state, 0, setup.framing.window, setup.truth_at(value))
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
def _true_maps(problem: tuple[Any, ...], state: bytes) -> dict[Eta, Matrix]:
    """Every level and prompt of a study scans the same values of η."""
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
