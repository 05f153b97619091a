"""Errors over the number of demos in the prompt."""

from .scope import Scope
from .study import Points, Study
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, metrics


def _points(scope: Scope) -> Points:
    most = len(scope.fixed.prompt[0].values) if scope.fixed.prompt else scope.cards[0].max_demos
    counts = [count for count in (1, 2, 3, 4, 5, 8, 16, 32, 64) if count <= most]
    for count in scope.request.values or counts:
        yield {"demos": int(count)}, {"demos": count}


STUDY = Study(
    "Errors over demos",
    each_state(metrics),
    _points,
    error_plots("demos", "z_error", "encoder_error", *OPERATOR_ERRORS[:3], log_x=True),
)
