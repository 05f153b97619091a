"""What a model is good for."""

from typing import Unpack

from ..diagnostics.assessment import assess as assessment
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.work import finished
from ..problems.keywords import CardKeywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .calls import Call


@spelled_out
def assess(
    model: ModelLike | None,
    problem: Problem | str | None = None,
    *,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[CardKeywords],
) -> Assessment:
    """Measure what a model is good for: forecasts, long runs, statistics, physics and gradients.

    Args:
        model: A function or a module of one state or of a batch, in torch, JAX or NumPy. Or a
            `FixedOperator`, an ONNX file, an in-context callable `(demo_u, demo_v, query)`, or the
            name or path of one of our checkpoints.
        problem: A `Problem`, or the name of an equation whose solver is the truth. Leave it out to
            give the keywords of `Problem` here, such as `data`, or `truth` and `states`.
        steps: The length of the forecast. The default is 50, or less if `data` is shorter.
        free_steps: How long the model runs alone. The default is 1,000.
        threshold: The anomaly error at which `valid_steps` ends. The default is 0.3.
        members: For a random model: how many forecasts to make from each state. By default it
            makes one, and 8 if that one is not good.
        bounds: The least and the largest value that the physics allows, with None for an open
            end. With several channels, a dict of such pairs by each one's number or name.
        stationary: Whether the true runs have settled, so that the statistics of a long run
            should be theirs. By default that is tested.
        noise: The standard deviation of the data's noise, in its units, or a dict of them by
            channel. By default it is estimated.
        on_progress: Called with the work done and the work in all.
        **keywords: Those of `Problem`, and those of `audit` for the prompt.

    Returns:
        A card with `grades`, `scalars()`, `advice`, `per_run`, `audit`, `rollout` and `figure()`.
        Printing it gives each grade with its number, its cause and the next step.

    Example:
        >>> ts.assess(solver, data=runs, free_steps=100).grades["forecast"]
        'good'
    """
    call = Call.of(None, problem, {**keywords, "model": model})
    surrogate, settings, focus = call.for_a_card(assessment.DRAWN_STATES)
    return finished(assessment.assess(surrogate, settings, focus), surrogate, on_progress)
