"""Solving once, for every later audit and assessment."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

from ..core.arrays import Eta
from ..core.basis import BasisName
from ..core.space import Space
from ..diagnostics.monitoring.monitor import Monitor, monitor_in
from ..diagnostics.reference.cost import Forecast
from ..diagnostics.saved import Result, result_in
from ..errors import RequestError
from ..formats.tscope import SavedFile
from ..models.external.dispatch import dispatch_for
from ..models.external.model import dispatched
from ..models.loading import truth_of
from ..problems.checked import without_none
from ..problems.keywords import FilePath, ModelLike, OnProgress, StatesLike, spelled_out
from ..problems.problem import Problem, open_reference
from ..problems.references.reference import Contents, Reference
from ..progress import messages, progress
from ..storage import claimed
from .reference_making import Maker


class _ProblemKeywords(TypedDict, total=False):
    states: StatesLike | Mapping[str, StatesLike] | int | None
    inputs: StatesLike | Mapping[str, StatesLike] | None
    space: Space | Mapping[str, Space] | None
    output_space: Space | None
    channels: int | None
    horizon: float | None
    length: float | Sequence[float] | None
    n: int | Sequence[int] | None
    endpoint: bool | None
    layout: str | None
    channels_last: bool | None
    channel_names: Sequence[str] | None
    as_dict: bool | None
    eta: Eta | None
    basis: BasisName | None
    modes: int | None
    max_mode: int | None
    base_seed: int | None
    workers: int | None
    executor: Executor | None


class ReferenceKeywords(_ProblemKeywords, total=False):
    """Those of a problem with a solver, and what its reference is to hold."""

    path: FilePath | None
    steps: int | None
    gradients: bool | None
    tangents: bool | None
    adjoint_steps: int | None
    history: int | None
    predicts: int | None
    on_progress: OnProgress | None


Solver: TypeAlias = Callable[..., Any] | Problem


@overload
def reference(
    solver: Solver, *, dry_run: Literal[True], **keywords: Unpack[ReferenceKeywords]
) -> Forecast: ...
@overload
def reference(
    solver: Solver, *, dry_run: Literal[False] = False, **keywords: Unpack[ReferenceKeywords]
) -> Reference: ...
@spelled_out
def reference(
    solver: Solver, *, dry_run: bool = False, **keywords: Unpack[ReferenceKeywords]
) -> Reference | Forecast:
    """Store all that audits and assessments need of a solver, so that none calls it again.

    Args:
        solver: A callable of one state, as `assess` takes it for `truth`. Or a `Problem` that has
            such a truth and its states.
        dry_run: Only say how many calls and bytes it would take. That makes fewer than ten calls.
        path: The file to write. After an interruption or a failure, the same call resumes.
        steps: The length of the run from each state. The default is 50.
        gradients: Whether to store the gradients that `assess` grades, as it does by default. For
            a black box they take most of the calls.
        tangents: Whether to store the tangents that `rollout` carries along the runs.
        adjoint_steps: The longest run for `adjoint`. The default is 10 for states of up to 1,024
            values and a solver in torch or JAX, and else 0.
        history: For models that take this many frames.
        predicts: For models that return this many frames at once.
        on_progress: Called with the percent done and 100, in place of the forecast and the bar.
        **keywords: It takes no others.

    Returns:
        A `Reference`, to give as `truth`. A state for which the solver failed is left out, with a
        warning. With `dry_run`, a forecast with `calls`, `most_calls` and `bytes`.

    Example:
        >>> truth = ts.reference(solver, states=states[:2], steps=5, adjoint_steps=0)
        >>> truth
        Reference of solver, with runs of 5 steps from 2 states, an audit's tangents, ...
        >>> ts.assess(solver, truth=truth, free_steps=10).grades["gradients"]
        'good'
    """
    given = without_none(keywords)
    for name in given.keys() - ReferenceKeywords.__annotations__.keys():
        names = ", ".join(_ProblemKeywords.__annotations__)
        raise RequestError(f"a reference takes no {name!r:.40}; of a problem's, it takes {names}")
    path, on_progress = given.pop("path", None), given.pop("on_progress", None)
    given = (solver.given.arguments if isinstance(solver, Problem) else {"truth": solver}) | given
    asked = {name: given.pop(name) for name in Contents.model_fields if name in given}
    dispatch = dispatch_for(given.pop("workers", None), given.pop("executor", None))
    if given.keys() & {"equation", "data", "outputs"} or given.get("truth") is None:
        raise RequestError("a reference is made from your own solver, with no equation and no data")
    if not given.keys() & {"states", "inputs"}:
        raise RequestError("a reference needs `states`, or a steady map's `inputs`")
    if isinstance(given["truth"], Reference | str | os.PathLike):
        raise RequestError("a reference is made from a solver, and not from a reference or a file")
    given["truth"] = dispatched(truth_of(given["truth"]), dispatch)
    file = None if path is None or dry_run else Path(path).expanduser()
    with claimed(file, force=True) if file else nullcontext():
        maker = Maker(Problem(**given), asked, dispatch)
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
    return open_reference(file) if file.header.kind == "reference" else result_in(file)
