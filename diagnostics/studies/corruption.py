"""Errors and the implied η, as the prompt is corrupted."""

from ...core.trees import Tree
from ...problems.surrogate import Surrogate
from ..audit.comparison import Comparison
from ..table import Row
from .implied import implied_eta
from .study import Scope, Study, Sweep
from .sweeps import each_state, error_plots, metrics


def _sweep(scope: Scope) -> Sweep:
    for level in scope.settings.values or [step / 5 for step in range(6)]:
        yield {"corruption": level}, {"corruption": level}


def _read(surrogate: Surrogate, comparison: Comparison, sections: Tree) -> Row:
    eta, residual = implied_eta(surrogate, comparison)
    named = {"implied_eta": eta}
    if isinstance(eta, tuple):
        named = {f"implied_eta_{index}": value for index, value in enumerate(eta, 1)}
    return metrics(surrogate, comparison, sections) | named | {"implied_map_error": residual}


STUDY = Study(
    "Errors over corruption",
    each_state(_read),
    _sweep,
    error_plots("corruption", "map_error", "prediction_error", x_label="corruption level"),
)
