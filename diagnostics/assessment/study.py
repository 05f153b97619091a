"""An assessment as a study of one step, so that it is planned, queued and cached like any other."""

from ...errors import RequestError
from ..grades.motion import WINDOW
from ..problem.setup import Setup
from ..studies import rollout
from ..studies.request import Settings, Step
from ..studies.scope import Scope
from ..studies.study import WHOLE, Points, Progress, Study
from .card import Scores
from .grading import card_of
from .measuring import measurements_of

FREE_STEPS = 1000
_DRAWN_STATES = 8
_OF_RUNS = ("steps", "free_steps", "threshold", "members", "stationary", "noise")
# What a card takes besides the fields of an audit.
CARD_FIELDS = (*_OF_RUNS, "bounds")


def _settings(scope: Scope, step: Step) -> Settings:
    given = scope.request.model_dump(mode="json", include={*CARD_FIELDS}, exclude_none=True)
    if not step.request.horizon:
        for name in (name for name in _OF_RUNS if name in given):
            raise RequestError(f"a steady map makes no runs, so it takes no {name}")
        return given
    forecast = rollout.settings_of(scope, step, most_by_default=WINDOW)
    return forecast | {"free_steps": FREE_STEPS} | given


def _measure(setup: Setup, step: Step) -> Progress:
    found = measurements_of(setup.remembering(), step.settings)
    yield from found.take()
    card = card_of(found)
    yield lambda: {"card": card.to_dict()}


def _points(scope: Scope) -> Points:
    """One named state says little about a model, so an equation draws a few."""
    if scope.contexts > 1:
        raise RequestError("an assessment keeps one prompt; choose it with `seed`")
    is_open = scope.equation and scope.fixed.base is None and not scope.fixed.is_test_set
    yield {}, {"states": _DRAWN_STATES} if is_open and scope.fixed.inputs is None else {}


STUDY = Study(
    "Assessment",
    _measure,
    _points,
    takes=CARD_FIELDS,
    settings=_settings,
    ticks=lambda step: WHOLE,
    summary=tuple(Scores.model_fields),
    contexts=1,
    needs_solver=False,
)
