"""The studies that repeat a one-step audit along a sweep."""

from collections.abc import Sequence
from typing import Any

from ..diagnostics.studies.request import StudyResult
from .preparing import arguments
from .studies import study


def errors_over_eta(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[float] | None = None,
    **fields: Any,
) -> StudyResult:
    """Audit a model over η, past both ends of its trained range.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The values of η.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of metrics for each η.

    Example:
        >>> errors_over_eta("burgers").column("map_error")
    """
    return study("eta", **arguments(locals()))


def gains_over_eta(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[float] | None = None,
    bases: Sequence[str] | None = None,
    **fields: Any,
) -> StudyResult:
    """Measure the gain curves for several values of η.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The values of η.
        bases: The base states; by default, each named one.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of gains for each base state, η and mode.

    Example:
        >>> gains_over_eta("burgers", bases=["steep"]).to_pandas()
    """
    return study("gains", **arguments(locals()))


def errors_over_corruption(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[float] | None = None,
    **fields: Any,
) -> StudyResult:
    """Audit a model as its prompt is corrupted, and find the η that it then acts on.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The levels of corruption, from 0 to 1.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of metrics for each level, with `implied_eta`.

    Example:
        >>> errors_over_corruption("burgers").column("implied_eta")
    """
    return study("corruption", **arguments(locals()))


def errors_over_demos(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[int] | None = None,
    **fields: Any,
) -> StudyResult:
    """Audit a model with fewer and more demos.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The numbers of demos.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of metrics for each number.

    Example:
        >>> errors_over_demos("burgers", values=[1, 5]).column("map_error")
    """
    return study("demos", **arguments(locals()))


def compare_models(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    models: Sequence[Any] | None = None,
    values: Sequence[float] | None = None,
    **fields: Any,
) -> StudyResult:
    """Audit several models on the same prompts, over η.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        models: Two or more models, each as `audit` takes it.
        values: The values of η.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of metrics for each model and η.

    Example:
        >>> compare_models("burgers", models=["burgers", "burgers-corrupted"])
    """
    return study("models", **arguments(locals()))


def compare_preconditioners(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    layers: int | None = None,
    **fields: Any,
) -> StudyResult:
    """Follow an encoder–decoder model's layers under each preconditioner.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        layers: How many layers the decoder runs.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of errors for each preconditioner and layer.

    Example:
        >>> compare_preconditioners("elliptic", layers=16).to_pandas()
    """
    return study("preconditioners", **arguments(locals()))


def task_diversity(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    values: Sequence[int] | None = None,
    bandwidths: Sequence[int] | None = None,
    **fields: Any,
) -> StudyResult:
    """Measure how well an encoder–decoder model identifies a vector η of each size.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        values: The numbers of components.
        bandwidths: The last modes of the demos.
        **fields: Any other argument of `audit`, and `on_progress`.

    Returns:
        A row of metrics for each bandwidth and size.

    Example:
        >>> task_diversity("elliptic").column("z_error")
    """
    return study("diversity", **arguments(locals()))
