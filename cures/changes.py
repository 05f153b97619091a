"""How one card differs from another of the same states."""

import math
from dataclasses import dataclass

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.grades.scale import RANKS
from ..diagnostics.wording import percent
from ..wording import plural

_ERRORS = {
    "forecast": "anomaly_error",
    "statistics": "statistics_error",
    "physics": "physics_error",
    "gradients": "gradient_error",
}
# Errors are compared by their ratio after this is added to both, since few states tell no less.
_SLIGHT, _NOTICEABLE = 0.02, 1.25
# No use counts for more than this many halvings of its error.
_MOST = 2.0


@dataclass(frozen=True)
class Change:
    """`gain` counts halvings of the error. It is 0 if the two are too close to tell apart."""

    use: str
    old: str
    new: str
    gain: float
    grade_fell: bool

    @property
    def is_setback(self) -> bool:
        return self.grade_fell or self.gain < 0


def changes(old: Assessment, new: Assessment) -> list[Change]:
    """For each use that both cards grade."""
    found = []
    for use in old.grades:
        was, now = _rank(old, use), _rank(new, use)
        if was is not None and now is not None:
            gain = _gain(old, new, use, was, now)
            found.append(Change(use, graded(old, use), graded(new, use), gain, now < was))
    return found


def _rank(card: Assessment, use: str) -> int | None:
    """A bounded run that is too short for a grade is still better than a blow-up."""
    if grade := card.grades[use]:
        return RANKS[grade]
    return RANKS["good"] if use == "stability" and card.scores.bounded_steps else None


def net_gain(old: Assessment, new: Assessment) -> float:
    return sum(change.gain for change in changes(old, new))


def newly_blows_up(old: Assessment, new: Assessment) -> bool:
    return new.grades["stability"] == "poor" != old.grades["stability"]


def error_fell(old: Assessment, new: Assessment, use: str) -> bool:
    """Whether this use's number is smaller than it was, with a grade or without."""
    return use in _ERRORS and _error(new, use) < _error(old, use)


def graded(card: Assessment, use: str) -> str:
    """The grade with its number, in a few words."""
    grade, scores = card.grades[use], card.scores
    if grade is None:
        return "no grade" if _rank(card, use) is None else "no grade (bounded)"
    if use == "stability":
        how = "bounded" if grade == "good" else "rough, or false growth"
        return f"{grade} ({f'blows up at {scores.blew_up_at:,}' if scores.blew_up_at else how})"
    error = getattr(scores, _ERRORS[use])
    numbers = [] if error is None else [percent(error)]
    if use == "forecast" and grade == "poor" and scores.valid_steps is not None:
        numbers.append(plural(scores.valid_steps, "valid step"))
    return f"{grade} ({', '.join(numbers)})" if numbers else grade


def _gain(old: Assessment, new: Assessment, use: str, was: int, now: int) -> float:
    if use == "stability":
        if was and now:
            return (now - was) / 2
        if was == now:
            return 0.0
        return _MOST if now else -_MOST
    lasted = old.scores.valid_steps, new.scores.valid_steps
    if use == "forecast" and not (was or now) and lasted[0] is not None and lasted[1] is not None:
        ratio = (lasted[1] + 5) / (lasted[0] + 5)
    else:
        ratio = _error(old, use) / _error(new, use)
    is_noticeable = max(ratio, 1 / ratio) >= _NOTICEABLE
    return max(-_MOST, min(_MOST, math.log2(ratio))) if is_noticeable else 0.0


def _error(card: Assessment, use: str) -> float:
    """Past 100% an answer is of no use, however far past. So is one that is not finite."""
    error = getattr(card.scores, _ERRORS[use])
    return _SLIGHT + (1.0 if error is None else min(float(error), 1.0))
