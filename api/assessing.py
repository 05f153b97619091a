"""What a model is good for."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..diagnostics.assessment import assess as assessment
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.geometries import CaseMeasurements, card_of_cases
from ..diagnostics.assessment.grading import card_of
from ..diagnostics.assessment.measuring import Measurements
from ..diagnostics.work import reported
from ..errors import RequestError
from ..problems.keywords import CardKeywords, DataLike, ModelLike, OnProgress, spelled_out
from ..problems.predictions import NoModel, SavedPredictions, saved_for_each
from ..problems.problem import Problem
from ..problems.surrogate import Surrogate
from ..progress import messages
from .calls import Call
from .watching import watched

Found = TypeVar("Found", Measurements, CaseMeasurements)


@spelled_out
def assess(
    model: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    predictions: DataLike | Mapping[str, ArrayLike] | None = None,
    uses: Collection[str] | None = None,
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
        uses: The uses to grade, such as `["forecast", "physics"]`; all by default. The free run
            is made only for `stability` and `statistics`.
        on_progress: Called with the work done and the work in all, in place of the progress bar.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A card with `grades`, `scalars()`, `advice`, `per_run`, `audit`, `rollout` and `figure()`.
        Printing it gives each grade with its number, its cause and the next step. Ctrl-C
        returns the card so far, with `partial` set, once the forecast has been measured.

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
        cases = CaseMeasurements(surrogates, settings, uses)
        return _card_so_far(cases, card_of_cases, surrogates[0], on_progress)
    surrogate, settings, focus = call.for_a_card(assessment.DRAWN_STATES)
    if predictions is not None:
        surrogate = SavedPredictions.of(predictions, surrogate)
    found = assessment.measurements(surrogate, settings, focus, uses)
    return _card_so_far(found, card_of, surrogate, on_progress)


def _card_so_far(
    found: Found,
    graded: Callable[[Found], Assessment],
    surrogate: Surrogate,
    on_progress: OnProgress | None,
) -> Assessment:
    """Take the measurements until they end or Ctrl-C is pressed, and grade them."""
    try:
        watched("assess", reported(found.take()), surrogate, on_progress)
    except KeyboardInterrupt:
        if "forecast" in found.unfinished:
            raise
        messages.print("Stopped. The card holds what was measured so far.")
    with surrogate.running(), np.errstate(all="ignore"):
        return graded(found)
