"""Gradients through many steps, as data assimilation and control use them."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array, State, States, flat, norms
from ...core.trees import Tree
from ...errors import ModelError, RequestError
from ..problem.sample import given_shape
from ..problem.setup import Setup
from ..table import Table
from .request import Step
from .study import Plot, Progress, Reading, Study
from .trajectories import Side, checked_steps, endings, plural, sides, steps_before

if TYPE_CHECKING:
    from .plan import Plan

USEFUL_COSINE = 0.9
MAX_STEPS = 2000


def _settings(plan: "Plan", step: Step) -> dict[str, int]:
    if (steps := plan.request.steps or 10) > MAX_STEPS:
        raise RequestError(f"an adjoint takes up to {MAX_STEPS:,} steps, got {steps:,}")
    return {
        "steps": checked_steps(plan, step, steps, held=4 * steps + given_shape(step.request)[0])
    }


def _measure(setup: Setup, step: Step) -> Progress:
    def seed(state: State) -> State:
        own = setup.objective_gradient
        return own(state * setup.unit) * setup.unit if own else state

    steps, (model, true) = step.settings["steps"], sides(setup)
    rows: list[Array] = []
    ended: dict[str, str | None] = {"model": None, "truth": None}

    def reading() -> Reading:
        done = min(row.shape[1] for row in rows)
        cosine, norm_ratio = np.stack([row[:, :done] for row in rows], axis=1)
        samples = {"cosine": cosine, "norm_ratio": norm_ratio}
        return {"at": {"step": np.arange(1, done + 1)}, "samples": samples, "ended": ended}

    for index in range(len(true.starts)):
        found = []
        for name, side in (("model", model), ("truth", true)):
            alone = Side(side.operator, [side.starts[index]], side.slides)
            found.append((yield from _gradients(alone, steps, seed)))
            ended[name] = ended[name] or alone.ended
        done = min(len(logs) for _, logs in found)
        (learned, learned_logs), (exact, exact_logs) = ((g[:done], s[:done]) for g, s in found)
        cosine = np.clip((flat(learned) * flat(exact)).sum(axis=1), -1, 1)
        defined = np.where(np.isfinite(exact_logs), 1, np.nan)
        rows.append(defined * np.array([cosine, np.exp(learned_logs - exact_logs)]))
        yield reading


def _gradients(
    side: Side, steps: int, seed: Callable[[State], State]
) -> Generator[None, None, tuple[States, Array]]:
    """For each s, the gradient at unit size and the logarithm of its norm.

    One sweep backwards serves every s: each step adds its own gradient to those being pulled.
    """
    states = [side.states[0]]
    while side.steps < steps and side.advance():
        states.append(side.states[0])
        yield None
    gradients, logs = np.zeros((side.steps, *states[0].shape)), np.zeros(side.steps)
    for s in reversed(range(side.steps)):
        newest = gradients[s, -1] if side.slides else gradients[s]
        try:
            newest[:] = seed(side.newest(states[s + 1]))
            _normalise(gradients[s : s + 1], logs[s : s + 1])
            gradients[s:] = side.operator.linearize(states[s]).pull(gradients[s:])
        except ModelError:
            if not (s and side.ended):  # only the last steps before a blow-up are excused
                raise
            gradients[s:] = np.nan
        _normalise(gradients[s:], logs[s:])
        yield None
    pulled = side.starts[0].pull(gradients) if side.steps else gradients
    _normalise(pulled, logs)
    return pulled, logs


def _normalise(gradients: States, logs: Array) -> None:
    """In place, so that no length of run overflows them."""
    sizes = norms(gradients)
    gradients.T[:] /= np.where(sizes > 0, sizes, 1)
    logs += np.log(sizes)


def _finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    useful = steps_before(~(table.column("cosine") >= USEFUL_COSINE))
    span = f"{'all ' * (useful == step.settings['steps'])}{plural(useful)}"
    notes = [f"The gradient's cosine with the true one stays above {USEFUL_COSINE} for {span}."]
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
    takes=("steps",),
    settings=_settings,
    ticks=lambda step: (4 * step.settings["steps"] + 1) * given_shape(step.request)[0],
    finish=_finish,
    summary=("useful_steps",),
    contexts=1,
)
