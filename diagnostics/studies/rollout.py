"""Errors along a run of many steps, and the step where trust ends."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...core.operator import Operator
from ...core.resident import like, stacked
from ...core.trees import Tree, combine, mean
from ...errors import RequestError
from ...models.prompts import Stream
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..table import Table, Tally
from .film import Film
from .request import Settings, Step
from .scope import Scope
from .scores import BANDS, DECAYED, ensemble_scores, scores
from .study import Plot, Progress, Reading, Study
from .trajectories import (
    Side,
    checked_steps,
    first_frames,
    model_side,
    plural,
    starts_of,
    steps_before,
    true_side,
)

VALID_ERROR, CORRELATED = 0.3, 0.8
_DIRECTIONS = 4
_COLUMNS = (
    *("prediction_error", "tangent_error", "energy_ratio", "absolute_error", "anomaly_error"),
    *("correlation", *BANDS, "max_error", "mean_drift"),
)
_OF_AN_ENSEMBLE = ("spread", "error_of_mean", "crps")
# The runs that go together hold this many values, and so do the frames that are scored together.
_BATCH_VALUES, _SCORED_VALUES = 2**18, 2**15


def _settings(scope: Scope, step: Step) -> Settings:
    request, members = scope.request, scope.request.members or 1
    if request.tangents and not step.request.has_solver:
        raise RequestError("data has no tangents to compare; leave `tangents` out, or give `truth`")
    steps = checked_steps(
        scope, step, 50, held=(1 + members) * (1 + _DIRECTIONS), measured=members, follows_data=True
    )
    own = {name: getattr(request, name) for name in ("tangents", "threshold", "members")}
    return {"steps": steps} | {name: value for name, value in own.items() if value is not None}


class _Tallies:
    """Each score's mean and spread at each step, over the runs so far."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._sums: dict[str, Tally] = {}
        self.energy: Array = np.zeros(())
        self.frames = 0

    def add(self, start: int, name: str, values: Array) -> None:
        """`values` has the shape (steps, runs)."""
        if name not in self._sums:
            self._sums[name] = Tally(*np.zeros((3, self._steps)))
        span = slice(start, start + len(values))
        merged = self._sums[name].part(span).joined(Tally.of(values.T))
        for whole, part in zip(self._sums[name], merged, strict=True):
            whole[span] = part

    def get(self, name: str, steps: int) -> Tally:
        return self._sums.get(name, Tally(*np.zeros((3, steps)))).part(slice(steps))

    def worst(self, name: str, channels: Array, steps: int) -> Tally:
        """At each step, the channel whose mean is the largest."""
        each = np.array([self.get(f"{name}_{channel}", steps) for channel in channels])
        worst = np.where(each[:, 0] > 0, each[:, 1], -np.inf).argmax(axis=0)
        return Tally(*each[worst, :, np.arange(steps)].T)


class _Batch:
    """Both sides' runs from a few states. Their frames wait until several can be scored at once."""

    def __init__(
        self, setup: Setup, model: Operator, cases: Array, settings: Settings, tallies: _Tallies
    ) -> None:
        self._setup, self._tallies, self._members = setup, tallies, settings.get("members", 1)
        # For each of the model's runs, the true one that it goes with.
        self._runs = np.arange(len(cases)).repeat(self._members)
        frames = first_frames(setup, cases)
        self.model, self.true = (
            model_side(setup, model, cases, frames, self._members),
            true_side(setup, cases, frames),
        )
        self.model.stays_on_device = self.true.stays_on_device = True
        self._first, self._scored = self.true.states, 0
        self._waiting: dict[str, list[Array]] = defaultdict(list)
        if settings.get("tangents", setup.request.has_solver and self._members == 1):
            directions = setup.spectrum.draw(Stream.DIRECTIONS.seeded(0), _DIRECTIONS)
            starts = [starts_of(setup, setup.history(case)) for case in cases]
            own, self.true.directions = (
                np.array([s.push(directions) for s in side]) for side in zip(*starts, strict=True)
            )
            self.model.directions = np.repeat(own, self._members, axis=0)
        # The directions are kept at size 1, and this is how large they would be.
        self._shrunk = np.ones(len(cases))
        self._rescale()

    def advance(self) -> bool:
        if not (self.true.advance() and self.model.advance()):
            return False
        self._shrunk = self._shrunk * self._rescale()
        self._waiting["model"].append(self.model.present(self.model.states))
        self._waiting["true"].append(self.true.states)
        self._waiting["tangent_error"].append(self._tangent_errors())
        if len(self._waiting["model"]) * math.prod(self.model.states.shape) >= _SCORED_VALUES:
            self.score()
        return True

    def score(self) -> None:
        if not self._waiting:
            return
        model, true, tangent_errors = map(stacked, self._waiting.values())
        true = like(true, model)
        space, members, tallies = self._setup.domain, self._members, self._tallies
        repeated = true[:, self._runs], self._first[self._runs]
        found = scores(space, self._setup.weighting.basis, model, *repeated)
        tallies.energy, tallies.frames = (
            tallies.energy + found.pop("energy"),
            tallies.frames + math.prod(model.shape[:2]),
        )
        for name, values in found.pop("channels").items():
            found |= {
                f"{name}_{c}": values[..., i] for i, c in enumerate(np.flatnonzero(space.scored))
            }
        if members > 1:
            found |= ensemble_scores(
                space, model.reshape(*true.shape[:2], members, *true.shape[2:]), true
            )
        for name, values in (found | {"tangent_error": tangent_errors}).items():
            tallies.add(self._scored, name, values)
        self._scored += len(model)
        self._waiting.clear()

    def _rescale(self) -> Array:
        """Divide both sides' directions by the size of the true ones, which is returned."""
        if self.true.directions is None:
            return np.array(np.nan)
        sizes = self._sizes(self.true.directions)
        divisors = np.where(sizes > 0, sizes, 1)
        for side, own in ((self.model, divisors[self._runs]), (self.true, divisors)):
            if side.directions is not None:
                shape = (-1, *[1] * (side.directions.ndim - 1))
                side.directions = side.directions / like(own.reshape(shape), side.directions)
        return sizes

    def _sizes(self, directions: Array) -> Array:
        """Of each run's directions together."""
        return np.linalg.norm(self._setup.domain.norms(directions), axis=1)

    def _tangent_errors(self) -> Array:
        model, true = self.model, self.true
        if model.directions is None or true.directions is None:
            return np.full(len(model.states), np.nan)
        own = model.present(model.directions)
        errors = self._sizes(own - like(true.directions, own)[self._runs])
        return np.where(self._shrunk[self._runs] > DECAYED, errors, np.nan)


def _measure(setup: Setup, step: Step) -> Progress:
    return measure_runs(setup.from_the_start(), setup.operator(prompt_of(setup)), step.settings)


def measure_runs(setup: Setup, model: Operator, settings: Settings) -> Progress:
    """A few runs at a time, so that memory does not grow with their number."""
    members, space, shown = settings.get("members", 1), setup.domain, setup.request.shown or 0
    batches = setup.sample.batches(_BATCH_VALUES // (members * setup.framing.window))
    batches.sort(key=lambda cases: shown not in cases)
    tallies, film, channels = _Tallies(settings["steps"]), Film(setup), np.flatnonzero(space.scored)
    # No run is followed past the step at which another one ended.
    length, ended, is_first = settings["steps"], {"model": None, "truth": None}, True

    def reading() -> Reading:
        batch.score()
        done = min(length, batch.model.steps) if is_first else length
        names = [
            *_COLUMNS,
            *(f"anomaly_error_{c}" for c in channels if space.channels),
            *_OF_AN_ENSEMBLE * (members > 1),
        ]
        found = {name: tallies.get(name, done) for name in names}
        found["anomaly_error"] = tallies.worst("anomaly_error", channels, done)
        steps, spectra = (
            np.arange(1, done + 1),
            tallies.energy / (max(tallies.frames, 1) * space.size),
        )
        spectra = np.broadcast_to(spectra, (2, setup.weighting.basis.shells.max() + 1))
        units = 1 if space.channels else space.scale[0] ** 2
        return {
            "at": {"step": steps, "time": steps * setup.request.horizon},
            "tallies": {name: np.array(tally) for name, tally in found.items()},
            "judged_error": tallies.worst("judged", channels, done).defined_mean,
            "ended": ended,
            "is_random": model.is_random,
            "fields": film.frames(),
            "energy": {"model": units * spectra[0], "true": units * spectra[1]},
        }

    def film_frame() -> None:
        at = int(np.argmax(cases == shown))
        film.add(
            batch.model.steps,
            batch.model.present(batch.model.states)[at * members],
            batch.true.states[at],
        )

    taken = 0
    for index, cases in enumerate(batches):
        batch, is_first = _Batch(setup, model, cases, settings, tallies), index == 0
        if is_first:
            film_frame()
        while batch.model.steps < length and batch.advance():
            if is_first:
                film_frame()
            if (taken := taken + 1) % len(batches) == 0:
                yield reading
        batch.score()
        if batch.model.steps < length:
            length, ended = batch.model.steps, _endings(batch.model, batch.true)
    if length < settings["steps"]:
        yield reading


def _endings(model: Side, true: Side) -> Tree:
    return {"model": model.ended, "truth": true.ended}


def finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    done, shortest = len(table.rows), min(readings, key=lambda each: len(each["judged_error"]))
    judged = np.array([each["judged_error"][:done] for each in readings], dtype=float).mean(axis=0)
    limit, ended = step.settings.get("threshold", VALID_ERROR), shortest["ended"]
    valid = steps_before(judged > limit)
    notes = [f"The prediction stays within {100 * limit:g}% of the truth for {plural(valid)}."]
    within = f"The prediction is within {100 * limit:g}% of the truth"
    if valid == done < step.settings["steps"] and not any(ended.values()):
        notes = [f"{within} for the first {plural(done)}."]
    elif valid == done and not ended["model"]:
        notes = [f"{within} for all {plural(done)}."]
    if done and np.isnan(judged).all():
        notes = ["The truth stays at rest, so there is nothing to set the errors against."]
    notes += [f"The {side} {why}, so the table ends there." for side, why in ended.items() if why]
    if (alive := steps_before(np.isnan(table.column("anomaly_error")))) < done:
        notes.append(
            f"From step {alive + 1} the truth is under {DECAYED:g} of its first size, so relative "
            "errors are undefined; absolute_error, over that first size, still holds."
        )
    notes += randomness(readings[0]["is_random"], step.settings.get("members", 1))
    energy = combine([each["energy"] for each in readings], mean)
    return {
        "summary": {
            "valid_steps": None if done and np.isnan(judged).all() else valid,
            "blew_up_at": done + 1 if ended["model"] else None,
            "correlated_steps": steps_before(table.column("correlation") < CORRELATED),
        },
        "notes": notes,
        "fields": readings[0]["fields"],
        "spectra": {"k": np.arange(len(energy["true"])), "energy": energy},
    }


def randomness(is_random: bool, members: int) -> Iterator[str]:
    if is_random:
        yield "The model is random, and draws new noise at each step." + (
            " Give `members` for an ensemble." * (members == 1)
        )
    elif members > 1:
        yield "The model is not random, so all the members are the same."


STUDY = Study(
    "Rollout",
    _measure,
    plots=[
        Plot(
            "time",
            {"anomaly_error": "state", "tangent_error": "perturbations"},
            title="Error against time",
            y_label="relative error",
            caption="Both runs start from one state; trust ends where the state crosses the line.",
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
    takes=("steps", "tangents", "threshold", "members"),
    settings=_settings,
    ticks=lambda step: step.settings["steps"],
    finish=finish,
    summary=("valid_steps", "blew_up_at", "correlated_steps"),
    further_gates=(*_COLUMNS, *_OF_AN_ENSEMBLE),
    contexts=1,
    needs_solver=False,
)
