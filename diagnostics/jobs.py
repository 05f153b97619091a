"""Work of many steps, by its name: any study, or an assessment."""

from ..models.card import ModelCard
from .assessment import study as assessment
from .assessment.card import Assessment
from .problem.setup import Setup
from .studies.plan import CardOf, Plan
from .studies.registry import STUDIES
from .studies.request import Step, StudyRequest, StudyResult
from .studies.run import Run
from .studies.study import Reading

JOBS = STUDIES | {"assess": assessment.STUDY}


def plan_of(request: StudyRequest, card_of: CardOf, truth: ModelCard | None) -> Plan:
    return Plan(request, JOBS, card_of, truth)


def run_of(step: Step, setup: Setup) -> Run:
    return Run(JOBS[step.study].measure(setup, step), setup)


def outcome(plan: Plan, readings: list[Reading]) -> StudyResult | Assessment:
    if plan.request.study == "assess":
        # In JSON, a large array or space of the request is only its hash.
        card = readings[0]["card"]
        audit = card["audit"] and card["audit"] | {"request": plan.steps[0].request}
        return Assessment.model_validate(card | {"audit": audit})
    return plan.result(readings)
