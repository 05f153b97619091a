"""A lower error from the data's symmetries, with no solver and no training."""

from typing import Unpack

from ..cures.symmetrize import work
from ..cures.symmetrize.result import Symmetrization
from ..errors import RequestError
from ..problems.keywords import CardKeywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from ..progress import messages
from .calls import Call
from .stabilizing import as_callable
from .watching import watched

_DRAWN_STATES = 16


@spelled_out
def symmetrize(
    model: ModelLike,
    problem: Problem | str | None = None,
    *,
    max_calls: int = 16,
    quiet: bool = False,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[CardKeywords],
) -> Symmetrization:
    """Average a model over the symmetries of its data. Its weights are not changed.

    It tries shifts, mirrors, turns and changes of sign, with the channels and the named inputs
    that go with them. One is a symmetry if the model's error on the transformed data is under
    twice that on the data itself. Up to half of the runs find them and choose the average, and the
    others judge it. If it does harm there, the model is returned as it is.

    Args:
        model: A step in time or a steady map: anything that `assess` takes.
        problem: A `Problem`, or the name of an equation. Leave it out to give `data` here.
        max_calls: The most calls of the model that one step may take.
        quiet: Do not print the result.
        on_progress: Called with the work done and the work in all.
        **keywords: Those of `assess`.

    Returns:
        The averaged `model`, which is differentiable, with its `symmetries`, its `calls`, and its
        cards `before` and `after`. A module gives a plain module that shares its weights.

    Example:
        >>> lopsided = lambda u: solver(u) + 0.01 * u**2  # the data is the same for −u
        >>> better = ts.symmetrize(lopsided, data=runs, free_steps=100, quiet=True)
        >>> better.symmetries, better.calls
        (['a change of sign'], 2)
        >>> u = better.model(states)
    """
    if isinstance(max_calls, bool) or not isinstance(max_calls, int) or max_calls < 2:
        raise RequestError(f"max_calls must be a whole number from 2 up, got {max_calls!r:.40}")
    given = as_callable(model)
    call = Call.of(None, problem, {**keywords, "model": given})
    surrogate, settings, _ = call.for_a_card(_DRAWN_STATES)
    result = watched(
        "symmetrize", work.symmetrize(surrogate, given, settings, max_calls), surrogate, on_progress
    )
    if not quiet:
        messages.print(str(result))
    return result
