"""From the measurements to the card: a number for each use, and the grade that follows from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.trees import Tree
from ..sections import plain
from ..studies.rollout import VALID_ERROR
from ..studies.trajectories import plural, steps_before
from ..wording import percent
from .advice import Advice, Adviser
from .card import Assessment, Use
from .free_run import LIMIT
from .measuring import Measurements

_GOOD, _FAIR, _FAIR_GRADIENT = 0.1, 0.3, 0.5
_SUSPECT_SHARE = 0.4


def card_of(found: Measurements) -> Assessment:
    setup, audit, true, free = found.setup, found.audit, found.true, found.free
    grader, card = _Grader(found), setup.model.card
    uses = {"forecast": grader.forecast() if setup.is_stepper else grader.outputs()}
    if setup.is_stepper:
        uses |= {"stability": grader.stability(), "statistics": grader.statistics()}
    uses["gradients"] = grader.gradients()
    parts: Tree = {
        "growing": found.growing,
        "gradient": found.gradients and found.gradients.spectrum(),
    }
    if true and free:
        total = true.statistics.spectrum.sum() or 1
        energy = {
            "model": free.statistics.spectrum / total,
            "true": true.statistics.spectrum / total,
        }
        parts |= {
            "persistence": true.persistence,
            "free_run": free.curves(),
            "means": {"conserved": true.conserves_means, "drift": free.drift},
            "spectrum": {"k": np.arange(len(energy["true"])), "energy": energy},
        }
    if audit:
        grader.scores |= audit.metrics.model_dump(include={"compounded_error", "tangent_error"})
    doubts = [
        each.text
        for each in (audit.findings if audit else ())
        if each.code.removeprefix("truth_") in _DOUBTS
    ]
    count, noun = len(setup.from_the_start().sample), "run" if setup.is_stepper else "input"
    truth = setup.request.reference
    if setup.request.has_solver and "solver" not in truth.lower():
        truth = f"the solver {truth}" if setup.request.truth else f"the {truth} solver"
    return Assessment(
        title=f"Model {card.name} against {truth}, on {plural(count, noun)}",
        uses=uses,
        notes=[*dict.fromkeys([*setup.assumptions, *found.notes, *doubts, *setup.sample.notes])],
        settings=found.settings,
        fixed=setup.request.model_dump(mode="json"),
        models={card.name: card.sha256},
        audit=audit,
        rollout=found.rollout,
        **plain(parts | {"scores": grader.scores}),
    )


# Findings of the audit that also bear on the card's own numbers.
_DOUBTS = (
    "inexact",
    "constant_channel",
    "gradient_mismatch",
    "imprecise_jacobian",
    "low_precision",
)


def _grade(error: float, fair: float = _FAIR) -> Any:
    return "good" if error < _GOOD else "fair" if error < fair else "poor"


class _Grader:
    def __init__(self, found: Measurements) -> None:
        self._found, self._adviser = found, Adviser(found)
        self.scores: Tree = {}

    def _use(self, grade: Any, text: str, advise: Callable[[], Advice] | None = None) -> Use:
        cause, next_step = advise() if advise and grade in ("fair", "poor") else (None, None)
        return Use(grade=grade, text=text, cause=cause, next_step=next_step)

    def outputs(self) -> Use:
        self.scores["anomaly_error"] = error = self._found.map_error()
        if np.isnan(error):
            return self._use(
                None, "The true outputs do not vary, so errors have nothing to be set against."
            )
        text = f"Its outputs are {percent(error)} off, beside their variation."
        return self._use(_grade(error), text, self._adviser.forecast)

    def forecast(self) -> Use:
        errors, true, run = self._found.errors, self._found.true, self._found.rollout
        assert true and run
        if run.summary["valid_steps"] is None:
            return self._use(
                None, "The true runs stay at rest, so errors have nothing to be set against."
            )
        limit, valid = (
            self._found.settings.get("threshold", VALID_ERROR),
            run.summary["valid_steps"],
        )
        largest, repeated = (
            np.fmax.reduce(errors, initial=np.nan),
            steps_before(true.persistence > limit),
        )
        self.scores |= {
            # The steps before a blow-up would flatter the model, in a table or at a gate.
            "anomaly_error": None if run.summary["blew_up_at"] else largest,
            "valid_steps": valid,
            "persistence_steps": repeated,
        }
        self.scores["one_step_error"] = errors[0] if len(errors) else None
        if valid == true.steps:
            text = f"Its mean error is at most {percent(largest)} for all {plural(true.steps)}."
        else:
            span = f"{int(valid)} of {plural(true.steps)}"
            text = f"Its mean error stays under {100 * limit:g}% for {span}."
        span = "all of them" if repeated == true.steps else plural(repeated)
        text += f" A model that does nothing would stay under {100 * limit:g}% for {span}."
        if (idle := np.fmax.reduce(true.persistence, initial=0)) <= largest < _FAIR:
            text += f" That is only {percent(idle)} off, so the model does no better than nothing."
        elif 0 < repeated >= valid < true.steps:
            text += " So the model does no better than nothing."
        grade = "poor" if run.summary["blew_up_at"] else _grade(largest)
        return self._use(grade, text, self._adviser.forecast)

    def stability(self) -> Use:
        free, true, audit = self._found.free, self._found.true, self._found.audit
        assert free and true
        if free.is_in_doubt:
            text = (
                f"It passes {LIMIT:g} times the size of the true runs at step {free.blew_up_at}, "
                "but those were still growing when they ended. Longer true runs would tell."
            )
            return self._use(None, text)
        bounded = free.blew_up_at - 1 if free.blew_up_at else free.steps
        self.scores |= {"blew_up_at": free.blew_up_at, "bounded_steps": bounded}
        if free.blew_up_at:
            text = f"Running alone, it blows up at step {free.blew_up_at:,}."
            return self._use("poor", text, self._adviser.stability)
        starts = plural(true.free_runs, "state")
        text = f"Running alone from {starts}, it stays bounded for {plural(free.steps)}."
        if audit and any(each.code == "false_growth" for each in audit.findings):
            excess = percent(audit.metrics.excess_growth)
            text += f" But some perturbation grows {excess} a step too fast."
            return self._use("fair", text, self._adviser.stability)
        return self._use("good", text)

    def statistics(self) -> Use:
        free, true = self._found.free, self._found.true
        assert free and true
        if not true.statistics.is_long_enough or free.steps < 10:
            return self._use(None, "It takes runs of 10 steps or more.")
        if not true.statistics.is_stationary(free.steps):
            text = "The true runs are still changing. It takes runs that have settled."
            return self._use(None, text)
        if free.blew_up_at:
            return self._use(
                "poor", "The run blows up, so it has no statistics.", self._adviser.statistics
            )
        apart = free.statistics.compared_with(true.statistics)
        if apart.largest < _FAIR < apart.allowance:
            text = f"Sampling leaves the variance {apart.allowance:.0%} uncertain."
            return self._use(None, f"{text} It takes more or longer runs.")
        self.scores |= {
            f"{name}_error": getattr(apart, name) for name in ("mean", "variance", "spectrum")
        }
        self.scores["statistics_error"] = apart.largest
        text = (
            f"Beyond sampling error ({apart.allowance:.0%} in the variance), its spectrum is "
            f"{apart.spectrum:.0%} off, its variance {apart.variance:.0%} and its mean "
            f"{apart.mean:.0%}."
        )
        return self._use(_grade(apart.largest), text, self._adviser.statistics)

    def gradients(self) -> Use:
        found, setup = self._found.gradients, self._found.setup
        assert found
        error, share, advise = found.error, found.unseen_share, self._adviser.gradients
        self.scores |= {"gradient_error": error, "unseen_share": share}
        what = f"A gradient through {plural(found.steps)}" if setup.is_stepper else "Its gradient"
        what += f" with respect to {found.setup.varied}" * bool(found.setup.varied)
        if found.broke_down:
            return self._use("poor", f"{what} is not finite.", advise)
        if found.obstacle:
            return self._use(None, f"{what} could not be compared: {found.obstacle}.")
        if not np.isnan(error):
            return self._use(
                _grade(error, _FAIR_GRADIENT), f"{what} is {percent(error)} off.", advise
            )
        if setup.request.has_solver or np.isnan(share):
            return self._use(None, f"{what} is zero, so there is nothing to compare.")
        text = f"{what} has {share:.0%} of its norm in directions that the data leaves out."
        if share > _SUSPECT_SHARE and setup.is_stepper:
            return self._use(
                "poor",
                f"{text} That is a suspicion, which only a solver as `truth` can settle.",
                advise,
            )
        return self._use(None, f"{text} Only a solver as `truth` can show that it is right.")
