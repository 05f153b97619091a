"""What every cure returns, and the rule for when a cure has done harm."""

from typing import Any

import numpy as np

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.wording import percent
from .changes import changes, error_fell, graded

# Training may cost this share of the valid steps, which is less than they vary between test sets.
_VALID_STEPS_LOST = 0.1
# At this step of the forecast, or at its last, the error may rise by this factor,
COMPARED_STEP, ERROR_RISE = 20, 1.25
# or to this level, which is the rounding of float32.
ROUNDING = 1e-5


class Cure:
    """What every cure returns. Printing it gives its notes."""

    def __init__(
        self, model: Any, cards: dict[str, Assessment], changed: bool, notes: list[str]
    ) -> None:
        self._model = model
        self._cards = cards
        self._changed = changed
        self._notes = notes

    @property
    def model(self) -> Any:
        """The cured model. It is called like the model that was given."""
        return self._model

    @property
    def cards(self) -> dict[str, Assessment]:
        """Cards by name, on runs that did not choose the cure. The first is `"before"`."""
        return self._cards

    @property
    def changed(self) -> bool:
        """False if nothing helped without harm. `model` then computes what the given one does."""
        return self._changed

    @property
    def notes(self) -> list[str]:
        """What was done and what came of it, in sentences."""
        return self._notes

    def __repr__(self) -> str:
        return "\n".join(self.notes)


def harms(
    before: Assessment,
    after: Assessment,
    valid_steps_lost: float = _VALID_STEPS_LOST,
    negligible: float = ROUNDING,
) -> list[str]:
    """The ways in which a cured model is worse than the given one, by two cards of the same runs.

    No cure returns a model that has any. Each is a clause, such as "its forecast went from good
    (4%) to fair (12%)". An error that stays under `negligible` has not risen.
    """
    found = [
        f"its {change.use} went from {change.old} to {change.new}"
        for change in changes(before, after)
        if change.grade_fell
    ]
    for use, grade in before.grades.items():
        # A smaller error may have no grade either, as when the data's noise would explain it.
        is_ungraded = grade in ("good", "fair") and graded(after, use) == "no grade"
        if is_ungraded and not error_fell(before, after, use):
            found.append(f"its {use} could no longer be graded")
    old_steps, new_steps = before.scores.valid_steps, after.scores.valid_steps
    if old_steps and new_steps is not None and new_steps < (1 - valid_steps_lost) * old_steps:
        found.append(f"its valid steps fell from {old_steps:,} to {new_steps:,}")
    # The end of a blow-up is worth some accuracy, as long as no grade is lost.
    ends_a_blow_up = before.scores.blew_up_at and not after.scores.blew_up_at
    if not (found or ends_a_blow_up):
        old, new = _compared_error(before), _compared_error(after)
        if new > max(ERROR_RISE * old, negligible):
            found.append(f"its error rose from {percent(old)} to {percent(new)}")
    return found


def _compared_error(card: Assessment) -> float:
    """A forecast's error at `COMPARED_STEP`, or a map's. Past 100% all errors are alike."""
    error = card.scores.anomaly_error
    if card.rollout and card.rollout.rows:
        error = card.rollout.column("anomaly_error")[:COMPARED_STEP][-1]
    return 1.0 if error is None else float(np.fmin(error, 1.0))
