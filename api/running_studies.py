"""A study in this process: each point of its plan in turn."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ..diagnostics.settings import StudySettings
from ..diagnostics.studies.plan import Plan, check_takes, measure
from ..diagnostics.studies.registry import STUDIES
from ..diagnostics.studies.result import StudyName, StudyResult
from ..diagnostics.studies.study import Scope
from ..diagnostics.work import finished
from ..errors import RequestError
from ..models.loading import named_apart, objective_of
from ..problems.keywords import ModelLike, OnProgress
from ..problems.problem import Problem
from ..problems.references.reference import Reference
from ..progress import progress
from .calls import Call


def run_study(
    name: str,
    first: ModelLike | Problem | None,
    second: Problem | str | None,
    arguments: Mapping[str, Any],
) -> StudyResult:
    """`arguments` holds the study's own, the keywords of `audit`, `model` and `on_progress`."""
    if name == "assess":
        raise RequestError("an assessment is no table; call `assess`")
    if name not in STUDIES:
        raise RequestError(
            f"unknown study {name!r:.80}; choose from {', '.join(map(repr, STUDIES))}"
        )
    keywords = dict(arguments)
    on_progress, candidates = keywords.pop("on_progress", None), keywords.get("models")
    objective = (
        None if isinstance(keywords.get("objective"), str) else keywords.pop("objective", None)
    )
    if objective is not None and name != "adjoint":
        raise RequestError("only the adjoint study takes an objective")
    check_takes(name, keywords)
    own = {field: keywords.pop(field, None) for field in StudySettings.model_fields}
    # Only the exponents of a model can be measured with no truth at all.
    call = Call.of(first, second, keywords, needs_truth=name != "lyapunov")
    models = named_apart(map(call.loaded, candidates or [None]))
    settings = StudySettings.of(own | {"models": list(models) if candidates else None})
    main, solver = next(iter(models.values())), call.given.solver
    if isinstance(solver, Reference):
        settings = settings.changed(solver.settings_for(name, settings, main.metadata))
    fixed = call.given.specification(main.metadata, call.others) if candidates else call.asked(main)
    scope = Scope(
        settings, fixed, [each.metadata for each in models.values()], call.given.solver_metadata
    )
    plan = Plan(cast(StudyName, name), scope)

    measurements, done = [], 0
    total = sum(map(plan.study.units, plan.points))
    with progress(name, on_progress, logged=False) as update:
        for point in plan.points:
            surrogate = call.surrogate(models[point.model.name], point.asked)
            if objective is not None:
                gradient = objective_of(objective, surrogate.problem.cases.space)
                point = replace(point, objective_gradient=gradient)
            units, report = plan.study.units(point), partial(_report, update, done, total)
            measurements.append(
                finished(measure(plan.name, surrogate, point), surrogate, report, units)
            )
            done += units
    return plan.result(measurements)


def _report(on_progress: OnProgress, before: int, total: int, done: int, _: int) -> None:
    on_progress(before + done, total)
