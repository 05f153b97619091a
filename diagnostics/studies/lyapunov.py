"""Lyapunov spectra: the rates at which perturbations grow or decay along a long run."""

import numpy as np

from ...core.arrays import Array
from ...core.tensors import library_of, to_numpy
from ...core.trees import Tree
from ...errors import RequestError
from ...models.prompts import Stream
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..table import Table
from .request import Settings, Step
from .scope import Scope
from .study import Plot, Progress, Reading, Study
from .trajectories import (
    Side,
    checked_steps,
    endings,
    first_frames,
    model_side,
    plural,
    run_count,
    true_side,
)

_BLOCKS = 10


def _settings(scope: Scope, step: Step) -> Settings:
    request, size = scope.request, step.request.grid.size
    if (exponents := request.exponents or min(10, size)) > size:
        raise RequestError(f"a state of {size} values has {size} exponents, not {exponents}")
    if scope.cards[0].history and not step.request.has_solver and step.request.data is None:
        raise RequestError("a model with a history needs its first frames from `data` or a `truth`")
    held = 2 * (1 + exponents) * run_count(step.request)
    steps = checked_steps(scope, step, 500, held=held, measured=-(-exponents // 8))
    spin_up = steps // 5 if request.spin_up is None else request.spin_up
    return {"steps": steps, "exponents": exponents, "spin_up": spin_up}


class _Growth:
    """An orthonormal set that one side carries, and log |R_ii| of each of its steps."""

    def __init__(self, side: Side, settings: Settings) -> None:
        self.side, self._spin_up = side, settings["spin_up"]
        count, shape = settings["exponents"], side.states.shape
        self._logs = np.empty((settings["spin_up"] + settings["steps"], shape[0], count))
        self._done, self._first = 0, side.states
        side.stays_on_device = True
        self._noise = 0.0
        drawn = Stream.DIRECTIONS.seeded(0).standard_normal((count, *shape[1:]))
        side.directions = np.array([drawn] * shape[0])
        self._orthonormalise()

    def advance(self) -> None:
        side = self.side
        if not side.ended and side.advance() and side.directions is None:
            side.ended = f"could not be differentiated at step {side.steps}"
        if not side.ended:
            self._noise = (
                self._noise
                or next(side.operator_at(0).linearize_each(self._first)).derivation.noise
            )
            self._logs[self._done] = np.log(np.maximum(self._orthonormalise(), 1e-300))
            self._done += 1

    def _orthonormalise(self) -> Array:
        assert (directions := self.side.directions) is not None
        columns = directions.reshape(*directions.shape[:2], -1).swapaxes(1, 2)
        if getattr(columns, "is_mps", False):  # which has no QR
            columns = to_numpy(columns)
        q, r = library_of(columns).linalg.qr(columns)
        self.side.directions = q.swapaxes(1, 2).reshape(directions.shape)
        return np.asarray(np.abs(np.diagonal(to_numpy(r), axis1=1, axis2=2)))

    def samples(self) -> Array:
        """Exponents per step, for each state and each block of its run."""
        # A run that is cut short gives the same share of its steps to the spin-up.
        logs = self._logs[self._done * self._spin_up // len(self._logs) : self._done]
        if not len(logs):
            return np.full((1, self._logs.shape[2]), np.nan)
        order = np.argsort(-logs.mean(axis=0), axis=1)
        logs = np.take_along_axis(logs, order[None], axis=2)
        whole = logs.mean(axis=0)
        blocks = np.array([b.mean(axis=0) for b in np.array_split(logs, min(_BLOCKS, len(logs)))])
        blocks += whole - blocks.mean(axis=0)  # blocks may differ in length by one step
        # What shrinks to rounding in one step has a rate that nobody can measure.
        resolved = whole > np.maximum(whole[:, :1], 0) + np.log(self._noise)
        return np.where(resolved, blocks, np.nan).reshape(-1, logs.shape[2])


def _measure(setup: Setup, step: Step) -> Progress:
    setup = setup.from_the_start()
    frames = first_frames(setup, cases := np.arange(len(setup.sample)))
    model = _Growth(
        model_side(setup, setup.operator(prompt_of(setup)), cases, frames), step.settings
    )
    true = _Growth(true_side(setup, cases, frames), step.settings)
    is_solved = setup.request.has_solver

    def reading() -> Reading:
        horizon = step.request.horizon
        return {
            "at": {"index": np.arange(1, step.settings["exponents"] + 1)},
            "samples": {"model": model.samples() / horizon, "true": true.samples() / horizon},
            "ended": {"model": model.side.ended, "truth": true.side.ended},
        }

    for _ in range(_ticks(step)):
        if is_solved:
            true.advance()
        model.advance()
        yield reading


def _ticks(step: Step) -> int:
    return step.settings["spin_up"] + step.settings["steps"]


def kaplan_yorke(exponents: Array) -> float | None:
    """The dimension at which volumes stop growing; None if these exponents do not reach it."""
    sums = np.r_[0, np.cumsum(exponents)]
    if not (past := np.flatnonzero(sums < 0)).size:
        return None
    whole = past[0] - 1
    return float(whole + sums[whole] / -exponents[whole])


def _finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    model, true = table.column("model"), table.column("true")
    unit = "unit of time" if step.request.horizon != 1 or step.request.equation else "step"
    notes = []
    if np.isfinite([model[0], true[0]]).all():
        notes.append(
            f"The largest exponent is {model[0]:.3g} per {unit}; the truth's is {true[0]:.3g}."
        )
    elif np.isfinite(model[0]) and not step.request.has_solver:
        notes.append(
            f"The largest exponent is {model[0]:.3g} per {unit}. A solver as `truth` would give "
            "the true ones."
        )
    notes += [f"{end}; its exponents are those of the run until then." for end in endings(readings)]
    if lost := int(np.isnan(model + true if step.request.has_solver else model).sum()):
        notes.append(
            f"For {plural(lost, 'exponent')} a side is undefined: its run ended, or its direction "
            "shrinks to rounding in one step."
        )
    summary = {"dimension_model": kaplan_yorke(model), "dimension_true": kaplan_yorke(true)}
    return {"summary": summary, "notes": notes}


STUDY = Study(
    "Lyapunov spectra",
    _measure,
    plots=[
        Plot(
            "index",
            {"model": "model", "true": "true"},
            title="Lyapunov spectra",
            y_label="exponent per unit time",
            caption="How fast perturbations grow or decay; bands are the spread over the run.",
            log_y=False,
            level=0,
        )
    ],
    takes=("steps", "exponents", "spin_up"),
    settings=_settings,
    ticks=_ticks,
    finish=_finish,
    summary=("dimension_model", "dimension_true"),
    contexts=1,
    needs_solver=False,
)
