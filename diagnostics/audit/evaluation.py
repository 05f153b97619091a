"""A model's mean errors on random queries, over the range of η that it was made for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Eta
from ...solvers.equation import Equation
from ..problem.prompting import prompt_of, seeds_of
from ..problem.request import ResolvedRequest
from ..problem.setup import Setup
from ..table import Row, Table
from .comparison import Comparison, TrueSide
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
    setup: Setup, *, prompts: int, queries: int, on_progress: Callable[[int, int], None]
) -> Table:
    """Every prompt meets every query at each η; no two values of η share either."""
    assert (equation := setup.equation)
    request, card = setup.request, setup.model.metadata
    etas = evaluated_etas(equation, card.trained_range)
    is_published = etas == evaluated_etas(equation) and _is_standard(request, equation)
    published = PUBLISHED.get(equation.name) if is_published else None
    rows: list[Row] = []
    for index, eta in enumerate(etas):
        equation.check(eta)
        seed = request.seed + index * prompts
        changes = {"eta": eta, "states": queries, "base": None, "seed": seed, "base_seed": seed}
        at_eta = replace(setup, request=request.model_copy(update=changes | {"contexts": prompts}))
        errors = []
        with at_eta.running():
            probes = Probes(at_eta)
            truths = [TrueSide.at(at_eta, case, probes.dense) for case in range(queries)]
            for done, seed in enumerate(seeds_of(at_eta), 1):
                operator = at_eta.operator(prompt_of(at_eta, seed))
                errors += [Comparison(probes, truth, operator).errors() for truth in truths]
                total = len(seeds_of(at_eta))
                on_progress(index * total + done, len(etas) * total)
        means = {name: np.mean([each[name] for each in errors]) for name in _ERRORS}
        label = ",".join(map(str, eta)) if isinstance(eta, tuple) else eta
        rows.append(
            {"eta": label, **means, "published_map_error": published and published[0][index]}
        )
    table: Table = Table.of(rows)
    return table


def _is_standard(request: ResolvedRequest, equation: Equation[Any]) -> bool:
    own = request.grid, request.horizon, request.bandwidth, request.modes, request.demos
    usual = equation.default_grid, equation.horizon, equation.default_bandwidth, 16, 5
    return (
        own == usual and request.basis == "fourier" and not (request.corruption or request.prompt)
    )
