"""One run of a check: its frames for the player, and the audit at one of them."""

import numpy as np

from ...diagnostics.audit.run import audit
from ...diagnostics.grades.motion import WINDOW
from ...diagnostics.report import Report
from ...diagnostics.sections import plain
from ...diagnostics.studies.snapshots import Snapshots
from ...errors import RequestError
from ...problems.cases import Cases, RunCases
from ...problems.predictions import SavedPredictions
from ...problems.problem import Problem
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ...rest.checks import PlayedRun
from ...solvers.fourier import highest_mode
from .data_sets import snapshot_of

# A solver is stepped to the audited frame in one call.
_LAST_SOLVED_FRAME = 2100
_MODES_ON_A_PLANE = 12


def played(surrogate: Surrogate, run: int, start: int, steps: int | None) -> PlayedRun:
    """The model's forecast of a run from the frame `start`, beside the truth."""
    surrogate = _on_one_run(surrogate, run)
    problem = surrogate.problem
    kept = Snapshots(problem.codomain, problem.weighting.output_basis_name)
    if not problem.is_stepper:
        given = problem.cases.stack()
        kept.add(0, surrogate.step([0])(given)[0], problem.true_output([0])[0])
        shown = snapshot_of("Input", problem.domain, given[0])
        frames = plain(kept.frames())
        return PlayedRun(run=run, first_frame=0, frames=frames, ended=None, input=shown)
    reads, steps = surrogate.framing.reads, steps or WINDOW
    if isinstance(surrogate, SavedPredictions):
        if start:
            raise RequestError("saved predictions begin at the frame 0")
        steps = min(steps, surrogate.saved.steps)
    if (recorded := problem.definition.recorded_steps(reads)) is not None:
        if start >= recorded:
            raise RequestError(
                f"a forecast of these runs can start at the frames 0 to {recorded - 1}"
            )
        steps = min(steps, recorded - start)
    model, true = surrogate.trajectory([0], start), surrogate.true_trajectory([0], start)
    kept.add(0, model.frame[0], true.frame[0])
    for frame in true.until(steps):
        is_alive = not model.ended and model.advance()
        kept.add(true.steps, model.frame[0] if is_alive else np.nan * frame[0], frame[0])
    ended = model.ended and f"The model {model.ended}."
    last = start + reads - 1 + true.steps
    if recorded is not None:
        last = min(last, reads - 1 + recorded - surrogate.framing.writes)
    return PlayedRun(
        run=run,
        first_frame=start + reads - 1,
        frames=plain(kept.frames()),
        last_audited=last,
        ended=ended,
    )


def modes_to_audit(problem: Problem) -> int | None:
    """More modes than a plane's usual few, since what a model lets grow is mostly short waves."""
    definition, space = problem.definition, problem.cases.space
    if definition.basis != "fourier" or space.dimensions != 2 or (space.channels or 1) > 2:
        return None
    modes = min(highest_mode(min(space.shape)), _MODES_ON_A_PLANE)
    return modes if modes > definition.modes and not problem.has_tangents else None


def audit_at(surrogate: Surrogate, run: int, frame: int) -> Report:
    """The audit of the step from this true frame."""
    surrogate = _on_one_run(surrogate, run)
    problem, cases = surrogate.problem, surrogate.problem.cases
    # A model with a history begins to read some frames earlier.
    framing = surrogate.framing
    first = frame - framing.reads + 1
    last = _LAST_SOLVED_FRAME if problem.is_stepper else 0
    if isinstance(cases, RunCases):
        last = cases.frame_count - framing.writes - 1
    if first < 0 or frame > last:
        raise RequestError(f"frame must be from {framing.reads - 1} to {last}, got {frame}")
    if isinstance(cases, RunCases):
        cases = cases.starts(cases.run_count, [first]).subset([run])
    elif problem.is_stepper and first:
        state = cases.space.as_given(problem.true_frames([0], first, first + 1)[0, 0])
        rows = cases.rows
        cases = Cases({rows[0]: state}, cases.space, cases.inputs)
        cases.rows, cases.frames = rows, np.array([first])
    return audit(surrogate.on(problem.with_cases(cases)), Focus())


def _on_one_run(surrogate: Surrogate, run: int) -> Surrogate:
    """The surrogate with that run as its only case, in the scales of the whole test set."""
    problem, cases = surrogate.problem, surrogate.problem.cases
    if isinstance(cases, RunCases):
        cases = cases.starts(cases.run_count, [0])
    if run >= len(cases):
        raise RequestError(f"run must be from 0 to {len(cases) - 1}, got {run}")
    return surrogate.on(problem.with_cases(cases.subset([run])))
