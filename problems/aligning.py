"""Which run, member and frame of the data each saved prediction belongs to."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, State, States, flat
from ..errors import RequestError, StateError
from ..formats import store
from ..formats.runs import Runs
from ..formats.state import BaseState
from .arranging import arranged_like
from .arrays import UserArray, UserRuns, as_array, as_floats, stored_values
from .problem import Problem

# Only this many values of the first frames are compared, of up to this many runs.
_COMPARED_VALUES, _COMPARED_RUNS = 2**22, 256
# A saved copy of a frame may have been rounded to float32, and normalised and back.
_ROUNDING = 2e-6
_LONGEST_HISTORY = 32
# Another order of the runs is taken for a mistake if it has under this share of the error.
_FAR_CLOSER = 0.1


@dataclass(frozen=True)
class Saved:
    """Predictions for each run or case of a problem.

    Attributes:
        values: An array or open files, with the axes (runs × members, frames, …).
        members_first: Whether all runs of one member come together, and not all members of one run.
        given_frames: How many true frames the model was given.
        skipped: How many of the saved frames are only copies of those.
    """

    values: Any
    problem: Problem
    members: int
    digest: str
    members_first: bool = False
    given_frames: int = 1
    skipped: int = 0

    @property
    def runs(self) -> int:
        return len(self.problem.cases)

    @property
    def steps(self) -> int:
        return int(self.values.shape[1]) - self.skipped

    def frame(self, run: int, member: int, step: int) -> State:
        """What the model's step with this number gave, counted from 0."""
        row = member * self.runs + run if self.members_first else run * self.members + member
        space = self.problem.spaces.unfitted.output_space
        try:
            values = as_floats(self.values[row, self.skipped + step])
        except StateError as error:
            if "NaN" not in str(error):
                raise
            return np.full(space.state_shape, np.nan)  # a run that blew up before it was saved
        return np.asarray(space.from_given(values.reshape(space.given_shape)))


def aligned(given: Any, problem: Problem) -> Saved:
    """The user's predictions for a problem that has one case for each run."""
    values = _opened(given, problem)
    digest = (UserRuns(values) if isinstance(values, Runs) else UserArray(values)).digest
    saved, other_order = _with_members(values, problem, digest)
    # Without a step, the start is the nearest true frame whether or not it was saved.
    count = min(len(problem.cases), _COMPARED_RUNS, _COMPARED_VALUES // problem.codomain.size)
    some = np.arange(max(count, 1))
    true = problem.cases.stack(some) if problem.dt else problem.true_output(some)
    if other_order and _distance(other_order, true) < _distance(saved, true) / 2:
        saved = other_order
    _check_order(saved, true)
    if not problem.dt:
        return saved
    _check_time_step(values, problem)
    saved = _with_its_start(saved, some)
    if not saved.skipped:
        _check_order(saved, problem.true_output(some))
    return saved


def _opened(given: Any, problem: Problem) -> Any:
    if isinstance(given, str) and store.is_id(given):
        return stored_values(given)
    if isinstance(given, str) and not problem.given.reads_files:
        raise RequestError(f"predictions is an array or a stored array's id, got {given[:80]!r}")
    if isinstance(given, str | os.PathLike):
        return problem.given.read_like_the_data(
            Path(given), problem.codomain, as_runs=bool(problem.dt)
        )
    if isinstance(given, BaseState):
        return given.values
    given = given.values if isinstance(given, UserArray) else given
    definition = problem.definition
    if (definition.form or definition.output_form) and not isinstance(given, Runs):
        # A file's layout is not that of an array.
        is_file = isinstance(getattr(definition.data, "values", None), Runs)
        layout = None if is_file else problem.given.arguments.get("layout")
        return arranged_like(given, problem.codomain, layout, are_runs=bool(problem.dt))
    try:
        return given if isinstance(given, Runs) else as_array(given)
    except ValueError as error:
        raise RequestError(f"predictions: {error}") from None


def _with_members(values: Any, problem: Problem, digest: str) -> tuple[Saved, Saved | None]:
    """The predictions with runs and members on one axis, and any other order they may have."""
    runs, shape = len(problem.cases), problem.codomain.given_shape
    noun, axes = ("runs", "runs, frames") if problem.dt else ("cases", "cases")
    # Axes of length 1 in a state do not matter, so the leading axes are what the state leaves.
    least = 2 if problem.dt else 1
    points = tuple(size for size in shape if size > 1)
    fitting = [
        count
        for count in (least, least + 1)
        if len(values.shape) >= count and tuple(n for n in values.shape[count:] if n > 1) == points
    ]
    if not fitting:
        raise RequestError(
            f"`predictions` has the shape {tuple(values.shape)}, and the data needs ({axes}, "
            f"{str(shape)[1:].replace(',)', ')')}; an ensemble has its members on a second axis"
        )
    leading = tuple(values.shape[: fitting[0]])
    first = leading[:-1] if problem.dt else leading
    # A file's reader puts the members and the runs on one axis.
    is_folded = isinstance(values, Runs) and first[0] % runs == 0
    if runs not in first and not is_folded:
        raise RequestError(f"`predictions` has {first[0]:,} {noun}, and the data has {runs:,}")
    if not isinstance(values, Runs):
        values = values.reshape(math.prod(first), leading[-1] if problem.dt else 1, *shape)
    saved = Saved(values, problem, math.prod(first) // runs, digest)
    swapped = replace(saved, members_first=True)
    if saved.members == 1 or (not is_folded and first[-1] != runs):
        return saved, None
    return (saved, swapped) if is_folded or first[0] == runs else (swapped, None)


def _first_frames(saved: Saved, count: int, step: int = 0) -> Array:
    """A row for each of the first runs, in standard coordinates."""
    frames = np.array([saved.frame(run, 0, step) for run in range(count)])
    return flat(saved.problem.codomain.anomalies(frames))


def _distance(saved: Saved, true: States) -> float:
    apart = _first_frames(saved, len(true)) - flat(saved.problem.codomain.anomalies(true))
    return float(np.nansum(apart**2))


def _check_order(saved: Saved, true: States) -> None:
    """Refuse predictions that a shuffled loader has put in another order than the data's."""
    own, exact = _first_frames(saved, len(true)), flat(saved.problem.codomain.anomalies(true))
    distances = np.nan_to_num(np.array([np.linalg.norm(exact - row, axis=1) for row in own]))
    nearest = distances.argmin(axis=1)
    moved = np.flatnonzero(distances.min(axis=1) < _FAR_CLOSER * distances.diagonal())
    # A model that gives several cases one output, or a single case another's, is only wrong.
    if (
        len(moved) > 1
        and len(set(nearest[moved])) == len(moved)
        and set(nearest[moved]) & set(moved)
    ):
        noun = "run" if saved.problem.dt else "case"
        raise RequestError(
            f"prediction {moved[0]} matches {noun} {nearest[moved[0]]} of the data, and not {noun} "
            f"{moved[0]}; give both in the same order"
        )


def _check_time_step(values: Any, problem: Problem) -> None:
    own, stated = getattr(values, "time_step", None), problem.given.time_step
    if own and stated and not math.isclose(own, stated, rel_tol=1e-3):
        raise RequestError(
            f"the frames of `predictions` are {own:g} apart, and those of the data {stated:g}; "
            "give the frames that match, as in `runs[:, ::2]`"
        )


def _with_its_start(saved: Saved, some: Array) -> Saved:
    """With the frames counted that only repeat what the model was given."""
    problem, frames = saved.problem, saved.steps
    recorded = problem.definition.recorded_steps(0)
    compared = min(frames, recorded or frames, _LONGEST_HISTORY + 1)
    copies = 0
    while copies < compared and (differs := _differs(saved, some, copies)) is None:
        copies += 1
    if copies == compared:  # they are the truth itself
        copies = 1
    if copies and frames > copies:
        return replace(saved, given_frames=copies, skipped=copies)
    if not copies and recorded and frames == recorded - 1:
        return saved
    if copies:
        raise RequestError("`predictions` holds only the first frame of each run, and no step")
    without = f", or else leave it out and give the {recorded - 1:,} after it" if recorded else ""
    raise RequestError(
        f"frame 0 of prediction {differs} is not frame 0 of that run of the data, so their times "
        f"do not match. Begin each prediction with what the model was given{without}"
    )


def _differs(saved: Saved, some: Array, frame: int) -> int | None:
    """The first of these runs whose saved frame is no copy of the true one."""
    space = saved.problem.domain
    for run, true in enumerate(saved.problem.true_frames(some, frame, frame + 1)[:, 0]):
        own, exact = (space.by_channel(space.filled(u)) for u in (saved.frame(run, 0, frame), true))
        # Half precision keeps three digits.
        share = 1e-3 if saved.values.dtype == np.float16 else _ROUNDING
        if not (np.abs(own - exact) <= share * np.abs(exact).max(axis=1, keepdims=True)).all():
            return run
    return None
