"""Errors along a run of many steps, and the step where trust ends."""

from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array, State, norms
from ...core.trees import Tree, combine, mean
from ...models.prompts import Stream
from ..problem.sample import given_shape
from ..problem.setup import Setup
from ..table import Table
from .request import Step
from .study import Plot, Progress, Reading, Study
from .trajectories import Side, checked_steps, plural, sides, steps_before

if TYPE_CHECKING:
    from .plan import Plan

VALID_ERROR = 0.3
_DIRECTIONS = 4
_COLUMNS = ("prediction_error", "tangent_error", "energy_ratio", "absolute_error")
# A truth that has decayed to this share of its first size is near the rounding of float32.
_DECAYED = 1e-6
_KEPT_VALUES, _KEPT_FRAMES = 2**17, 256
_KEPT_POINTS = {1: 512, 2: 128, 3: 32}


def _settings(plan: "Plan", step: Step) -> dict[str, int]:
    held = 2 * (1 + _DIRECTIONS) * given_shape(step.request)[0]
    return {"steps": checked_steps(plan, step, 50, held=held)}


class _Film:
    """Evenly spaced frames of one state's two runs. When it is full, every other one goes."""

    def __init__(self, setup: Setup) -> None:
        grid = setup.grid
        thin = [slice(None, None, -(-n // _KEPT_POINTS[grid.dimensions])) for n in grid.shape]
        self._thin, self._unit, self._stride = (..., *thin), setup.unit, 1
        self._axes = [axis[each].tolist() for axis, each in zip(setup.axes, thin, strict=True)]
        self._frames: dict[int, Array] = {}

    def add(self, step: int, model: State, true: State) -> None:
        if step % self._stride == 0:
            self._frames[step] = (np.array([model, true]) * self._unit)[self._thin]
        if len(self._frames) > np.clip(2 * _KEPT_VALUES // self._frames[0].size, 8, _KEPT_FRAMES):
            self._stride *= 2
            self._frames = {s: f for s, f in self._frames.items() if s % self._stride == 0}

    def frames(self) -> Tree:
        model, true = np.array([*self._frames.values()]).swapaxes(0, 1)
        return {"step": [*self._frames], "axes": self._axes, "model": model, "true": true}


def _measure(setup: Setup, step: Step) -> Progress:
    model, true = both = sides(setup)
    directions = setup.spectrum.draw(Stream.DIRECTIONS.seeded(0), _DIRECTIONS)
    for side in both:
        side.directions = np.array([start.push(directions) for start in side.starts])
    first, shown, film = norms(true.states), step.request.shown or 0, _Film(setup)
    basis, rows = setup.basis, np.empty((step.settings["steps"], len(_COLUMNS) + 1, len(first)))
    energy, done = np.zeros((2, basis.shells.max() + 1)), 0
    # The directions are kept at size 1, and this is how large they would be.
    shrunk = np.ones(len(first))
    _rescale(model, true)

    def reading() -> Reading:
        steps, (*columns, judged) = np.arange(1, done + 1), rows[:done].transpose(1, 2, 0)
        spectra = energy / (max(done, 1) * len(first) * setup.grid.size)
        return {
            "at": {"step": steps, "time": steps * step.request.horizon},
            "samples": dict(zip(_COLUMNS, columns, strict=True)),
            "judged_error": judged.mean(axis=0),
            "ended": {"model": model.ended, "truth": true.ended},
            "fields": film.frames(),
            "energy": {"model": spectra[0], "true": spectra[1]},
        }

    film.add(0, model.newest(model.states)[shown], true.states[shown])
    for row in rows:
        if not (true.advance() and model.advance()):
            break
        states = model.newest(model.states)
        apart, size = norms(states - true.states), norms(true.states)
        alive = np.where(size > _DECAYED * first, size, np.nan)
        shrunk *= _rescale(model, true)
        row[:] = (
            apart / alive,
            np.where(shrunk > _DECAYED, _tangent_error(model, true), np.nan),
            (norms(states) / alive) ** 2,
            apart / first,
            np.where(apart > 0, apart / np.maximum(size, _DECAYED * first), 0),
        )
        for total, values in zip(energy, (states, true.states), strict=True):
            total += np.bincount(basis.shells, (basis.coefficients(values) ** 2).sum(axis=0))
        film.add(done := done + 1, states[shown], true.states[shown])
        yield reading
    if done < len(rows):
        yield reading


def _rescale(model: Side, true: Side) -> Array:
    """Divide both sides' directions by the size of the true ones, which is returned."""
    if true.directions is None:
        return np.full(len(true.states), np.nan)
    sizes = norms(true.directions)
    for side in (model, true):
        if side.directions is not None:
            side.directions = (side.directions.T / np.where(sizes > 0, sizes, 1)).T
    return sizes


def _tangent_error(model: Side, true: Side) -> Array:
    if model.directions is None or true.directions is None:
        return np.full(len(true.states), np.nan)
    return norms(model.newest(model.directions) - true.directions)


def _finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    done, shortest = len(table.rows), min(readings, key=lambda each: len(each["judged_error"]))
    judged = np.array([each["judged_error"][:done] for each in readings], dtype=float).mean(axis=0)
    valid, ended = steps_before(~(judged <= VALID_ERROR)), shortest["ended"]
    notes = [f"The prediction stays within {VALID_ERROR:.0%} of the truth for {plural(valid)}."]
    if valid == done and not ended["model"]:
        notes = [f"The prediction is within {VALID_ERROR:.0%} of the truth for all {plural(done)}."]
    notes += [f"The {side} {why}, so the table ends there." for side, why in ended.items() if why]
    if (alive := steps_before(np.isnan(table.column("prediction_error")))) < done:
        notes.append(
            f"From step {alive + 1} the truth is under {_DECAYED:g} of its first size, so relative "
            "errors are undefined; absolute_error, over that first size, still holds."
        )
    energy = combine([each["energy"] for each in readings], mean)
    return {
        "summary": {"valid_steps": valid, "blew_up_at": done + 1 if ended["model"] else None},
        "notes": notes,
        "fields": readings[0]["fields"],
        "spectra": {"k": np.arange(len(energy["true"])), "energy": energy},
    }


STUDY = Study(
    "Rollout",
    _measure,
    plots=[
        Plot(
            "time",
            {"prediction_error": "state", "tangent_error": "perturbations"},
            title="Error against time",
            y_label="relative error",
            caption="Both runs start from one state; trust ends where the state is 30% off.",
            level=VALID_ERROR,
            mark="valid_steps",
        ),
        Plot(
            "time",
            "energy_ratio",
            title="Energy against time",
            y_label="model / true",
            caption="Above 1 the model gains energy that the equation does not.",
            level=1,
            mark="valid_steps",
        ),
    ],
    takes=("steps",),
    settings=_settings,
    ticks=lambda step: step.settings["steps"],
    finish=_finish,
    summary=("valid_steps", "blew_up_at"),
    contexts=1,
)
