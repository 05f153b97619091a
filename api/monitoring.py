"""An error bound for runs that have no truth."""

from typing import Unpack

from ..diagnostics.monitoring.making import calibrate
from ..diagnostics.monitoring.monitor import Monitor
from ..diagnostics.work import reported
from ..errors import RequestError
from ..problems.keywords import CARD_ONLY, Keywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .calls import Call
from .watching import watched

_DRAWN_STATES = 16


@spelled_out
def monitor(
    model: ModelLike,
    problem: Problem | str | None = None,
    *,
    steps: int | None = None,
    symmetries: bool = True,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> Monitor:
    """Calibrate a bound on a model's error, for later runs that have no truth.

    The bound adds up the model's usual error at each step, what a state holds beyond the data's
    range, and how far the run is from one with a shifted or mirrored start. It is scaled to hold
    for 95% of the calibration's steps, so give runs that the model was not trained on.

    Args:
        model: A step in time or a steady map: anything that `assess` takes.
        problem: A `Problem`, or the name of an equation. Leave it out to give `data` here.
        steps: How far the bound reaches. By default it is as far as `data` does, or 50 steps of a
            solver. Fewer than 4 runs of data are cut into 4 or more pieces.
        symmetries: Whether to look for the data's symmetries. Up to two are used, and each costs
            one more run.
        on_progress: Called with the work done and the work in all.
        **keywords: Those of `Problem`, and those of `audit` for the prompt.

    Returns:
        A monitor with `run`, `check` and `save`.

    Example:
        >>> watch = ts.monitor(net, data=runs)
        >>> print(watch.run(states[0], steps=10))
        Trusted to its end, with a bound of at most ...
    """
    if not isinstance(symmetries, bool):
        raise RequestError(f"symmetries must be True or False, got {symmetries!r:.40}")
    if unused := CARD_ONLY & keywords.keys():
        raise RequestError(f"unknown field {min(unused)!r}; it is an argument of `assess`")
    call = Call.of(None, problem, {**keywords, "model": model, "steps": steps})
    surrogate, settings, _ = call.for_a_card(_DRAWN_STATES)
    if steps and not surrogate.problem.is_stepper:
        raise RequestError("a steady map makes no runs, so it takes no steps")
    work = calibrate(surrogate, settings.steps, symmetries=symmetries)
    return watched("monitor", reported(work), surrogate, on_progress)
