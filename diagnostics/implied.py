"""The implied η: the one whose true map is nearest to the model's."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import optimize

from ..errors import RequestError, SolverError
from ..solvers.arrays import Array, Eta, Matrix, State
from ..solvers.equation import Equation, Parameter
from .spectral import project, relative_error

# Advection's distance has a minimum at every turn of its top mode, so the scan must be fine.
_SCAN_POINTS_PER_RANGE = 12
_MAX_SCAN_POINTS = 120


def implied_eta(
    equation: Equation[Any], state: State, horizon: float, model_map: Matrix, eta: Eta
) -> tuple[Eta, float]:
    """That η, and the map error that remains there. `eta` is the nominal value."""

    def true_map(value: Eta) -> Matrix:
        return _true_map(equation, state.tobytes(), value, horizon, len(model_map) // 2)

    if isinstance(eta, tuple):
        best: Eta = _nearest_vector(equation, true_map, model_map, eta)
    else:
        best = _nearest_scalar(
            equation.parameter, lambda value: float(np.sum((true_map(value) - model_map) ** 2)), eta
        )
    if np.isnan(best).any():
        return best, np.nan
    return best, relative_error(model_map, true_map(best))


@lru_cache(maxsize=256)
def _true_map(
    equation: Equation[Any], state: bytes, eta: Eta, horizon: float, modes: int
) -> Matrix:
    return project(equation.linearize(np.frombuffer(state), eta, horizon).jacobian, modes)


def _nearest_scalar(parameter: Parameter, distance: Callable[[float], float], eta: float) -> float:
    """Scan the trained range and `eta`, go on downhill past either end, then polish."""

    def at(fraction: float) -> float:
        return float(np.clip(parameter.at(fraction), *parameter.accepted))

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
    equation: Equation[Any],
    true_map: Callable[[Eta], Matrix],
    model_map: Matrix,
    eta: tuple[float, ...],
) -> tuple[float, ...]:
    def residual(values: Array) -> Array:
        try:
            equation.check(tuple(values.tolist()))
        except RequestError:
            return np.full(model_map.size, np.inf)  # makes the trust region shrink
        return np.asarray(true_map(tuple(values.tolist())) - model_map).ravel()

    try:
        found = optimize.least_squares(residual, eta, gtol=1e-14, max_nfev=30)
    except ValueError:  # the nearest point lies on the edge of what the equation accepts
        return tuple([np.nan] * len(eta))
    return tuple(found.x.tolist())
