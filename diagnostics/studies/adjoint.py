"""Gradients through many steps, as data assimilation and control use them."""

from typing import Any

import numpy as np

from ...core.arrays import Array, State
from ...core.space import Space
from ...core.trees import Tree
from ...errors import RequestError
from ...problems.surrogate import Surrogate
from ...wording import plural
from ..audit.responses import worst_of
from ..grades.forecast import steps_before, valid_steps
from ..grades.motion import anomaly_errors, parts_of, yardsticks_of
from ..grades.scale import FAIR
from ..grades.summary import summary_of
from ..table import Table
from ..work import Work, as_part, reported
from .gradients import (
    Gradients,
    compared,
    first_guess,
    gradients,
    misfit_seed,
    model_start,
    true_start,
)
from .limits import check_size
from .study import Measurement, Plot, Point, Scope, Study, endings

USEFUL_COSINE = 0.9
MAX_STEPS = 2000
# Through a hidden state, each step's gradient takes a sweep of its own.
MAX_HIDDEN_STEPS = 100


def _settings(scope: Scope, point: Point) -> dict[str, Any]:
    asked = scope.settings
    if (steps := asked.steps or 10) > MAX_STEPS:
        raise RequestError(f"an adjoint takes up to {MAX_STEPS:,} steps, got {steps:,}")
    if point.model.hidden and steps > MAX_HIDDEN_STEPS:
        raise RequestError(
            f"an adjoint through a hidden state takes up to {MAX_HIDDEN_STEPS} steps, got {steps:,}"
        )
    definition, framing = point.asked.definition, point.model.framing
    check_size(definition, framing, steps, held=4 * steps, measured=asked.contexts or 1)
    return {"steps": steps, "objective": asked.objective} if asked.objective else {"steps": steps}


def _measure(surrogate: Surrogate, point: Point) -> Work[Measurement]:
    surrogate = surrogate.on(surrogate.problem.from_the_start())
    problem, space = surrogate.problem, surrogate.problem.domain
    steps, count, objective = point.settings["steps"], len(problem.cases), point.objective_gradient
    is_misfit = point.settings.get("objective") == "misfit"
    moving: list[dict[str, Array]] = []
    # A state at rest has no true gradient, and so says nothing.
    at_rest: list[dict[str, Array]] = []
    ended: dict[str, str | None] = {"model": None, "truth": None}

    def plain_seed(_: int, state: State) -> State:
        return space.physical(objective(state)) if objective else space.anomalies(state)

    def so_far() -> Measurement:
        done = min(len(row["cosine"]) for row in moving + at_rest)
        rows = moving or at_rest
        samples = {name: np.array([row[name][:done] for row in rows]) for name in rows[0]}
        others = {"is_blind": not (objective or is_misfit)}
        return Measurement({"step": np.arange(1, done + 1)}, samples, ended=ended, others=others)

    for case in range(count):
        state = first_guess(problem, case) if is_misfit else problem.cases[case]
        seed = misfit_seed(surrogate, case, steps) if is_misfit else plain_seed
        starts = model_start(surrogate, [case], [state]), true_start(surrogate, case, state)
        first = starts[1].run.frame[0]
        found: list[Gradients] = []
        for who, start in zip(ended, starts, strict=True):
            sweep = as_part(gradients(start, steps, [seed]), 2 * case + len(found), 2 * count)
            found += yield from reported(sweep, so_far if case else None)
            ended[who] = ended[who] or start.run.ended
        learned, exact = found
        row = compared(learned, exact) | {"anomaly_error": _errors(space, first, learned, exact)}
        is_zero = len(exact.logs) and not exact.logs[0] > np.log(1e-12 * space.typical_norm)
        (at_rest if is_zero and not objective else moving).append(row)
    return so_far()


def _errors(space: Space, first: State, learned: Gradients, exact: Gradients) -> Array:
    """The anomaly error of the model's state at each step."""
    motion = summary_of(space, np.array([[first, *exact.states]])).motion
    yardsticks = yardsticks_of(space, motion)[0]
    pairs = zip(learned.states, exact.states, strict=False)
    return np.array(
        [worst_of(anomaly_errors(parts_of(space, a - b), yardsticks)) for a, b in pairs]
    )


def _finish(table: Table, measurements: list[Measurement], point: Point) -> Tree:
    useful = int(steps_before(~(table.column("cosine") >= USEFUL_COSINE)))
    span = f"all {plural(useful)}" if useful == point.settings["steps"] else plural(useful)
    notes = [f"The gradient's cosine with the true one stays above {USEFUL_COSINE} for {span}."]
    valid = int(valid_steps(table.column("anomaly_error")))
    if valid < useful and measurements[0].others["is_blind"]:
        notes.append(
            f"Do not trust that: from step {valid + 1} the model's state is over {FAIR:.0%} "
            'off, and the default objective ½‖u‖² is blind to errors of phase. objective="misfit" '
            "is not."
        )
    notes += [f"{end}, so the table ends there." for end in endings(measurements)]
    return {"summary": {"useful_steps": useful}, "notes": notes}


STUDY = Study(
    "Adjoint",
    _measure,
    plots=[
        Plot(
            "step",
            "cosine",
            title="The adjoint's cosine",
            caption="The gradient through this many steps, against the true one; 1 is parallel.",
            log_y=False,
            level=USEFUL_COSINE,
            mark="useful_steps",
        ),
        Plot(
            "step",
            "norm_ratio",
            title="The adjoint's size",
            y_label="model / true",
            caption="Far from 1, a step along the model's gradient has the wrong length.",
            level=1,
        ),
    ],
    takes=("steps", "objective"),
    settings=_settings,
    units=lambda point: (4 * point.settings["steps"] + 1) * point.asked.definition.run_count,
    finish=_finish,
    summary=("useful_steps",),
    further_gates=("error",),
    contexts=1,
)
