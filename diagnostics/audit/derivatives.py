"""The two derivatives at one state, whole or along one direction, in the user's units."""

import re
from typing import Any

import numpy as np

from ...core.arrays import Matrix, State
from ...core.operator import Tangent, check_dense
from ...core.stepping import Pick, chained
from ...errors import RequestError
from ..problem.prompting import prompt_of
from ..problem.request import check_direction
from ..problem.setup import Setup
from ..sections import Response, plain
from .comparison import TrueSide
from .stability import response


def _tangents(setup: Setup) -> tuple[Tangent, Tangent]:
    """For the first prompt, at the shown state or else the first, in standard coordinates."""
    if not setup.request.has_solver:
        raise RequestError("data gives no true Jacobian; give a solver as `truth`")
    truth = TrueSide.at(setup, setup.request.shown or 0, dense=True)
    start, operator = truth.history.to_model, setup.operator(prompt_of(setup))
    model = chained(start, setup.model_step(operator, [truth.case]).linearize(start.output))
    return chained(model, Pick(model.output, -1)) if setup.framing.predicts else model, truth.last


def jacobians(setup: Setup) -> tuple[Matrix, Matrix]:
    with setup.running():
        check_dense((setup := setup.as_asked()).grid.size)
        setup = setup.scoring_every_channel()
        domain, codomain = setup.domain, setup.codomain
        model, true = (side.dense() for side in _tangents(setup))
    if setup.is_stepper and not domain.to_standard.ndim:
        return model.copy(), true.copy()
    before = np.broadcast_to(domain.to_standard, domain.state_shape).ravel()
    after = np.broadcast_to(codomain.to_physical, codomain.state_shape).reshape(-1, 1)
    return after * model * before, after * true * before


def jvp(setup: Setup, given: Any) -> Response:
    """`given` is a change of what varies, or names one of the map's columns as in `column 3`."""
    with setup.running():
        setup = setup.as_asked()
        is_named = isinstance(given, str)
        direction = _column(setup, given) if is_named else check_direction(given, setup.grid)
        setup = setup.scoring_every_channel()
        spaces = setup.domain, setup.codomain
        found = response(*_tangents(setup), setup.domain.standard(direction), spaces)
    return Response(**plain(found | {"direction": setup.domain.filled(direction, np.nan)}))


def _column(setup: Setup, name: str) -> State:
    """With the peak 1, which among channels is in units of their scales."""
    domain, basis = setup.domain, setup.weighting.basis
    indices, number = basis.up_to(setup.weighting.modes), re.fullmatch(r"column (\d{1,9})", name)
    if not (number and 1 <= int(number[1]) <= len(indices)):
        raise RequestError(
            f"direction must be an array, or from 'column 1' to 'column {len(indices)}'; got "
            f"{name!r:.40}"
        )
    column = domain.physical(basis.columns(indices[[int(number[1]) - 1]])[0])
    unit = domain.per_channel(domain.scale) if domain.channels else 1
    return column / (np.abs(column / unit).max() or 1)
