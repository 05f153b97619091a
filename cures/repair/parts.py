"""The three parts of a repair's states or runs: to train on, to choose on, and to report on."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...errors import NotHeldError, RequestError
from ...problems.cases import RunCases
from ...problems.problem import Problem
from ...problems.references.reference import Reference
from ...problems.surrogate import Surrogate

# Each held-out part has at most this many states or runs, which is the size of a repair's cards.
CARD_STATES = 16
# Of a solver's states one in this many is in each such part. Runs are scarcer than states.
_ONE_STATE_IN, _ONE_RUN_IN = 10, 5
# Some grades need this many, which each part gets if that leaves half for training.
_ENOUGH_FOR_A_GRADE = 4
# A few long runs are cut into about this many pieces, of at least this many frames.
_ENOUGH_PIECES, _LEAST_FRAMES = 20, 100


@dataclass(frozen=True)
class Parts:
    """No part shares a run with another, so the choice of weights cannot flatter the report."""

    training: Problem
    choosing: Problem
    reported: Problem
    # What the repair's record says of them.
    record: dict[str, object]


def parts_of(surrogate: Surrogate, seed: int) -> Parts:
    problem, record = surrogate.problem, dict[str, object]()
    if isinstance(problem.truth, Reference):
        raise NotHeldError("repair draws new directions, so give the solver and not its reference")
    if not (problem.has_tangents or problem.dt):
        raise RequestError(
            "repair needs a solver as `truth` for a steady map: outputs show nothing of its "
            "gradients, and it makes no runs that could show whether damping them helps"
        )
    if not (problem.equation or problem.definition.is_test_set):
        raise RequestError("repair needs `states` to train on, or a map's `inputs`")
    if not problem.has_tangents and (pieces := _pieces_of_each_run(surrogate)) > 1:
        problem = _cut(surrogate, pieces)
        record["pieces_of_each_run"] = pieces
    count = problem.definition.run_count
    if count < 3:
        what = "states" if problem.has_tangents else "runs"
        raise RequestError(f"repair holds {what} out, so it needs 3 or more; got {count}")
    one_in = _ONE_STATE_IN if problem.has_tangents else _ONE_RUN_IN
    least = int(np.clip(count // 4, 1, _ENOUGH_FOR_A_GRADE))
    held = int(np.clip(count // one_in, least, CARD_STATES))
    order = np.random.default_rng(seed).permutation(count)
    reported, choosing, training = np.split(order, [held, 2 * held])
    record |= {"states": len(training), "audited": reported.tolist()}
    return Parts(
        problem.subset(training), problem.subset(choosing), problem.subset(reported), record
    )


def _pieces_of_each_run(surrogate: Surrogate) -> int:
    definition = surrogate.problem.definition
    runs, frames = definition.run_count, definition.runs_and_frames[1]
    pieces = min(math.ceil(_ENOUGH_PIECES / runs), frames // _LEAST_FRAMES)
    if runs * pieces < 3:  # shorter pieces are better than no repair
        pieces = min(math.ceil(3 / runs), frames // (2 * (surrogate.framing.window + 1)))
    return pieces


def _cut(surrogate: Surrogate, pieces: int) -> Problem:
    """The problem whose runs are the pieces, each with its own part of any forcing."""
    problem = surrogate.problem
    cases = problem.from_the_start().cases
    assert isinstance(cases, RunCases)
    length = cases.frame_count // pieces
    rows = cases.rows.repeat(pieces)
    firsts = np.tile(length * np.arange(pieces), len(cases))
    inputs = {}
    for name in cases.inputs:
        if cases.inputs.is_steady(name):
            inputs[name] = cases.inputs.values(name, rows, firsts)
        else:
            frames = firsts[:, None] + np.arange(length)
            inputs[name] = cases.inputs.values(name, rows[:, None], frames)
    # The whole data set has settled what else a file would say.
    settled = problem.subset([0]).given
    data = _Pieces(cases, rows, firsts, length)
    given = settled.with_fields({"data": data, "inputs": inputs or None})
    return Problem.of(given, given.definition(surrogate.model.metadata), surrogate.model)


class _Pieces:
    """A view of pieces of a data set's runs, which stays in its files."""

    has_known_axes = True

    def __init__(self, cases: RunCases, rows: Array, firsts: Array, length: int) -> None:
        self._runs, self._rows, self._firsts = cases.runs, rows, firsts
        self.shape = (len(rows), length, *cases.runs.values.shape[2:])
        self.channel_names = getattr(cases.runs.values, "channel_names", ())

    def __getitem__(self, index: int | tuple[int, slice]) -> Array:
        piece, frames = index if isinstance(index, tuple) else (index, slice(None))
        start, stop, _ = frames.indices(self.shape[1])
        first = self._firsts[piece]
        return self._runs.frames(self._rows[piece], first + start, first + stop)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> Array:
        return np.array([self[piece] for piece in range(self.shape[0])], dtype)
