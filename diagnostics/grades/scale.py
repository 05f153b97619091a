"""The three grades, and the errors at which they part."""

from typing import Literal, TypeAlias

Grade: TypeAlias = Literal["good", "fair", "poor"]

RANKS = {"poor": 0, "fair": 1, "good": 2}
GOOD, FAIR = 0.1, 0.3


def grade_of(error: float, good: float = GOOD, fair: float = FAIR) -> Grade:
    if error < good:
        return "good"
    return "fair" if error < fair else "poor"
