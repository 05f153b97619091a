"""The studies that repeat a one-step audit along a sweep."""

from collections.abc import Sequence
from typing import Unpack

from ..diagnostics.studies.result import StudyResult
from ..problems.keywords import Keywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .running_studies import run_study


@spelled_out
def errors_over_eta(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[float] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Audit a model over η, past both ends of its trained range.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The values of η.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of metrics for each η.

    Example:
        >>> errors = ts.errors_over_eta("advection", values=[0.5], contexts=1).column("map_error")
    """
    own = {"values": values, "model": model, "on_progress": on_progress}
    return run_study("eta", model_or_equation, problem, {**keywords, **own})


@spelled_out
def gains_over_eta(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[float] | None = None,
    bases: Sequence[str] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Measure the gain curves for several values of η.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The values of η.
        bases: The base states; by default, each named one.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of gains for each base state, η and mode.

    Example:
        >>> modes = ts.gains_over_eta("advection", values=[0.5], contexts=1).column("k")
    """
    own = {"values": values, "bases": bases, "model": model, "on_progress": on_progress}
    return run_study("gains", model_or_equation, problem, {**keywords, **own})


@spelled_out
def errors_over_corruption(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[float] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Audit a model as its prompt is corrupted, and find the η that it then acts on.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The levels of corruption, from 0 to 1.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of metrics for each level, with `implied_eta`.

    Example:
        >>> result = ts.errors_over_corruption("advection", values=[0.5], contexts=1)
        >>> implied = result.column("implied_eta")
    """
    own = {"values": values, "model": model, "on_progress": on_progress}
    return run_study("corruption", model_or_equation, problem, {**keywords, **own})


@spelled_out
def errors_over_demos(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[int] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Audit a model with fewer and more demos.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The numbers of demos.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of metrics for each number.

    Example:
        >>> result = ts.errors_over_demos("advection", values=[1, 5], contexts=1)
        >>> errors = result.column("map_error")
    """
    own = {"values": values, "model": model, "on_progress": on_progress}
    return run_study("demos", model_or_equation, problem, {**keywords, **own})


@spelled_out
def compare_models(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    models: Sequence[ModelLike] | None = None,
    values: Sequence[float] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Audit several models on the same prompts, over η.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        models: Two or more models, each as `audit` takes it.
        values: The values of η.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of metrics for each model and η.

    Example:
        >>> names = ["burgers", "burgers-corrupted"]
        >>> ts.compare_models("burgers", models=names, values=[0.02], contexts=1).distinct("model")
        ['burgers', 'burgers-corrupted']
    """
    own = {"models": models, "values": values, "model": model, "on_progress": on_progress}
    return run_study("models", model_or_equation, problem, {**keywords, **own})


@spelled_out
def compare_preconditioners(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Follow an encoder–decoder model's layers under each preconditioner.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of errors for each preconditioner and layer.

    Example:
        >>> table = ts.compare_preconditioners("elliptic", layers=4, contexts=1).to_pandas()
    """
    own = {"model": model, "on_progress": on_progress}
    return run_study("preconditioners", model_or_equation, problem, {**keywords, **own})


@spelled_out
def task_diversity(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[int] | None = None,
    bandwidths: Sequence[int] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Measure how well an encoder–decoder model identifies a vector η of each size.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The numbers of components.
        bandwidths: The last modes of the demos.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row of metrics for each bandwidth and size.

    Example:
        >>> result = ts.task_diversity("elliptic", values=[4], bandwidths=[4], contexts=1)
        >>> errors = result.column("z_error")
    """
    own = {"values": values, "bandwidths": bandwidths, "model": model, "on_progress": on_progress}
    return run_study("diversity", model_or_equation, problem, {**keywords, **own})
