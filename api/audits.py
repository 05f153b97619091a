"""Audits of one step."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Matrix
from ..diagnostics.audit import derivatives, evaluation
from ..diagnostics.audit.run import auditing
from ..diagnostics.report import Report
from ..diagnostics.sections import Response
from ..diagnostics.table import Table
from ..diagnostics.work import reported
from ..errors import RequestError
from ..problems.keywords import Keywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .calls import Call
from .watching import watched


@spelled_out
def audit(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> Report:
    """Compare a model's tangent operator with the true one.

    Args:
        model_or_equation: The model, as `assess` takes it. Or the name of an equation, which by
            default audits its bundled model.
        problem: A `Problem`, or the name of an equation whose solver is the truth. Leave it out to
            give the keywords of `Problem` here, such as `truth` and `states`.
        model: The model, if an equation's name comes first.
        on_progress: Called with the work done and the work in all, in place of the progress bar.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A `Report`. Printing it gives the verdict and the findings.

    Example:
        >>> report = ts.audit(net, truth=solver, states=states)
        >>> round(report.metrics.prediction_error, 2)
        0.01
    """
    call = Call.of(model_or_equation, problem, {**keywords, "model": model})
    surrogate, focus = call.for_an_audit()
    return watched("audit", reported(auditing(surrogate, focus)), surrogate, on_progress)


@spelled_out
def jacobians(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    model: ModelLike | None = None,
    **keywords: Unpack[Keywords],
) -> tuple[Matrix, Matrix]:
    """Form both Jacobians at one state, for states of up to 4,096 values.

    The state is `base`, or the one of `states` that is `shown`.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        model: As for `audit`.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        The model's and the true matrix, with a row for each value of the flattened output.

    Example:
        >>> learned, true = ts.jacobians(net, truth=solver, base=states[0])
        >>> learned.shape
        (32, 32)
    """
    call = Call.of(model_or_equation, problem, {**keywords, "model": model})
    return derivatives.jacobians(*call.for_an_audit())


@spelled_out
def jvp(
    model_or_equation: ModelLike | Problem | None = None,
    direction: ArrayLike | str | None = None,
    *,
    problem: Problem | str | None = None,
    model: ModelLike | None = None,
    **keywords: Unpack[Keywords],
) -> Response:
    """Push one perturbation through both tangents, on a grid of any size.

    The state is `base`, or the one of `states` that is `shown`.

    Args:
        model_or_equation: As for `audit`.
        direction: The perturbation, in the shape of a state, or a column of the map such as
            `"column 3"`. With `varied`, it is of that named input.
        problem: As for `audit`.
        model: As for `audit`.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        The responses `model` and `true`, and the relative `error` between them.

    Example:
        >>> round(ts.jvp(net, states[1], truth=solver, base=states[0]).error, 2)
        0.01
    """
    arguments = {**keywords, "model": model}
    surrogate, focus = Call.of(model_or_equation, problem, arguments).for_an_audit()
    equation, space = surrogate.problem.equation, surrogate.problem.cases.space
    # A direction on the equation's own grid asks for that grid, where nothing else does.
    if equation and not (surrogate.model.metadata.n or keywords.get("n")):
        usual = equation.default_grid.shape
        if np.shape(direction) == usual != space.shape:  # type: ignore[arg-type]
            call = Call.of(model_or_equation, problem, arguments | {"n": usual})
            surrogate, focus = call.for_an_audit()
    return derivatives.jvp(surrogate, focus, direction)


@spelled_out
def evaluate(
    model_or_equation: ModelLike | None = None,
    problem: str | None = None,
    *,
    model: ModelLike | None = None,
    prompts: int = 10,
    queries: int = 10,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> Table:
    """Score a model on random states, at five values of η over the range that it was made for.

    Args:
        model_or_equation: As for `audit`.
        problem: The name of a built-in or registered equation.
        model: As for `audit`.
        prompts: How many prompts are drawn at each η.
        queries: How many states each prompt is asked about.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A table of mean errors for each η. `published_map_error` is filled in only under the
        published protocol.

    Example:
        >>> len(ts.evaluate("advection", prompts=1, queries=1).rows)
        5
    """
    if min(prompts, queries) < 1:
        raise RequestError(f"prompts and queries must be 1 or more, got {prompts} and {queries}")
    for name in keywords.keys() & {"base", "states", "eta", "truth"}:
        raise RequestError(f"evaluate chooses {name} itself; to give it, use audit")
    call = Call.of(model_or_equation, problem, {**keywords, "model": model}, needs_truth=False)
    if not call.given.fields.get("equation"):
        raise RequestError("evaluate draws its states from an equation; name one, such as burgers")
    surrogate, _ = call.for_an_audit()
    return evaluation.evaluate(surrogate, prompts=prompts, queries=queries, on_progress=on_progress)
