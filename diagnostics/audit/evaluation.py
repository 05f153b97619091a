"""A model's mean errors on random queries, over the range of η that it was made for."""

from typing import Any

import numpy as np

from ...core.arrays import Eta
from ...problems.keywords import OnProgress
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ...solvers.equation import Equation
from ..table import Row, Table
from .comparison import Comparison, TrueCall
from .probes import Probes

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
_ERRORS = ("map_error", "prediction_error", "tangent_error")


def evaluated_etas(
    equation: Equation[Any], trained: tuple[float, float] | None = None
) -> list[Eta]:
    parameter = equation.parameter
    low, high = trained or parameter.trained
    if parameter.is_vector:
        shape = (5, np.size(parameter.default))
        return [
            tuple(z) for z in np.random.default_rng(0).uniform(low, high, shape).round(2).tolist()
        ]
    if (low, high) == parameter.trained:
        return list(parameter.evaluated or np.linspace(low, high, 5).round(12).tolist())
    spaced = parameter.between(low, high, np.linspace(0, 1, 5))
    return list(dict.fromkeys(float(f"{eta:.6g}") for eta in spaced))


def evaluate(
    surrogate: Surrogate, *, prompts: int, queries: int, on_progress: OnProgress | None
) -> Table:
    """The mean errors at each η, where every prompt meets every query. No two share either."""
    problem, model = surrogate.problem, surrogate.model
    assert (equation := problem.equation)
    etas = evaluated_etas(equation, model.metadata.trained_range)
    is_published = etas == evaluated_etas(equation) and _is_standard(surrogate, equation)
    published = PUBLISHED.get(equation.name) if is_published else None
    per_eta = len(surrogate.prompting.seeds(model.metadata, prompts))
    rows: list[Row] = []
    for index, eta in enumerate(etas):
        equation.check(eta)
        seed = surrogate.prompting.seed + index * prompts
        changes = {"eta": eta, "states": queries, "base": None, "base_seed": seed}
        at_eta = Problem.of(problem.given, problem.definition.model_copy(update=changes), model)
        prompting = surrogate.prompting.model_copy(update={"seed": seed, "contexts": prompts})
        first, errors = Surrogate(model, at_eta, prompting), []
        with first.running():
            probes = Probes(at_eta, first.framing.window)
            truths = [TrueCall.at(first, case, probes.dense) for case in range(queries)]
            for done, prompted in enumerate(first.under_each_prompt(), 1):
                errors += [Comparison(probes, truth, prompted).errors() for truth in truths]
                if on_progress:
                    on_progress(index * per_eta + done, len(etas) * per_eta)
        means = {name: np.mean([each[name] for each in errors]) for name in _ERRORS}
        label = ",".join(map(str, eta)) if isinstance(eta, tuple) else eta
        rows.append(
            {"eta": label, **means, "published_map_error": published and published[0][index]}
        )
    table: Table = Table.of(rows)
    return table


def _is_standard(surrogate: Surrogate, equation: Equation[Any]) -> bool:
    """Whether these are the settings of the published errors."""
    given, prompting = surrogate.problem.definition, surrogate.prompting
    own = given.grid, given.horizon, given.bandwidth, given.modes, given.basis, prompting.demos
    usual = equation.default_grid, equation.horizon, equation.default_bandwidth, 16, "fourier", 5
    return own == usual and not (prompting.corruption or prompting.prompt)
