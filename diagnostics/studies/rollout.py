"""Errors along a run of many steps, and the step where trust ends."""

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tree, combine, mean
from ...errors import RequestError
from ..grades.forecast import steps_before, valid_steps
from ..grades.motion import WINDOW, anomaly_errors
from ..grades.scale import FAIR
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..table import Table, Tally
from .forecasts import DIRECTIONS, Forecasts
from .request import Settings, Step
from .scope import Scope
from .scores import BANDS
from .study import Plot, Progress, Reading, Study
from .trajectories import checked_steps, plural, recorded_steps

CORRELATED = 0.8
_COLUMNS = (
    *("prediction_error", "tangent_error", "energy_ratio", "absolute_error", "anomaly_error"),
    *("correlation", *BANDS, "max_error", "mean_drift", "vrmse"),
)
_OF_AN_ENSEMBLE = ("spread", "error_of_mean", "crps")


def settings_of(scope: Scope, step: Step, most_by_default: int | None = None) -> Settings:
    request, members = scope.request, scope.request.members or 1
    if request.tangents and not step.request.has_solver:
        raise RequestError("data has no tangents to compare; leave `tangents` out, or give `truth`")
    held = (1 + members) * (1 + DIRECTIONS)
    usual = recorded_steps(step.request, scope.cards[0].framing) or WINDOW
    usual = min(usual, most_by_default or usual)
    steps = checked_steps(scope, step, usual, held=held, measured=members, follows_data=True)
    own = {name: getattr(request, name) for name in ("tangents", "threshold", "members")}
    return {"steps": steps} | {name: value for name, value in own.items() if value is not None}


def _measure(setup: Setup, step: Step) -> Progress:
    members = step.settings.get("members", 1)
    forecasts = Forecasts(
        setup.from_the_start(),
        setup.operator(prompt_of(setup)),
        step.settings["steps"],
        members=members,
        tangents=step.settings.get("tangents", setup.request.has_solver and members == 1),
        shown=setup.request.shown or 0,
    )

    def reading() -> Reading:
        forecasts.score_so_far()
        return reading_of(forecasts, forecasts.yardsticks())

    for _ in forecasts.follow():
        yield reading
    if forecasts.length < forecasts.steps:
        yield reading


def reading_of(forecasts: Forecasts, yardsticks: Array) -> Reading:
    """The table ends with the first run that does, since the survivors would flatter the model."""
    space, done, ended = forecasts.setup.domain, forecasts.finite_steps, forecasts.ended
    if done < forecasts.length:
        ended = ended | {"model": f"gave NaN or infinity at step {done + 1}"}
    steps, spectra = np.arange(1, done + 1), forecasts.energy / max(forecasts.frames, 1)
    units = (1 if space.channels else space.scale[0] ** 2) / space.size
    return {
        "at": {"step": steps, "time": steps * forecasts.setup.request.horizon},
        "tallies": {name: np.array(each) for name, each in _tallies(forecasts, yardsticks).items()},
        "ended": ended,
        "at_rest": not forecasts.motion.moves.any(),
        "is_random": forecasts.model.is_random,
        "fields": forecasts.film.frames(),
        "energy": {"model": units * spectra[0], "true": units * spectra[1]},
    }


def _tallies(forecasts: Forecasts, yardsticks: Array) -> dict[str, Tally]:
    """Each column's mean and spread at each step, over the runs and their members."""
    space, done = forecasts.setup.domain, forecasts.finite_steps
    channels = [f"anomaly_error_{c}" for c in np.flatnonzero(space.scored) if space.channels]
    names = [*_COLUMNS, *channels]
    if forecasts.members > 1:
        names += _OF_AN_ENSEMBLE
    if not done:
        return dict.fromkeys(names, Tally(*np.zeros((3, 0))))
    found = {name: values[:done] for name, values in forecasts.scores.items()}
    whole = np.sqrt(np.nansum(yardsticks[..., 1] ** 2, axis=-1))[:, None, None]
    found |= dict(zip(BANDS, np.moveaxis(found["bands"] / whole, -1, 0), strict=True))
    for name in found.keys() & {"spread", "error_of_mean"}:
        found[name] = np.fmax.reduce(anomaly_errors(found[name], yardsticks[:, None]), axis=-1)
    errors = anomaly_errors(found["error"], yardsticks[:, None])
    found |= dict(zip(channels, np.moveaxis(errors, -1, 0), strict=False))
    worst = np.nansum(errors, axis=(1, 2)).argmax(axis=-1)
    found["anomaly_error"] = errors[np.arange(done), :, :, worst]
    return {name: Tally.of(found[name].reshape(done, -1).T) for name in names}


def finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    done, errors = len(table.rows), table.column("anomaly_error")
    ended = min(readings, key=lambda each: len(each["at"]["step"]))["ended"]
    limit = step.settings.get("threshold", FAIR)
    valid, is_undefined = int(valid_steps(errors, limit)), bool(done and np.isnan(errors).all())
    notes = [f"The prediction stays within {100 * limit:g}% of the truth for {plural(valid)}."]
    within = f"The prediction is within {100 * limit:g}% of the truth"
    if valid == done < step.settings["steps"] and not any(ended.values()):
        notes = [f"{within} for the first {plural(done)}."]
    elif valid == done and not ended["model"]:
        notes = [f"{within} for all {plural(done)}."]
    if is_undefined:
        notes = ["The truth stays at rest, so there is nothing to set the errors against."]
    elif done and readings[0]["at_rest"]:
        notes.append("The truth stays at rest, so the errors are set against its spread.")
    notes += [f"The {side} {why}, so the table ends there." for side, why in ended.items() if why]
    is_random, members = readings[0]["is_random"], step.settings.get("members", 1)
    if is_random or members > 1:
        hint = " Give `members` for an ensemble." if members == 1 else ""
        notes.append(randomness(is_random) + hint)
    energy = combine([each["energy"] for each in readings], mean)
    return {
        "summary": {
            "valid_steps": None if is_undefined else valid,
            "blew_up_at": done + 1 if ended["model"] else None,
            "correlated_steps": int(steps_before(table.column("correlation") < CORRELATED)),
        },
        "notes": notes,
        "fields": readings[0]["fields"],
        "spectra": {"k": np.arange(len(energy["true"])), "energy": energy},
    }


def randomness(is_random: bool) -> str:
    if is_random:
        return "The model is random, and draws new noise at each step."
    return "The model is not random, so all the members are the same."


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
            level=FAIR,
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
    settings=settings_of,
    ticks=lambda step: step.settings["steps"],
    finish=finish,
    summary=("valid_steps", "blew_up_at", "correlated_steps"),
    further_gates=(*_COLUMNS, *_OF_AN_ENSEMBLE),
    contexts=1,
    needs_solver=False,
)
