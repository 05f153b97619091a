"""Gradients through many steps, as data assimilation and control use them."""

import numpy as np

from ...core.arrays import Array, State
from ...core.trees import Tree
from ...errors import RequestError
from ..audit.responses import worst_of
from ..grades.forecast import steps_before, valid_steps
from ..grades.motion import anomaly_errors, parts_of, yardsticks_of
from ..grades.scale import FAIR
from ..grades.summary import summary_of
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..table import Table
from .gradients import Gradients, compared, displaced, gradients, misfit_seed, sides_from
from .request import Settings, Step
from .scope import Scope
from .study import Plot, Progress, Reading, Study
from .trajectories import checked_steps, endings, plural, run_count

USEFUL_COSINE = 0.9
MAX_STEPS = 2000


def _settings(scope: Scope, step: Step) -> Settings:
    if (steps := scope.request.steps or 10) > MAX_STEPS:
        raise RequestError(f"an adjoint takes up to {MAX_STEPS:,} steps, got {steps:,}")
    objective = {"objective": scope.request.objective} if scope.request.objective else {}
    return {"steps": checked_steps(scope, step, steps, held=4 * steps), **objective}


def _measure(setup: Setup, step: Step) -> Progress:
    setup = setup.from_the_start()
    space, steps, own = setup.domain, step.settings["steps"], setup.objective_gradient
    model, is_misfit = setup.operator(prompt_of(setup)), step.settings.get("objective") == "misfit"
    rows: list[dict[str, Array]] = []
    ended: dict[str, str | None] = {"model": None, "truth": None}

    def plain_seed(_: int, state: State) -> State:
        return space.physical(own(state)) if own else space.anomalies(state)

    def reading() -> Reading:
        done = min(len(row["cosine"]) for row in rows)
        # A state at rest has no true gradient, and so says nothing.
        moving = [row for row in rows if not row["is_at_rest"]] or rows
        samples = {
            name: np.array([row[name][:done] for row in moving])
            for name in ("cosine", "norm_ratio", "error", "anomaly_error")
        }
        is_blind = not (own or is_misfit)
        return {
            "at": {"step": np.arange(1, done + 1)},
            "samples": samples,
            "ended": ended,
            "is_blind": is_blind,
        }

    for case in range(len(setup.sample)):
        state = displaced(setup, case) if is_misfit else setup.sample[case]
        seed = misfit_seed(setup, case, steps) if is_misfit else plain_seed
        found: list[Gradients] = []
        sides = sides_from(setup, model, case, state)
        first = sides[1][0].states[0]
        for name, (side, start) in zip(ended, sides, strict=True):
            found.append((yield from gradients(side, start, steps, seed)))
            ended[name] = ended[name] or side.ended
        learned, exact = found
        motion = summary_of(space, np.array([[first, *exact.states]])).motion
        apart = [
            worst_of(anomaly_errors(parts_of(space, a - b), yardsticks_of(space, motion)[0]))
            for a, b in zip(learned.states, exact.states, strict=False)
        ]
        is_at_rest = len(exact.logs) and not (exact.logs > np.log(1e-12 * space.typical_norm))[0]
        rows.append(
            compared(learned, exact)
            | {"anomaly_error": np.array(apart), "is_at_rest": np.array(is_at_rest and not own)}
        )
        yield reading


def _finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    useful = int(steps_before(~(table.column("cosine") >= USEFUL_COSINE)))
    span = f"{'all ' * (useful == step.settings['steps'])}{plural(useful)}"
    notes = [f"The gradient's cosine with the true one stays above {USEFUL_COSINE} for {span}."]
    valid = int(valid_steps(table.column("anomaly_error")))
    if valid < useful and readings[0]["is_blind"]:
        notes.append(
            f"Do not trust that: from step {valid + 1} the model's state is over {FAIR:.0%} "
            'off, and the default objective ½‖u‖² is blind to errors of phase. objective="misfit" '
            "is not."
        )
    notes += [f"{end}, so the table ends there." for end in endings(readings)]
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
    ticks=lambda step: (4 * step.settings["steps"] + 1) * run_count(step.request),
    finish=_finish,
    summary=("useful_steps",),
    further_gates=("error",),
    contexts=1,
)
