"""Running a study, and the studies of many steps."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.jobs import outcome, plan_of, run_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.reference.reference import Reference
from ..diagnostics.studies.request import StudyRequest, StudyResult
from ..errors import RequestError
from ..models.loading import named_apart, objective_of
from .audits import OnProgress
from .preparing import arguments, chosen_model, on_its_grid, request_fields, with_data

_SECONDS_BETWEEN_REPORTS = 0.25


def study(
    name: str,
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    model: Any = None,
    models: Sequence[Any] | None = None,
    objective: Callable[[Any], Any] | str | None = None,
    device: str = "auto",
    on_progress: OnProgress | None = None,
    **fields: Any,
) -> StudyResult:
    """Run any study by its name.

    Args:
        name: `rollout`, `lyapunov`, `adjoint`, `parameter_sensitivity`, `eta`, `gains`,
            `corruption`, `demos`, `models`, `preconditioners` or `diversity`.
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        model: As for `audit`.
        models: For the study `models`.
        objective: For the study `adjoint`.
        device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
        on_progress: Called with the work done and the work in all.
        **fields: The study's own arguments, and any other of `audit`.

    Returns:
        A table with `rows`, `column(name)`, `summary`, `to_pandas()` and `to_csv()`.

    Example:
        >>> print(study("eta", "burgers", values=[0.01, 0.02]).to_csv())
    """
    if name == "assess":
        raise RequestError("an assessment is no table; call `assess`")
    given = arguments(locals())
    return cast(StudyResult, job(**given))


def job(
    name: str,
    equation: str | None = None,
    *,
    model: Any = None,
    models: Sequence[Any] | None = None,
    objective: Callable[[Any], Any] | str | None = None,
    device: str = "auto",
    on_progress: OnProgress | None = None,
    **fields: Any,
) -> StudyResult | Assessment:
    """A study or an assessment, in this process."""
    if objective is not None and name != "adjoint":
        raise RequestError("only the adjoint study takes an objective")
    if isinstance(objective, str):
        fields, objective = fields | {"objective": objective}, None
    model, fields = with_data(model, fields)
    fields, truth = request_fields(fields)
    request = StudyRequest.parse(fields | {"study": name, "equation": equation})
    fixed = request.fixed
    by_name = named_apart(chosen_model(each, equation, device) for each in models or [model])
    first = next(iter(by_name.values()))
    changes: dict[str, Any] = {"models": [*by_name]} if models else {}
    if equation and not first.metadata.n and (fixed.base is not None or fixed.states is not None):
        changes["n"] = on_its_grid(fixed, first, truth).n if not models else fixed.n
    if isinstance(truth, Reference):
        changes |= truth.settings_for(request, first.metadata)
    request = StudyRequest.parse(dict(request) | changes)
    plan = plan_of(
        request,
        lambda name: by_name.get(name or "", first).metadata,
        truth.metadata if truth else None,
    )
    readings, done = [], 0
    for step in plan.steps:
        setup = Setup(step.request, by_name[step.request.model], truth, device)
        if objective:
            setup.objective_gradient = objective_of(objective, setup.grid)
        run = run_of(step, setup)
        ticks = plan.study.ticks(step)
        while not run.advance(_SECONDS_BETWEEN_REPORTS):
            if on_progress and run.ticks < ticks:
                on_progress(done + run.ticks, plan.ticks)
        readings.append(run.reading() or {})
        done += ticks
        if on_progress:
            on_progress(done, plan.ticks)
    return outcome(plan, readings)


def rollout(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    steps: int | None = None,
    model: Any = None,
    truth: Any = None,
    states: Any = None,
    data: Any = None,
    tangents: bool | None = None,
    threshold: float | None = None,
    members: int | None = None,
    **fields: Any,
) -> StudyResult:
    """Feed the model its own outputs, and the truth its own, from the same states.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        steps: How many steps to take, up to 100,000. The default is 50, or all that `data` has.
        model: As for `audit`.
        truth: As for `audit`.
        states: As for `audit`.
        data: As for `audit`. Each run is followed from its start.
        tangents: Whether perturbations are carried along both runs, for `tangent_error`. With a
            solver they are by default; without them a run is far quicker.
        threshold: The `anomaly_error` at which `valid_steps` ends. The default is 0.3.
        members: For a random model: how many runs to make from each state.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row for each step, with `anomaly_error`, `prediction_error`, `correlation` and further
        scores. `summary` holds `valid_steps`, `correlated_steps` and `blew_up_at`. `fields` and
        `spectra` hold both runs and their mean spectra.

    Example:
        >>> rollout("burgers", steps=50).summary["valid_steps"]
    """
    return study("rollout", **arguments(locals()))


def lyapunov(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    exponents: int | None = None,
    steps: int = 500,
    spin_up: int | None = None,
    model: Any = None,
    truth: Any = None,
    states: Any = None,
    **fields: Any,
) -> StudyResult:
    """Measure the largest Lyapunov exponents of the model and of the truth.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        exponents: How many, up to 128. The default is 10.
        steps: How many steps are averaged over, up to 100,000.
        spin_up: Further steps that come first and do not count; a fifth of `steps` by default.
        model: As for `audit`.
        truth: As for `audit`. Without one, only the model's exponents are measured. Give
            `horizon`, or they are per step.
        states: As for `audit`.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        The columns `index`, `model` and `true`, per unit time and largest first. `summary` holds
        the Kaplan–Yorke dimensions `dimension_model` and `dimension_true`.

    Example:
        >>> lyapunov("kuramoto_sivashinsky", exponents=10, steps=2000).column("true")
    """
    return study("lyapunov", **arguments(locals()))


def adjoint(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    steps: int = 10,
    objective: Callable[[Any], Any] | str | None = None,
    model: Any = None,
    truth: Any = None,
    states: Any = None,
    **fields: Any,
) -> StudyResult:
    """Compare the gradients, with respect to the first state, of a number made from a later one.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        steps: The longest run, up to 2,000 steps.
        objective: A function from a state to one number, in torch, JAX or NumPy. The default is
            half the squared norm of its anomaly. `"misfit"` is half its squared distance from a
            true run, which also sees errors of phase.
        model: As for `audit`.
        truth: As for `audit`.
        states: As for `audit`.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        The columns `step`, `cosine`, `norm_ratio` and `error`. `summary` holds `useful_steps`, the
        steps before the cosine first falls under 0.9.

    Example:
        >>> adjoint("burgers", steps=10).column("cosine")
    """
    return study("adjoint", **arguments(locals()))


def parameter_sensitivity(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[float] | None = None,
    model: Any = None,
    truth: Any = None,
    states: Any = None,
    **fields: Any,
) -> StudyResult:
    """Compare ∂u/∂η of the model with the truth's.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The values of η at which to compare. By default, the one of the audit.
        model: An in-context model, whose demos then move with η, or a `FixedOperator` of
            `f(u, eta)`.
        truth: A solver `f(u, eta)`.
        states: As for `audit`.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        The columns `eta`, `error`, `cosine` and `norm_ratio`. With named `inputs` there is a row
        for each scalar input and each state: `input` has its name, and `eta` its value.

    Example:
        >>> parameter_sensitivity("burgers", c=0.02).column("error")
    """
    return study("parameter_sensitivity", **arguments(locals()))
