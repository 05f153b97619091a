"""What a model is good for."""

from collections.abc import Mapping
from typing import Unpack

from numpy.typing import ArrayLike

from ..diagnostics.assessment import assess as assessment
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.geometries import assess_each
from ..diagnostics.work import finished
from ..errors import RequestError
from ..problems.keywords import CardKeywords, DataLike, ModelLike, OnProgress, spelled_out
from ..problems.predictions import NoModel, SavedPredictions, saved_for_each
from ..problems.problem import Problem
from .calls import Call


@spelled_out
def assess(
    model: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    predictions: DataLike | Mapping[str, ArrayLike] | None = None,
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
        predictions: In place of a model, its saved runs or outputs: an array in the shape of the
            data, or a file. Each run begins with the frames that the model was given, and may last
            longer than the data. An ensemble has its members on a second axis.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A card with `grades`, `scalars()`, `advice`, `per_run`, `audit`, `rollout` and `figure()`.
        Printing it gives each grade with its number, its cause and the next step.

    Example:
        >>> ts.assess(solver, data=runs, free_steps=100).grades["forecast"]
        'good'
    """
    if isinstance(model, Problem) and problem is None:
        model, problem = None, model
    if predictions is not None:
        if model is not None:
            raise RequestError("give either a model or its `predictions`")
        model = NoModel()
    call = Call.of(None, problem, {**keywords, "model": model})
    if call.given.has_own_geometries:
        surrogates, settings = call.for_each_geometry()
        if predictions is not None:
            surrogates = saved_for_each(predictions, surrogates)
        return finished(assess_each(surrogates, settings), surrogates[0], on_progress)
    surrogate, settings, focus = call.for_a_card(assessment.DRAWN_STATES)
    if predictions is not None:
        surrogate = SavedPredictions.of(predictions, surrogate)
    return finished(assessment.assess(surrogate, settings, focus), surrogate, on_progress)
