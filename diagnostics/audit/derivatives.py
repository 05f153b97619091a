"""The two derivatives at one state, whole or along one direction, in the user's units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Matrix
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
    check_dense(setup.grid.size)
    with setup.running():
        setup = setup.scoring_every_channel()
        domain, codomain = setup.domain, setup.codomain
        model, true = (side.dense() for side in _tangents(setup))
    if setup.is_stepper and not domain.to_standard.ndim:
        return model.copy(), true.copy()
    before = np.broadcast_to(domain.to_standard, domain.state_shape).ravel()
    after = np.broadcast_to(codomain.to_physical, codomain.state_shape).reshape(-1, 1)
    return after * model * before, after * true * before


def jvp(setup: Setup, given: Any) -> Response:
    """`given` changes the state or a map's main input, or is {name: change} for a named input."""
    if isinstance(given, Mapping) and given.keys() != {"real", "imag"}:
        if len(given) != 1 or (name := next(iter(given))) not in setup.inputs.differentiated:
            names = ", ".join(setup.inputs.differentiated) or "there are none"
            raise RequestError(
                f"a named direction changes one of the inputs that can vary: {names}"
            )
        setup, given = setup.varying(name), given[name]
    direction = check_direction(given, setup.grid)
    with setup.running():
        setup = setup.scoring_every_channel()
        spaces = setup.domain, setup.codomain
        found = response(*_tangents(setup), setup.domain.standard(direction), spaces)
    return Response(**plain(found | {"direction": direction}))
