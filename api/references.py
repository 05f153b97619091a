"""Solving once, for every later audit and assessment."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, overload

from ..diagnostics.monitoring.monitor import Monitor, monitor_in
from ..diagnostics.reference.contents import Forecast
from ..diagnostics.saved import Result, result_in
from ..errors import RequestError
from ..formats.tscope import SavedFile
from ..models.external.dispatch import dispatch_for
from ..problems.keywords import ModelLike
from ..problems.references.reference import Reference
from ..progress import messages, progress
from ..storage import claimed
from .reference_making import Maker


@overload
def reference(solver: Any, *, dry_run: Literal[True], **fields: Any) -> Forecast: ...
@overload
def reference(solver: Any, *, dry_run: Literal[False] = False, **fields: Any) -> Reference: ...
def reference(
    solver: Any,
    *,
    states: Any = None,
    inputs: Any = None,
    steps: int | None = None,
    path: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    gradients: bool = True,
    tangents: bool = False,
    adjoint_steps: int | None = None,
    history: int | None = None,
    predicts: int | None = None,
    dry_run: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
    **fields: Any,
) -> Reference | Forecast:
    """Store all that audits and assessments need of a solver, so that none calls it again.

    Args:
        solver: A callable of one state, as `audit` takes it for `truth`.
        states: The test set.
        inputs: A steady map's inputs, or by name what a step is told besides its state.
        steps: The length of the run from each state. The default is 50.
        path: The file to write. After an interruption or a failure, the same call resumes.
        workers: How many processes make a black box's calls.
        executor: Or any `concurrent.futures.Executor` to make them on.
        gradients: Whether to store the gradients that `assess` grades, which for a black box take
            most of the calls.
        tangents: Whether to store the tangents that `rollout` carries along the runs.
        adjoint_steps: The longest run for `adjoint`. The default is 10 for states of up to 1,024
            values and a solver in torch or JAX, and else 0.
        history: For models that take this many frames.
        predicts: For models that return this many frames at once.
        dry_run: Only say how many calls and bytes it would take. That makes a few calls.
        on_progress: Called with the percent done and 100, in place of the forecast and the bar.
        **fields: Arguments of `audit` that describe the states and its directions: `eta`,
            `horizon`, `length`, `channels`, `space`, `output_space`, `basis`, `modes` and so on.

    Returns:
        A `Reference`, to give as `truth`. A state for which the solver failed is left out, with a
        warning. With `dry_run`, a forecast with `calls`, `most_calls` and `bytes`.

    Example:
        >>> truth = reference(solver, states=test_u, workers=8, path="solver.tscope")
        >>> assess(model, truth=truth)
    """
    given = {"states": states, "inputs": inputs, **fields}
    asked = {"steps": steps, "gradients": gradients, "tangents": tangents}
    asked |= {"adjoint_steps": adjoint_steps, "history": history, "predicts": predicts}
    file = None if path is None or dry_run else Path(path).expanduser()
    with claimed(file, force=True) if file else nullcontext():
        maker = Maker(solver, given, asked, dispatch_for(workers, executor))
        if dry_run:
            return maker.forecast
        if file and (finished := maker.finished(file)):
            return finished
        if not on_progress:
            messages.print(repr(maker.forecast))
        with progress("Solving", on_progress) as update:
            return maker.make(file, lambda done: update(int(100 * done), 100))


def load(
    path: str | os.PathLike[str], model: ModelLike | None = None
) -> Result | Reference | Monitor:
    """Open a saved report, study, card, reference or monitor. Nothing in the file is run.

    Args:
        path: The file that `save` or `reference` wrote.
        model: For a monitor: the model that it was calibrated for, or an export of it. Another
            one is refused. With none, the monitor can only `check` runs.

    Returns:
        What was saved. A result needs no model and no solver to be printed, compared or drawn.

    Example:
        >>> path = ts.assess(solver, data=runs, free_steps=100).save("card.tscope")
        >>> ts.load(path).grades["forecast"]
        'good'
    """
    if not isinstance(path, str | os.PathLike):
        raise RequestError(f"load takes the path of a file, got {path!r:.60}")
    file = SavedFile(Path(path).expanduser())
    if file.header.kind == "monitor":
        return monitor_in(file, model)
    if model is not None:
        raise RequestError(f"{file.name} holds no monitor, so it is loaded without a model")
    return Reference(file) if file.header.kind == "reference" else result_in(file)
