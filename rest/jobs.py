"""A study or an assessment as steps, which a worker computes and caches one by one."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from ..diagnostics.assessment import assess
from ..diagnostics.record import Record
from ..diagnostics.settings import CardSettings, StudySettings
from ..diagnostics.studies.plan import Plan, check_takes
from ..diagnostics.studies.study import Measurement, Scope
from ..diagnostics.work import PERCENT
from ..errors import RequestError
from ..models.metadata import ModelMetadata
from ..problems.field_types import Predictions
from ..problems.predictions import SAVED
from .requests import AuditRequest, JobName, StudyRequest, specification_of


class Step(BaseModel):
    """One point of a study under one prompt, or a whole assessment."""

    study: JobName
    label: dict[str, int | float | str] = {}
    request: Record
    settings: dict[str, Any]
    # How many units of progress it has.
    units: int
    predictions: Predictions | None = None
    uses: list[str] | None = None
    # Where each case has its own points: the request of each.
    cases: list[Record] = []


class JobPlan:
    """The steps of a request. Making it computes nothing, and loads no model."""

    def __init__(
        self,
        request: StudyRequest,
        metadata_of: Callable[[str | None], ModelMetadata],
        truth_of: Callable[[str | None], ModelMetadata | None],
    ) -> None:
        fields, cases = dict(request), request.each_case()
        fixed = cases[0] if cases else request.fixed
        truth = truth_of(fixed.truth)
        check_takes(request.study, fields)
        names: list[str | None] = [*(request.models or ())] or [fixed.model]
        if request.predictions is not None:
            if request.study != "assess" or fixed.model:
                raise RequestError("`predictions` are for `assess`, in place of `model`")
            names = [SAVED.name]
        if request.uses is not None and request.study != "assess":
            raise RequestError(f"the {request.study} study takes no uses; only assess takes them")
        self.models = [metadata_of(name) for name in names]
        self._plan: Plan | None = None
        if request.study == "assess":
            self.steps = [self._assessment(request, cases, truth)]
            return
        scope = Scope(StudySettings.of(fields), specification_of(fixed), self.models, truth)
        self._plan = plan = Plan(request.study, scope)
        self.steps = [
            Step(
                study=plan.name,
                label=point.label,
                request=Record.of_specification(point.asked, point.model.name),
                settings=point.settings,
                units=plan.study.units(point),
            )
            for point in plan.points
        ]

    def _assessment(
        self, request: StudyRequest, cases: list[AuditRequest], truth: ModelMetadata | None
    ) -> Step:
        assess.check_one_prompt(request.contexts)
        fixed, model = cases[0] if cases else request.fixed, self.models[0]
        if assess.draws_its_states(fixed):
            fixed = fixed.changed({"states": assess.DRAWN_STATES})
        record = fixed.resolve(model, truth)
        settings = CardSettings.of(dict(request))
        if request.predictions is None:  # or else they settle the defaults, once they are read
            settings = assess.completed(settings, record, model)
        return Step(
            study="assess",
            request=record,
            settings=settings.given(),
            units=PERCENT,
            predictions=request.predictions,
            uses=assess.chosen_uses(request.uses, is_stepper=bool(record.horizon)),
            cases=[case.resolve(model, truth) for case in cases],
        )

    @property
    def units(self) -> int:
        return sum(step.units for step in self.steps)

    def result(self, answers: list[bytes]) -> bytes:
        """The result's JSON, from the worker's answers for the first steps or for all."""
        if not self._plan:
            return answers[0]
        measurements = [Measurement(**json.loads(answer)) for answer in answers]
        return self._plan.result(measurements).model_dump_json().encode()
