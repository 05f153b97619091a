"""A cure for blow-ups that needs no solver and no training."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.stabilizing import Choice, choose, split
from ..diagnostics.assessment.stabilizing_notes import notes_on
from ..diagnostics.assessment.study import CARD_FIELDS
from ..diagnostics.problem.sample import RunSample, stored_values
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.sources import named_inputs
from ..diagnostics.studies.trajectories import recorded_steps
from ..errors import RequestError
from ..models.external.stabilized import stabilized
from ..models.external.wrappers import ContextModel
from ..models.loading import external_model, load_model, model_of
from ..progress import messages
from .assessing import assess
from .preparing import arguments, bare_model_wrapped, setup_of, with_data

_DRAWN_STATES = 16


@dataclass(frozen=True, repr=False)
class Stabilization:
    """What `stabilize` returns. Printing it says what was done, and what came of it.

    Attributes:
        model: Called like the model that was given. If nothing helps, it is that model itself.
        before: The given model's card, on runs that did not choose the correction.
        after: The same for `model`.
        changed: Whether `model` has a correction.
        notes: The printed sentences.

    Example:
        >>> safer = stabilize(fno, data=runs)
        >>> safer.before.grades["stability"], safer.after.grades["stability"]
    """

    model: Any
    before: Assessment
    after: Assessment
    changed: bool
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.notes)


def stabilize(
    model: Any,
    equation: str | None = None,
    *,
    data: Any = None,
    truth: Any = None,
    states: Any = None,
    inputs: Any = None,
    steps: int | None = None,
    free_steps: int | None = None,
    ceiling: bool | None = None,
    quiet: bool = False,
    **fields: Any,
) -> Stabilization:
    """Wrap a model so that its long runs stay bounded. Its weights are not changed.

    After each step the wrapper damps the waves that the model gets wrong, holds each band of waves
    near the range that the data shows, and restores the means that the data conserves. Up to half
    of the runs choose among such corrections, and the others judge the choice.

    Args:
        model: A step in time: anything that `assess` takes.
        equation: A built-in or registered equation, whose solver makes the runs.
        data: True runs of shape (runs, frames, *state), or a file of them.
        truth: In place of `data`: your solver, which makes the runs.
        states: The states that a solver's runs start from.
        inputs: By name, what a step is told besides its state.
        steps: The length of the runs. The default is 50, or all that `data` has.
        free_steps: How long the model must stay bounded. The default is 1,000.
        ceiling: Whether to hold the bands near the data's range. By default that is done only if
            the model leaves it. Give False if your runs will be larger than the data's.
        quiet: Do not print the result.
        **fields: Any other argument of `assess`, such as `channels`, `space` and `basis`.

    Returns:
        The wrapped `model`, which is differentiable, and its cards `before` and `after`.

    Example:
        >>> safer = stabilize(fno, data=runs)
        >>> u = safer.model(u)
    """
    given = arguments(locals() | {"ceiling": None, "quiet": None})
    if not isinstance(ceiling, bool | None):
        raise RequestError(f"ceiling must be True, False or None, got {ceiling!r:.60}")
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    declared = bare_model_wrapped(model, is_named=isinstance(inputs, Mapping))
    setup, judged = _prepared(declared, given)
    choosing, judging = split(setup)
    judged |= _only(setup, judging)
    before = assess(declared, **judged)
    with setup.running():
        steps = steps or recorded_steps(setup.request, setup.framing) or before.settings["steps"]
        choice = choose(setup, choosing, steps, before.settings["free_steps"], ceiling)
    cured, after = model, before
    if choice.correction:
        cured, declared = _wrapped(model, external_model(declared).wrapper, choice)
        after = assess(declared, **judged)
    notes = notes_on(choice, before, after, (len(choosing), len(judging)))
    result = Stabilization(cured, before, after, choice.correction is not None, notes)
    if not quiet:
        messages.print(str(result))
    return result


def _prepared(model: Any, given: dict[str, Any]) -> tuple[Setup, dict[str, Any]]:
    """The problem over all the runs, and the arguments of a card."""
    given = with_data(model, given)[1]
    if not given.keys() & {"equation", "truth", "data", "outputs"}:
        given["equation"] = model_of(model).metadata.equation
    if given.get("equation") and not given.keys() & {"data", "states", "base"}:
        given["states"] = _DRAWN_STATES
    problem = {name: value for name, value in given.items() if name not in CARD_FIELDS}
    setup = setup_of(problem | {"model": model})
    if not setup.is_stepper:
        raise RequestError("a steady map makes no runs, so it has none to stabilize")
    del given["model"]
    return setup.from_the_start(), given


def _only(setup: Setup, cases: Array) -> dict[str, Any]:
    """The arguments that keep a card to some of the runs."""
    sample, rows = setup.sample, setup.sample.rows(cases)[0]
    inputs = {
        name: stored_values(each) if isinstance(each, str) else each.values
        for name, each in named_inputs(vars(setup.request)).items()
    }
    inputs = {name: v[rows % len(v)] if np.ndim(v) else v for name, v in inputs.items()}
    kept: dict[str, Any] = {"inputs": inputs or None, "n": setup.request.n}
    if isinstance(sample, RunSample):
        return kept | {"data": _SomeRuns(sample.runs.values, rows), "states": None}
    return kept | {"states": setup.grid.as_given(sample.stack(cases)), "endpoint": False}


class _SomeRuns:
    """A view, so that a data set stays in its files."""

    def __init__(self, runs: Any, rows: Array) -> None:
        self._runs, self._rows, self.shape = runs, rows, (len(rows), *runs.shape[1:])

    def __getitem__(self, index: tuple[int, slice]) -> Any:
        return self._runs[int(self._rows[index[0]]), index[1]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array([self._runs[int(row)] for row in self._rows], dtype)


def _wrapped(model: Any, wrapper: ContextModel, choice: Choice) -> tuple[Any, ContextModel]:
    """In the form that the user gave, and with all that is declared of it."""
    assert choice.correction
    declared = stabilized(wrapper, choice.correction)
    return declared if isinstance(model, ContextModel) else declared.function, declared
