"""Errors and the implied η, as the prompt is corrupted."""

from ...core.trees import Tree
from ..audit.comparison import Comparison
from ..problem.setup import Setup
from ..table import Row
from .implied import implied_eta
from .scope import Scope
from .study import Points, Study
from .sweeps import each_state, error_plots, metrics


def _points(scope: Scope) -> Points:
    for level in scope.request.values or [step / 5 for step in range(6)]:
        yield {"corruption": level}, {"corruption": level}


def _read(setup: Setup, comparison: Comparison, sections: Tree) -> Row:
    eta, residual = implied_eta(setup, comparison)
    named = {"implied_eta": eta}
    if isinstance(eta, tuple):
        named = {f"implied_eta_{index}": value for index, value in enumerate(eta, 1)}
    return metrics(setup, comparison, sections) | named | {"implied_map_error": residual}


STUDY = Study(
    "Errors over corruption",
    each_state(_read),
    _points,
    error_plots("corruption", "map_error", "prediction_error", x_label="corruption level"),
)
