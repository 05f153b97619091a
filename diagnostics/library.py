"""The Python door: the REST fields as keywords, and any model as an object."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..errors import RequestError
from ..formats.state import BaseState
from ..models.loading import subject_of
from ..solvers.arrays import Matrix
from ..solvers.registry import get_equation
from . import evaluation
from .audit import Audit
from .report import Report, Response
from .request import AuditRequest, check_direction
from .stability import response
from .study_plan import Plan, StudyRequest, StudyResult
from .study_step import measure
from .table import Table

OnProgress = Callable[[int, int], None]


def audit(equation: str, *, model: Any = None, device: str = "auto", **fields: Any) -> Report:
    """Audit a model: `audit("burgers", c=0.02, base="steep")`.

    `model` is a name, a checkpoint's path, a callable (demo_u, demo_v, query) or a FixedOperator.
    """
    return _prepare(equation, model, device, fields).report()


def jacobians(
    equation: str, *, model: Any = None, device: str = "auto", **fields: Any
) -> tuple[Matrix, Matrix]:
    """The model's and the true n × n Jacobian for the fields of an audit."""
    learned, true = _prepare(equation, model, device, fields).jacobians()
    return learned, true.copy()


def jvp(equation: str, direction: Any, **fields: Any) -> Response:
    """Both responses to one perturbation of n values."""
    learned, true = jacobians(equation, **fields)
    return response(learned, true, check_direction(direction, len(true)))


def study(
    name: str,
    equation: str,
    *,
    model: Any = None,
    models: Sequence[Any] | None = None,
    device: str = "auto",
    on_progress: OnProgress = lambda done, total: None,
    **fields: Any,
) -> StudyResult:
    """Run a study by name. Its table has `rows` and `to_csv()`."""
    chosen = get_equation(equation)
    subjects = [subject_of(each, chosen, device) for each in models or [model]]
    by_name = {subject.card.name: subject for subject in subjects}
    names = {"models": [subject.card.name for subject in subjects]} if models else {}
    request = StudyRequest.parse(
        _with_values(fields) | names | {"study": name, "equation": equation}
    )
    plan = Plan(request, lambda name: (by_name[name] if name else subjects[0]).card)
    readings = []
    for step in plan.steps:
        readings.append(measure(step, by_name[step.request.model]))
        on_progress(len(readings), len(plan.steps))
    return plan.result(readings)


errors_over_eta = partial(study, "eta")
gains_over_eta = partial(study, "gains")
errors_over_corruption = partial(study, "corruption")
errors_over_demos = partial(study, "demos")
compare_models = partial(study, "models")
compare_preconditioners = partial(study, "preconditioners")
task_diversity = partial(study, "diversity")


def evaluate(
    equation: str,
    *,
    model: Any = None,
    prompts: int = 10,
    queries: int = 10,
    seed: int = 0,
    device: str = "auto",
    on_progress: OnProgress = lambda done, total: None,
) -> Table:
    """Mean map and prediction errors at five values of η, on random queries."""
    if min(prompts, queries) < 1:
        raise RequestError(f"prompts and queries must be 1 or more, got {prompts} and {queries}")
    subject = subject_of(model, get_equation(equation), device)
    request = AuditRequest.parse(equation, {"seed": seed}).resolve(subject.card)
    return evaluation.evaluate(
        request, subject, prompts=prompts, queries=queries, on_progress=on_progress
    )


def _prepare(equation: str, model: Any, device: str, fields: dict[str, Any]) -> Audit:
    request = AuditRequest.parse(equation, _with_values(fields))
    subject = subject_of(model, get_equation(equation), device)
    return Audit(request.resolve(subject.card), subject)


def _with_values(fields: dict[str, Any]) -> dict[str, Any]:
    """What `read_state` returns can be passed as it is."""
    base = fields.get("base")
    return fields | {"base": np.asarray(base.values)} if isinstance(base, BaseState) else fields
