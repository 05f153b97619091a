"""A model's mean errors on random queries, under the protocol of the published results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..models.subject import Subject
from ..solvers.arrays import Eta
from ..solvers.equation import Equation
from ..solvers.registry import get_equation
from .request import ResolvedRequest
from .spectral import project, relative_error
from .table import Row, Table

# Map errors from github.com/gaozhiweiPHD/ICON-Spectral-Audit (CC BY 4.0), by η, and their
# mean. They come from one query for each η and the authors' own solver.
PUBLISHED = {
    "advection": ((0.069, 0.037, 0.036, 0.044, 0.116), 0.0604),
    "burgers": ((0.170, 0.047, 0.027, 0.045, 0.032), 0.0641),
    "allen_cahn": ((0.019, 0.015, 0.011, 0.012, 0.017), 0.0148),
}
PUBLISHED_CAVEAT = (
    "The published errors use one query for each η and the authors' own solver, so this "
    "compares protocols and not identical samples."
)


def evaluated_etas(equation: Equation[Any]) -> list[Eta]:
    parameter = equation.parameter
    if parameter.is_vector:
        shape = (5, np.size(parameter.default))
        drawn = np.random.default_rng(0).uniform(*parameter.trained, shape).round(2)
        return [tuple(z) for z in drawn.tolist()]
    return list(parameter.evaluated or np.linspace(*parameter.trained, 5).round(12).tolist())


def evaluate(
    request: ResolvedRequest,
    subject: Subject,
    *,
    prompts: int,
    queries: int,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Table:
    """Every prompt meets every query at each η; no two values of η share either."""
    equation, card = get_equation(request.equation), subject.card
    maker, options = request.prompt_maker(card), card.options.model_validate(request.model_extra)
    etas = evaluated_etas(equation)
    published = PUBLISHED.get(equation.name, ((None,) * len(etas),))[0]
    rows: list[Row] = []
    for index, eta in enumerate(etas):
        first_seed = request.seed + index * prompts
        states = maker.queries(first_seed, queries)
        truths = [equation.linearize(state, eta, request.horizon) for state in states]
        errors = []
        for offset in range(prompts):
            prompt = maker.prompt(eta, request.demos, first_seed + offset)
            linearize = subject.prompted(prompt, options, eta)
            for tangent, truth in zip(map(linearize, states), truths, strict=True):
                maps = (project(side.jacobian, request.modes) for side in (tangent, truth))
                errors.append(
                    (relative_error(*maps), relative_error(tangent.prediction, truth.state))
                )
            on_progress(index * prompts + offset + 1, len(etas) * prompts)
        map_error, prediction_error = np.mean(errors, axis=0)
        rows.append(
            {
                "eta": ",".join(map(str, eta)) if isinstance(eta, tuple) else eta,
                "map_error": map_error,
                "prediction_error": prediction_error,
                "published_map_error": published[index],
            }
        )
    table: Table = Table.of(rows)
    return table
