"""What a model is good for."""

from collections.abc import Mapping
from typing import Any, cast

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.studies.request import Bounds
from ..models.loading import model_of
from .audits import OnProgress
from .preparing import arguments, bare_model_wrapped
from .studies import job


def assess(
    model: Any,
    equation: str | None = None,
    *,
    truth: Any = None,
    states: Any = None,
    data: Any = None,
    inputs: Any = None,
    outputs: Any = None,
    steps: int | None = None,
    free_steps: int | None = None,
    members: int | None = None,
    bounds: Bounds | Mapping[int | str, Bounds] | None = None,
    stationary: bool | None = None,
    noise: float | Mapping[int | str, float] | None = None,
    on_progress: OnProgress | None = None,
    **fields: Any,
) -> Assessment:
    """Measure what a model is good for: forecasts, long runs, statistics, physics and gradients.

    Args:
        model: A function or a module of one state or of a batch, in torch, JAX or NumPy, or
            anything else that `audit` takes.
        equation: A built-in or registered equation, whose solver is the truth. A checkpoint
            names its own.
        truth: Or your own solver, or a `reference`.
        states: The states that the runs start from.
        data: In place of a solver and its states: runs of shape (runs, frames, *state), or a
            file of them.
        inputs: A steady map's inputs, or by name what a step is told besides its state.
        outputs: In place of a solver, a steady map's true outputs.
        steps: The length of the forecast. The default is 50, or less if `data` is shorter.
        free_steps: How long the model runs alone. The default is 1,000.
        members: For a random model: how many forecasts to make from each state. By default it
            makes one, and 8 if that one is not good.
        bounds: The least and the largest value that the physics allows, with None for an open
            end. With several channels, a dict of such pairs by each one's number or name.
        stationary: Whether the true runs have settled, so that the statistics of a long run
            should be theirs. By default that is tested.
        noise: The standard deviation of the data's noise, in its units, or a dict of them by
            channel. By default it is estimated.
        on_progress: Called with the work done and the work in all.
        **fields: Any other argument of `audit`, such as `channels` and `space`, and for a file
            `variable` and `layout`.

    Returns:
        A card with `grades`, `scalars()`, `advice`, `per_run`, `audit`, `rollout` and `figure()`.
        Printing it gives each grade with its number, its cause and the next step.

    Example:
        >>> print(assess(fno, data=runs))
    """
    given = arguments(locals())
    given["model"] = model = bare_model_wrapped(model, is_named=isinstance(inputs, Mapping))
    if model is not None and equation is None and not given.keys() & {"truth", "data", "outputs"}:
        given["equation"] = model_of(model, given.get("device", "auto")).metadata.equation
    return cast(Assessment, job("assess", **given))
