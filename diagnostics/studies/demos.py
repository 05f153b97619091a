"""Errors over the number of demos in the prompt."""

from .study import Scope, Study, Sweep
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, metrics


def _sweep(scope: Scope) -> Sweep:
    most = (
        len(scope.fixed.prompting.prompt[0].values)
        if scope.fixed.prompting.prompt
        else scope.models[0].max_demos
    )
    counts = [count for count in (1, 2, 3, 4, 5, 8, 16, 32, 64) if count <= most]
    for count in scope.settings.values or counts:
        yield {"demos": int(count)}, {"demos": count}


STUDY = Study(
    "Errors over demos",
    each_state(metrics),
    _sweep,
    error_plots("demos", "z_error", "encoder_error", *OPERATOR_ERRORS[:3], log_x=True),
)
