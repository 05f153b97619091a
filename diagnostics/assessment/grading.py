"""From the measurements to the card."""

import numpy as np

from ...core.arrays import Array, State
from ...core.trees import Tree
from ...formats.runs import Runs
from ...problems.predictions import SavedPredictions
from ...problems.specification import Specification
from ..grades.scale import FAIR
from ..record import Record
from ..sections import plain
from ..studies import rollout
from ..studies.result import StudyResult
from ..studies.snapshots import Snapshots
from ..studies.study import Point
from ..studies.tables import result_of
from .advice import Adviser, RunAdviser
from .card import RULES, Assessment
from .heading import how_it_was_read, title_of
from .long_runs import LongRuns
from .measuring import MapMeasurements, Measurements, RunMeasurements
from .per_run import runs_of_a_map, runs_of_a_stepper, where_to_trust
from .quantity_grades import limited_by, sections_of
from .uses import NOT_REACHED, Graded, forecast, gradients, outputs, physics

# Findings of the audit that also bear on the card's own numbers.
_DOUBTS = (
    "inexact",
    "constant_channel",
    "hidden_state_fixed",
    "gradient_mismatch",
    "imprecise_jacobian",
    "low_precision",
)
_DETACHED = (
    "Autograd misses a part of the gradient through the hidden state, as it does after "
    "`h.detach()`. The grade is for finite differences, and your own gradients would be wrong."
)
_CHANGES_SIGN = (
    "Gradients are taken at displaced states, and there a positive field turned negative. If it "
    "must stay positive, as a permeability must, give its logarithm in its place."
)


def card_of(found: Measurements) -> Assessment:
    problem, audit, model = found.problem, found.audit, found.surrogate.model.metadata
    record = Record.of_surrogate(found.surrogate, found.focus).withheld()
    if isinstance(found, RunMeasurements):
        graded, parts = _of_a_stepper(found, record)
    else:
        assert isinstance(found, MapMeasurements)
        graded, parts = _of_a_map(found)
    graded = limited_by(found.quantities, graded, is_map=not problem.dt)
    graded = {name: graded.get(name, NOT_REACHED) for name in found.uses}
    parts["quantities"] = sections_of(found.quantities)
    scores = {name: value for each in graded.values() for name, value in each.scores.items()}
    if audit:
        scores |= audit.metrics.model_dump(include={"compounded_error", "tangent_error"})
    parts["derivatives"] = {k: v for each in found.gradients for k, v in each.derivatives().items()}
    data = problem.given.fields.get("data")
    noun = "run" if problem.is_stepper else "case"
    return Assessment(
        title=title_of(found.surrogate, len(problem.from_the_start().cases)),
        read=how_it_was_read(found),
        data_file=data.file_name if isinstance(data, Runs) else "",
        axis_names=[*data.axis_names] if isinstance(data, Runs) else [],
        rules=RULES,
        partial=bool(found.unfinished),
        uses={name: each.use() for name, each in graded.items()},
        trust=where_to_trust(parts["runs"], parts["inputs"], noun),
        notes=_notes(found),
        settings=found.settings.given(),
        fixed=record.that_applied(model),
        models={model.name: model.sha256},
        audit=audit.model_copy(update={"request": record}) if audit else None,
        **plain(parts | {"scores": scores}),
    )


def _of_a_map(found: MapMeasurements) -> tuple[dict[str, Graded], Tree]:
    adviser, errors = Adviser(found), np.nan_to_num(found.outputs["error"])
    graded = {
        "forecast": outputs(found, adviser),
        "physics": physics(found, adviser),
    } | _gradients(found, adviser)
    assert found.outputs.worst
    runs, inputs = runs_of_a_map(found)
    return graded, {
        "runs": runs,
        "inputs": inputs,
        "worst_output": _fields(found, *found.outputs.worst[1:], errors.max(axis=0)),
        "gradient": adviser.worst_gradient.spectrum() if found.gradients else None,
    }


def _of_a_stepper(found: RunMeasurements, record: Record) -> tuple[dict[str, Graded], Tree]:
    space, forecasts = found.problem.domain, found.forecasts
    long_runs = LongRuns(found, found.free) if found.free else None
    table = _rollout_of(found, record)
    adviser = RunAdviser(found, table, long_runs.spectra if long_runs else None)
    graded = {"forecast": forecast(found, adviser), "physics": physics(found, adviser)}
    graded |= _gradients(found, adviser)
    if long_runs:
        graded["stability"] = long_runs.stability(adviser)
        graded["statistics"] = long_runs.statistics(adviser)
    runs, inputs = runs_of_a_stepper(found)
    shown = forecasts.worst_errors[:, [found.shown]]
    parts: Tree = {
        "runs": runs,
        "inputs": inputs,
        "rollout": table,
        "shown": {
            "run": found.pieces.runs[found.shown],
            "start": found.pieces.first_frames[found.shown] + forecasts.worst.start,
            "step": _telling_step(shown),
            "channel": np.flatnonzero(space.scored)[np.nan_to_num(shown).max(axis=(0, 1)).argmax()],
        },
        "persistence": forecasts.persistence,
        "free_run": found.free.curves() if found.free else None,
        "means": {"conserved": space.of_scored(found.kept.means), "drift": adviser.drifts},
        "growing": found.growing,
        "gradient": found.gradients[0].spectrum() if found.gradients else None,
    }
    if long_runs and long_runs.spectra:
        own, true = long_runs.spectra
        energy = {"model": own / (true.sum() or 1), "true": true / (true.sum() or 1)}
        parts["spectrum"] = {"k": np.arange(len(true)), "energy": energy}
    if long_runs and long_runs.mean_maps:
        parts["time_means"] = _fields(found, *long_runs.mean_maps, long_runs.mean_errors)
    return graded, parts


def _gradients(found: Measurements, adviser: Adviser) -> dict[str, Graded]:
    if "gradients" not in found.uses or "gradients" in found.unfinished:
        return {}
    return {"gradients": gradients(found, adviser)}


def _telling_step(errors: Array) -> int:
    """Where a run's error first passes 30%, or else where it peaks."""
    curve = np.nan_to_num(errors).max(axis=(1, 2))
    return int(np.argmax(curve >= min(FAIR, curve.max()))) + 1


def _rollout_of(found: RunMeasurements, record: Record) -> StudyResult:
    """The worst forecasts, as `rollout` would give them."""
    model, forecasts = found.surrogate.model.metadata, found.forecasts
    asked = Specification(record, record, record)
    settings = {k: v for k, v in found.settings.given().items() if k in rollout.STUDY.takes}
    point = Point({}, model, asked, settings | {"tangents": False})
    measurement = rollout.measurement_of(forecasts.worst, forecasts.yardsticks)
    result = result_of("rollout", rollout.STUDY, [point], [measurement], [model])
    return result.model_copy(update={"fixed": record.that_applied(model)})


def _fields(found: Measurements, model: State, true: State, errors: Array) -> Tree:
    """Both fields, thinned for a picture, in the channel with the largest error."""
    space, weighting = found.problem.codomain, found.problem.weighting
    snapshots = Snapshots(space, weighting.output_basis_name)
    snapshots.add(0, model, true)
    return snapshots.of_channel(int(np.flatnonzero(space.scored)[errors.argmax()]))


def _notes(found: Measurements) -> list[str]:
    problem, notes = found.problem, [*found.notes]
    if any(each.changes_sign for each in found.gradients):
        notes.append(_CHANGES_SIGN)
    if any(each.is_detached for each in found.gradients):
        notes.append(_DETACHED)
    if (found.kept.bounds != found.bounds[problem.codomain.scored]).any():
        notes.append("The data itself passes `bounds`, so they are widened to take it in.")
    if problem.is_stepper and (
        found.surrogate.operator.is_random or (found.settings.members or 1) > 1
    ):
        notes.append(rollout.randomness(found.surrogate.operator.is_random))
    if found.saved:
        notes += _notes_on_saved(found.saved)
    findings = found.audit.findings if found.audit else ()
    notes += [each.text for each in findings if each.code.removeprefix("truth_") in _DOUBTS]
    return [*dict.fromkeys([*found.surrogate.assumptions, *notes, *problem.cases.notes])]


def _notes_on_saved(predictions: SavedPredictions) -> list[str]:
    saved = predictions.saved
    notes = ["The causes of its errors lie in its Jacobian, which takes the model itself."]
    if saved.given_frames > 1:
        notes.append(
            f"The first {saved.given_frames} frames equal the data's, so they count as given."
        )
    if saved.members > 1 and not predictions.problem.dt:
        notes.append(f"The mean of the {saved.members} members is graded.")
    return notes
