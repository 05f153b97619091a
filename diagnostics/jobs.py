"""Work of many steps, by its name: any study, or an assessment."""

from ..models.metadata import ModelMetadata
from .assessment import study as assessment
from .assessment.card import Assessment
from .problem.setup import Setup
from .problem.user_arrays import UserArray
from .studies.plan import CardOf, Plan
from .studies.registry import STUDIES
from .studies.request import Step, StudyRequest, StudyResult
from .studies.run import Run
from .studies.study import Reading

JOBS = STUDIES | {"assess": assessment.STUDY}
_TEST_SET = {"data", "states", "inputs", "outputs"}


def plan_of(request: StudyRequest, card_of: CardOf, truth: ModelMetadata | None) -> Plan:
    return Plan(request, JOBS, card_of, truth)


def run_of(step: Step, setup: Setup) -> Run:
    return Run(JOBS[step.study].measure(setup, step), setup)


def outcome(plan: Plan, readings: list[Reading]) -> StudyResult | Assessment:
    if plan.request.study == "assess":
        # In JSON, a large array or space of the request is only its hash.
        card, request = readings[0]["card"], plan.steps[0].request
        # A card is made to be shared, so it names its test set by the hash alone.
        withheld = {name: _withheld(getattr(request, name)) for name in _TEST_SET}
        request = request.model_copy(update=withheld)
        hashes = request.model_dump(mode="json", include=_TEST_SET)
        audit = card["audit"] and card["audit"] | {"request": request}
        rollout = card["rollout"] and card["rollout"] | {"fixed": card["rollout"]["fixed"] | hashes}
        parts = {"audit": audit, "rollout": rollout, "fixed": card["fixed"] | hashes}
        return Assessment.model_validate(card | parts)
    return plan.result(readings)


def _withheld(value: object) -> object:
    """An input of one number for each state stays, since it says what was assessed."""
    if isinstance(value, dict):
        return {name: _withheld(each) for name, each in value.items()}
    if isinstance(value, UserArray) and len(value.values.shape) > 1:
        return value.withheld()
    return value
