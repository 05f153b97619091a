"""Lyapunov spectra: the rates at which perturbations grow or decay along a long run."""

import math
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.tensors import library_of, to_numpy
from ...core.trees import Tree
from ...errors import RequestError
from ...models.prompts import Stream
from ...problems.surrogate import Surrogate
from ...problems.trajectory import Trajectory
from ...wording import plural
from ..table import Table
from ..work import Progress, Work
from .limits import check_size
from .study import Measurement, Plot, Point, Scope, Study, endings

_BLOCKS = 10


def _settings(scope: Scope, point: Point) -> dict[str, Any]:
    asked, definition = scope.settings, point.asked.definition
    size = definition.grid.size
    if (exponents := asked.exponents or min(10, size)) > size:
        raise RequestError(f"a state of {size} values has {size} exponents, not {exponents}")
    point.model.refuse_hidden("Lyapunov exponents")
    if point.model.history and not definition.has_solver and definition.data is None:
        raise RequestError("a model with a history needs its first frames from `data` or a `truth`")
    steps = asked.steps or 500
    held = 2 * (1 + exponents) * definition.run_count
    measured = math.ceil(exponents / 8) * (asked.contexts or 1)
    check_size(definition, point.model.framing, steps, held=held, measured=measured)
    spin_up = steps // 5 if asked.spin_up is None else asked.spin_up
    return {"steps": steps, "exponents": exponents, "spin_up": spin_up}


class _Growth:
    """An orthonormal set that is carried along some runs, and log |R_ii| of each of its steps."""

    def __init__(self, runs: Trajectory, point: Point) -> None:
        self.runs, self._spin_up = runs, point.settings["spin_up"]
        count, shape = point.settings["exponents"], runs.states.shape
        self._logs = np.empty((_total_steps(point), shape[0], count))
        self._done, self._first = 0, runs.states
        self._noise = 0.0
        drawn = Stream.DIRECTIONS.seeded(0).standard_normal((count, *shape[1:]))
        runs.directions, runs.on_device = np.array([drawn] * shape[0]), True
        self._orthonormalise()

    def advance(self) -> None:
        runs = self.runs
        if not runs.ended and runs.advance() and runs.directions is None:
            runs.ended = f"could not be differentiated at step {runs.steps}"
        if runs.ended:
            return
        if not self._noise:
            self._noise = next(runs.operator_at(0).linearize_each(self._first)).derivation.noise
        self._logs[self._done] = np.log(np.maximum(self._orthonormalise(), 1e-300))
        self._done += 1

    def _orthonormalise(self) -> Array:
        assert (directions := self.runs.directions) is not None
        columns = directions.reshape(*directions.shape[:2], -1).swapaxes(1, 2)
        if getattr(columns, "is_mps", False):  # which has no QR
            columns = to_numpy(columns)
        q, r = library_of(columns).linalg.qr(columns)
        self.runs.directions = q.swapaxes(1, 2).reshape(directions.shape)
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


def _measure(surrogate: Surrogate, point: Point) -> Work[Measurement]:
    surrogate = surrogate.on(surrogate.problem.from_the_start())
    problem, exponents = surrogate.problem, point.settings["exponents"]
    cases = np.arange(len(problem.cases))
    model = _Growth(surrogate.trajectory(cases), point)
    true = _Growth(surrogate.true_trajectory(cases), point) if problem.has_tangents else None

    def so_far() -> Measurement:
        samples = {
            "model": model.samples() / problem.definition.horizon,
            "true": true.samples() / problem.definition.horizon
            if true
            else np.full((1, exponents), np.nan),
        }
        ended = {"model": model.runs.ended, "truth": true.runs.ended if true else None}
        return Measurement({"index": np.arange(1, exponents + 1)}, samples, ended=ended)

    for step in range(_total_steps(point)):
        if true:
            true.advance()
        model.advance()
        yield Progress((step + 1) / _total_steps(point), so_far)
    return so_far()


def _total_steps(point: Point) -> int:
    return int(point.settings["spin_up"] + point.settings["steps"])


def kaplan_yorke(exponents: Array) -> float | None:
    """The dimension at which volumes stop growing; None if these exponents do not reach it."""
    sums = np.r_[0, np.cumsum(exponents)]
    if not (past := np.flatnonzero(sums < 0)).size:
        return None
    whole = past[0] - 1
    return float(whole + sums[whole] / -exponents[whole])


def _finish(table: Table, measurements: list[Measurement], point: Point) -> Tree:
    model, true = table.column("model"), table.column("true")
    definition = point.asked.definition
    unit = "unit of time" if definition.horizon != 1 or definition.equation else "step"
    notes = []
    if np.isfinite([model[0], true[0]]).all():
        notes.append(
            f"The largest exponent is {model[0]:.3g} per {unit}; the truth's is {true[0]:.3g}."
        )
    elif np.isfinite(model[0]) and not definition.has_solver:
        notes.append(
            f"The largest exponent is {model[0]:.3g} per {unit}. A solver as `truth` would give "
            "the true ones."
        )
    notes += [
        f"{end}; its exponents are those of the run until then." for end in endings(measurements)
    ]
    if lost := int(np.isnan(model + true if definition.has_solver else model).sum()):
        notes.append(
            f"For {plural(lost, 'exponent')} a value is undefined: its run ended, or its "
            "direction shrinks to rounding in one step."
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
    units=_total_steps,
    finish=_finish,
    summary=("dimension_model", "dimension_true"),
    contexts=1,
    needs_solver=False,
)
