"""The two derivatives at one state, whole or along one direction, in the user's units."""

import re
from typing import Any

import numpy as np

from ...core.arrays import Matrix, State
from ...core.operator import Tangent, check_dense
from ...core.space import Space
from ...core.stepping import Pick, chained
from ...errors import RequestError
from ...problems.arrays import as_array
from ...problems.problem import Problem
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ..sections import Response, plain
from .comparison import TrueCall
from .stability import response


def jacobians(surrogate: Surrogate, focus: Focus) -> tuple[Matrix, Matrix]:
    """The model's Jacobian and the true one."""
    with surrogate.running():
        surrogate = surrogate.varying(focus.varied)
        check_dense(surrogate.problem.cases.space.size)
        problem = surrogate.problem.scoring_every_channel()
        model, true = (each.dense() for each in _tangents(surrogate.on(problem), focus))
    domain, codomain = problem.domain, problem.codomain
    if problem.is_stepper and not domain.to_standard.ndim:
        return model.copy(), true.copy()
    before = np.broadcast_to(domain.to_standard, domain.state_shape).ravel()
    after = np.broadcast_to(codomain.to_physical, codomain.state_shape).reshape(-1, 1)
    return after * model * before, after * true * before


def jvp(surrogate: Surrogate, focus: Focus, given: Any) -> Response:
    """Both responses to a change of what varies, or to a column of the map such as `column 3`."""
    with surrogate.running():
        surrogate = surrogate.varying(focus.varied)
        if isinstance(given, str):
            direction = _column(surrogate.problem, given)
        else:
            direction = check_direction(given, surrogate.problem.cases.space)
        problem = surrogate.problem.scoring_every_channel()
        model, true = _tangents(surrogate.on(problem), focus)
        domain = problem.domain
        found = response(model, true, domain.standard(direction), (domain, problem.codomain))
    return Response(**plain(found | {"direction": domain.filled(direction, np.nan)}))


def check_direction(direction: Any, space: Space) -> State:
    """The user's perturbation as a state of this space."""
    try:
        values = as_array(direction)
        if values.shape == space.given_shape and (space.is_complex or not np.iscomplexobj(values)):
            values = space.from_given(values)
        values = np.array(np.nan if np.iscomplexobj(values) else values, dtype=float)
    except ValueError:
        values = np.array(np.nan)
    if values.shape != space.state_shape or not np.all(np.abs(values) < 1e100):
        wanted, given = (" × ".join(map(str, shape)) for shape in (space.state_shape, values.shape))
        got = f", got {given}" if given not in ("", wanted) else ""
        raise RequestError(f"direction must be a list of {wanted} finite numbers{got}")
    return values


def _tangents(surrogate: Surrogate, focus: Focus) -> tuple[Tangent, Tangent]:
    """Both tangents at the shown state or else the first, in standard coordinates."""
    if not surrogate.problem.has_tangents:
        raise RequestError("data gives no true Jacobian; give a solver as `truth`")
    truth = TrueCall.at(surrogate, focus.shown or 0, dense=True)
    start = truth.history.to_model
    model = chained(start, surrogate.step([truth.case]).linearize(start.output))
    if surrogate.framing.predicts:
        model = chained(model, Pick(model.output, -1))
    return model, truth.last


def _column(problem: Problem, name: str) -> State:
    """One column of the map with the peak 1, which among channels is in units of their scales."""
    domain, basis = problem.domain, problem.weighting.basis
    indices = basis.up_to(problem.weighting.modes)
    number = re.fullmatch(r"column (\d{1,9})", name)
    if not (number and 1 <= int(number[1]) <= len(indices)):
        raise RequestError(
            f"direction must be an array, or from 'column 1' to 'column {len(indices)}'; got "
            f"{name!r:.40}"
        )
    column = domain.physical(basis.columns(indices[[int(number[1]) - 1]])[0])
    unit = domain.per_channel(domain.scale) if domain.channels else 1
    return column / (np.abs(column / unit).max() or 1)
