"""Any study, by its name."""

from collections.abc import Sequence
from typing import Unpack

from ..diagnostics.studies.result import StudyName, StudyResult
from ..problems.keywords import Keywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .running_studies import run_study
from .studies import Objective


@spelled_out
def study(
    name: StudyName,
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[float] | None = None,
    bases: Sequence[str] | None = None,
    models: Sequence[ModelLike] | None = None,
    bandwidths: Sequence[int] | None = None,
    steps: int | None = None,
    tangents: bool | None = None,
    threshold: float | None = None,
    members: int | None = None,
    exponents: int | None = None,
    spin_up: int | None = None,
    objective: Objective | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Run any study by its name.

    A sweep averages over `contexts` prompts, which are 5 by default.

    Args:
        name: `rollout`, `lyapunov`, `adjoint`, `parameter_sensitivity`, `eta`, `gains`,
            `corruption`, `demos`, `models`, `preconditioners` or `diversity`.
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: For a sweep: its values of η, or its corruption levels, numbers of demos or sizes.
        bases: As for `gains_over_eta`.
        models: As for `compare_models`.
        bandwidths: As for `task_diversity`.
        steps: As for `rollout`, `lyapunov` and `adjoint`.
        tangents: As for `rollout`.
        threshold: As for `rollout`.
        members: As for `rollout`.
        exponents: As for `lyapunov`.
        spin_up: As for `lyapunov`.
        objective: As for `adjoint`.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A table with `rows`, `column(name)`, `summary`, `to_pandas()` and `to_csv()`.

    Example:
        >>> len(ts.study("rollout", net, data=runs, steps=5).rows)
        5
    """
    own = {
        "values": values,
        "bases": bases,
        "models": models,
        "bandwidths": bandwidths,
        "steps": steps,
        "tangents": tangents,
        "threshold": threshold,
        "members": members,
        "exponents": exponents,
        "spin_up": spin_up,
        "objective": objective,
        "model": model,
        "on_progress": on_progress,
    }
    return run_study(name, model_or_equation, problem, {**keywords, **own})
