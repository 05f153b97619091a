"""Errors over the number of demos in the prompt."""

from typing import TYPE_CHECKING

from .study import Points, Study
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, metrics

if TYPE_CHECKING:
    from .plan import Plan


def _points(plan: "Plan") -> Points:
    most = len(plan.fixed.prompt[0].values) if plan.fixed.prompt else plan.cards[0].max_demos
    counts = [count for count in (1, 2, 3, 4, 5, 8, 16, 32, 64) if count <= most]
    for count in plan.request.values or counts:
        yield {"demos": int(count)}, {"demos": count}


STUDY = Study(
    "Errors over demos",
    each_state(metrics),
    _points,
    error_plots("demos", "z_error", "encoder_error", *OPERATOR_ERRORS[:3], log_x=True),
)
