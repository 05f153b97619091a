"""The forecast, the physics and the gradients: each one's grade, its sentence and its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.trees import Tree
from ...wording import plural
from ..grades.ensemble import Calibration
from ..grades.forecast import forecast_grade, mean_errors, run_errors, valid_steps
from ..grades.physics import Violation, physics_grade
from ..grades.scale import FAIR, GOOD, RANKS, Grade, grade_of
from ..wording import percent
from .advice import Advice, Adviser, RunAdviser
from .card import Use
from .measuring import MapMeasurements, Measurements, RunMeasurements
from .misfit_gradients import MisfitGradients

FAIR_GRADIENT = 0.5
_SUSPECT_SHARE = 0.4
_ROUNDING = 1e-9
# A gradient in float32 comes no closer.
_EXACT = 1e-4


@dataclass(frozen=True)
class Graded:
    grade: Grade | None
    text: str
    scores: Tree = field(default_factory=dict)
    advise: Callable[[], Advice] | None = None

    def use(self) -> Use:
        is_faulty = self.grade in ("fair", "poor")
        cause, next_step = self.advise() if self.advise and is_faulty else (None, None)
        return Use(grade=self.grade, text=self.text, cause=cause, next_step=next_step)


NOT_REACHED = Graded(None, "The work was stopped before this was measured.")


def outputs(found: MapMeasurements, adviser: Adviser) -> Graded:
    outputs, moves = found.outputs, found.outputs.variation.motion.moves.any()
    scores = {"vrmse": outputs["vrmse"].mean(), "crps": outputs["absolute"].mean(axis=0).max()}
    yardstick = "how they vary from case to case" if moves else "their spread"
    graded = graded_outputs(outputs["error"], yardstick, scores, adviser.forecast)
    if graded.grade == "good" and not moves:
        why = "But every case has the same output, so a model that ignores its input does as well."
        return Graded(None, f"{graded.text} {why}", graded.scores)
    return graded


def graded_outputs(
    errors: Array, yardstick: str, scores: Tree, advise: Callable[[], Advice]
) -> Graded:
    """A map's forecast, from each case's error in each channel, set against `yardstick`."""
    error = mean_errors(errors[None])[0]
    if np.isnan(error):
        return Graded(
            None, "The true outputs do not vary, so errors have nothing to be set against."
        )
    grade = forecast_grade(errors[None])
    text = f"The anomaly error of its outputs is {percent(error)}, beside {yardstick}."
    if error < GOOD and grade != "good":
        text += f" But in one case it is {percent(run_errors(errors[None]).max())}."
    return Graded(grade, text, {"anomaly_error": error} | scores, advise)


def forecast(found: RunMeasurements, adviser: RunAdviser) -> Graded:
    forecasts, limit = found.forecasts, (found.settings.threshold or FAIR)
    errors, curve = forecasts.worst_errors, mean_errors(forecasts.worst_errors)
    if np.isnan(curve).all():
        return Graded(None, "The true runs stay at rest, so errors have nothing to be set against.")
    valid, repeated = (int(valid_steps(each, limit)) for each in (curve, forecasts.persistence))
    scores = _forecast_scores(found) | {"valid_steps": valid, "persistence_steps": repeated}
    grade, steps = forecast_grade(errors), plural(len(curve))
    if len(forecasts.starts) > 1:
        steps += f", from the worst of {len(forecasts.starts)} starts"
    text = f"Its mean error stays under {100 * limit:g}% for {valid} of {steps}."
    if valid == len(curve):
        text = f"Its mean error is at most {percent(curve.max())} for all {steps}."
    # One run may fail from another start than the one that is worst on average.
    if curve.max() < GOOD and (worst := np.nanmax(found.piece_errors)) >= FAIR:
        grade, text = "fair", f"{text} But in one run it reaches {percent(worst)}."
    if not forecasts.motion.moves.any():
        text += " The true runs stay at rest, so that is set against their spread."
        return Graded(None if grade == "good" else grade, text, scores, adviser.forecast)
    span = "all of them" if repeated == len(curve) else plural(repeated)
    text += f" A model that does nothing would stay under {100 * limit:g}% for {span}."
    if 0 < repeated >= valid < len(curve):
        text += " So the model does no better than nothing."
    if grade != "good" and (ensemble := forecasts.calibration) and forecasts.ensemble:
        said = _calibration_text(ensemble, forecasts.ensemble.members)
        if ensemble.grade is None or RANKS[ensemble.grade] > RANKS[grade]:
            text = f"{said} The mean error of a single member reaches {percent(curve.max())}."
            return Graded(ensemble.grade, text, scores, adviser.ensemble)
        text += f" {said}"
    if found.is_explained_by_noise:
        noise = ", ".join(f"{each:.2g}" for each in found.noise)
        text += (
            f" But the data's noise or rounding, of about {noise}, would give the truth itself "
            "half of that error. It takes cleaner data or fewer `steps`; `noise=` states the noise."
        )
        return Graded(None, text, scores)
    return Graded(grade, text, scores, adviser.forecast)


def _forecast_scores(found: RunMeasurements) -> Tree:
    forecasts, curve = found.forecasts, mean_errors(found.forecasts.worst_errors)
    # The steps before a blow-up would flatter the model, in a table or at a gate.
    scores = {"anomaly_error": curve.max(), "one_step_error": curve[0]}
    if not (worst := forecasts.worst).lost_at.any():
        scores["vrmse"] = worst.scores["vrmse"][: worst.length].mean()
        scores["crps"] = worst.scores["absolute"][: worst.length].mean()
    if forecasts.calibration and (ensemble := forecasts.ensemble):
        scores["crps"] = ensemble.scores["crps"][: ensemble.length].mean()
        scores["spread_ratio"] = forecasts.calibration.spread_ratio
    return scores


def _calibration_text(found: Calibration, members: int) -> str:
    ensemble = f"An ensemble of {members} members"
    return {
        "mean_map": f"{ensemble} does no better than the mean map, even after one step.",
        "persistence": f"{ensemble} does worse after one step than repeating the first state.",
        "tie": f"{ensemble} has a fitting spread, but its mean only ties with repeating the first "
        "state. Frames that are further apart may tell.",
        "few_runs": f"{ensemble} cannot be judged from so few runs.",
        "one_run": f"{ensemble} has almost no spread in one run, and yet it is wrong there.",
        "spread": f"{ensemble} has a spread of {found.spread_ratio:.2f} times the error of its "
        "mean, at the step where that is farthest from 1. Only what exceeds sampling error counts.",
    }[found.outcome]


def physics(found: Measurements, adviser: Adviser) -> Graded:
    broken = found.violations()
    return graded_violations(broken, found.problem.codomain, lambda: adviser.physics(broken[0]))


def graded_violations(
    broken: list[Violation], space: Space, advise: Callable[[], Advice]
) -> Graded:
    """The physics, from the violations of what the data keeps, of which the worst comes first."""
    if not broken:
        text = "The data keeps no sign, point or mean exactly. `bounds` gives a range to keep."
        return Graded(None, text)
    worst = broken[0]
    laws = dict.fromkeys(_LAWS[each.law] for each in broken)
    text = f"It should keep {_listed([*laws])}. {_violation_text(worst, space)}"
    scores = {"physics_error": worst.size}
    return Graded(physics_grade(broken), text, scores, advise)


_LAWS = {
    "sign": "a sign",
    "held": "the points that are held fixed",
    "mean": "a mean",
    "bounds": "your bounds",
}


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _violation_text(worst: Violation, space: Space) -> str:
    if not np.isfinite(worst.size):
        return "Its forecast is not even finite."
    if worst.size < _ROUNDING:
        return "It does so exactly."
    size = percent(worst.size)
    of = f" of {space.channel_label(worst.channel)}" if len(space.scale) > 1 else ""
    return {
        "sign": f"At worst, a value{of} has the wrong sign by {size} of the data's spread.",
        "held": f"At worst, a held point{of} moves by {size} of the true motion.",
        "mean": f"At worst, the mean{of} drifts by {size} of the true motion.",
        "bounds": f"At worst, a value{of} passes a bound by {size} of the data's spread.",
    }[worst.law]


def gradients(found: Measurements, adviser: Adviser) -> Graded:
    if not found.gradients:
        return Graded(None, "Saved predictions have none. It takes the model itself, and a solver.")
    if found.gradients[0].is_left_out:
        return Graded(
            None,
            "It takes a solver as `truth`. The model has no autodiff, so its own gradient, which "
            "would cost two calls for each value of a state, was not taken.",
        )
    worst, has_solver = adviser.worst_gradient, found.problem.has_tangents
    error, what = worst.error, _gradient_name(worst)
    scores = {"gradient_error": error, "unseen_share": found.gradients[0].unseen_share}
    if not found.problem.is_stepper:
        scores["unseen_share"] = worst.unseen_share
    grade = None if np.isnan(error) else grade_of(error, GOOD, FAIR_GRADIENT)
    if grade != "good" and has_solver and found.problem.solver().is_random:
        return Graded(None, "The truth is random, so its gradient is another one in each run.")
    if worst.broke_down:
        return Graded(
            "poor" if has_solver else None, f"{what} is not finite.", {}, adviser.gradients
        )
    if grade in (None, "good") and (lacking := [e for e in found.gradients if e.obstacle]):
        text = f"{_gradient_name(lacking[0])} could not be compared: {lacking[0].obstacle}."
        return Graded(None, text, {"unseen_share": scores["unseen_share"]})
    if grade == "good" and (own := found.gradients[0]).error > max(own.idle_error / 2, _EXACT):
        text = (
            f"{_gradient_name(own)} is {percent(own.error)} off, but that of a model that does "
            f"nothing is only {percent(own.idle_error)} off, so this shows little."
        )
        return Graded(None, text, scores)
    if grade:
        text = f"{what} is {percent(error)} off.{_derivative_text(worst)}"
        return Graded(grade, text, scores, adviser.gradients)
    if has_solver or np.isnan(share := worst.unseen_share):
        return Graded(None, f"{what} is zero, so there is nothing to compare.", scores)
    text = f"{what} has {share:.0%} of its norm in directions that the data leaves out."
    if share > _SUSPECT_SHARE and found.problem.is_stepper:
        text += " That is a suspicion, which only a solver as `truth` can settle."
    else:
        text += " Only a solver as `truth` can show that it is right."
    return Graded(None, text, scores)


def _gradient_name(found: MisfitGradients) -> str:
    if found.problem.is_stepper:
        return f"A gradient through {plural(found.steps)}"
    return (
        f"Its gradient with respect to {found.problem.cases.varied}"
        if found.problem.cases.varied
        else "Its gradient"
    )


def _derivative_text(found: MisfitGradients) -> str:
    derivatives = {k: v for k, v in found.derivatives().items() if v["sign_right"] is not None}
    if not derivatives:
        return ""
    name = min(derivatives, key=lambda each: derivatives[each]["sign_right"])
    own, true = (np.sqrt((derivatives[name][who] ** 2).mean()) for who in ("model", "true"))
    return (
        f" The misfit's derivative in {name} has an RMS of {own:.3g}, where the true one has "
        f"{true:.3g}, and its sign is right in {derivatives[name]['sign_right']:.0%} of the cases."
    )
