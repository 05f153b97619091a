"""Errors along a run of many steps, and the step where trust ends."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tally, Tree, combine, mean
from ...errors import RequestError
from ...problems.surrogate import Surrogate
from ...wording import plural
from ..grades.forecast import steps_before, valid_steps
from ..grades.motion import anomaly_errors
from ..grades.scale import FAIR
from ..table import Table
from ..work import Progress, Work
from .forecasts import Forecasts
from .limits import forecast_steps
from .scores import BANDS
from .study import Measurement, Plot, Point, Scope, Study

CORRELATED = 0.8
_TAKES = ("steps", "tangents", "threshold", "members")
_COLUMNS = (
    *("prediction_error", "tangent_error", "energy_ratio", "absolute_error", "anomaly_error"),
    *("correlation", *BANDS, "max_error", "mean_drift", "vrmse"),
)
_OF_AN_ENSEMBLE = ("spread", "error_of_mean", "crps")


def _settings(scope: Scope, point: Point) -> dict[str, Any]:
    asked, definition = scope.settings, point.asked.definition
    if asked.tangents and not definition.has_solver:
        raise RequestError("data has no tangents to compare; leave `tangents` out, or give `truth`")
    if asked.tangents:
        point.model.refuse_hidden("tangents along a run")
    steps = forecast_steps(definition, point.model.framing, asked, contexts=asked.contexts or 1)
    return {"steps": steps} | {
        name: value for name, value in asked.given().items() if name in _TAKES
    }


def _measure(surrogate: Surrogate, point: Point) -> Work[Measurement]:
    problem, members = surrogate.problem, point.settings.get("members", 1)
    has_tangents = problem.has_tangents and members == 1 and not point.model.hidden
    forecasts = Forecasts(
        surrogate.on(problem.from_the_start()),
        point.settings["steps"],
        members=members,
        tangents=point.settings.get("tangents", has_tangents),
        shown=point.asked.focus.shown or 0,
    )

    def so_far() -> Measurement:
        forecasts.score_so_far()
        return measurement_of(forecasts, forecasts.yardsticks())

    for done in forecasts.follow():
        yield Progress(done, so_far)
    return so_far()


def measurement_of(forecasts: Forecasts, yardsticks: Array) -> Measurement:
    """The scores until the first run ends, since the survivors would flatter the model."""
    problem, done, ended = forecasts.problem, forecasts.finite_steps, forecasts.ended
    if done < forecasts.length:
        ended = ended | {"model": f"gave NaN or infinity at step {done + 1}"}
    steps, space = np.arange(1, done + 1), problem.domain
    units = (1 if space.channels else space.scale[0] ** 2) / space.size
    spectra = units * (forecasts.energy / max(forecasts.frames, 1))
    return Measurement(
        {"step": steps, "time": steps * problem.definition.horizon},
        tallies={name: np.array(each) for name, each in _tallies(forecasts, yardsticks).items()},
        ended=ended,
        others={
            "at_rest": not forecasts.motion.moves.any(),
            "is_random": forecasts.surrogate.operator.is_random,
            "fields": forecasts.snapshots.frames(),
            "energy": {"model": spectra[0], "true": spectra[1]},
        },
    )


def _tallies(forecasts: Forecasts, yardsticks: Array) -> dict[str, Tally]:
    """Each column's mean and spread at each step, over the runs and their members."""
    space, done = forecasts.problem.domain, forecasts.finite_steps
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


def _finish(table: Table, measurements: list[Measurement], point: Point) -> Tree:
    done, errors = len(table.rows), table.column("anomaly_error")
    ended = min(measurements, key=lambda each: len(each.labels["step"])).ended
    first = measurements[0].others
    limit = point.settings.get("threshold", FAIR)
    valid, is_undefined = int(valid_steps(errors, limit)), bool(done and np.isnan(errors).all())
    notes = [f"The prediction stays within {100 * limit:g}% of the truth for {plural(valid)}."]
    within = f"The prediction is within {100 * limit:g}% of the truth"
    if valid == done < point.settings["steps"] and not any(ended.values()):
        notes = [f"{within} for the first {plural(done)}."]
    elif valid == done and not ended["model"]:
        notes = [f"{within} for all {plural(done)}."]
    if is_undefined:
        notes = ["The truth stays at rest, so there is nothing to set the errors against."]
    elif done and first["at_rest"]:
        notes.append("The truth stays at rest, so the errors are set against its spread.")
    notes += [f"The {who} {why}, so the table ends there." for who, why in ended.items() if why]
    is_random, members = first["is_random"], point.settings.get("members", 1)
    if is_random or members > 1:
        hint = " Give `members` for an ensemble." if members == 1 else ""
        notes.append(randomness(is_random) + hint)
    energy = combine([each.others["energy"] for each in measurements], mean)
    return {
        "summary": {
            "valid_steps": None if is_undefined else valid,
            "blew_up_at": done + 1 if ended["model"] else None,
            "correlated_steps": int(steps_before(table.column("correlation") < CORRELATED)),
        },
        "notes": notes,
        "fields": first["fields"],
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
    takes=_TAKES,
    settings=_settings,
    units=lambda point: point.settings["steps"],
    finish=_finish,
    summary=("valid_steps", "blew_up_at", "correlated_steps"),
    further_gates=(*_COLUMNS, *_OF_AN_ENSEMBLE),
    contexts=1,
    needs_solver=False,
)
