"""The cards have the last word on a correction."""

from ...diagnostics.assessment.card import Assessment
from ..cure import harms
from .choosing import Candidate


class Verdict:
    """The first candidate that does no harm and stays bounded, or else the first harmless one.

    Attributes:
        candidate: None while there is none.
        card: Its card, or else the plain model's.
        harm: What the first harmful candidate did.
    """

    def __init__(self, before: Assessment) -> None:
        self._before = before
        self.candidate: Candidate | None = None
        self.card = before
        self.harm: list[str] = []

    def consider(self, candidate: Candidate, card: Assessment) -> None:
        # A gentler candidate is at hand, so not one valid step may be lost.
        harm = harms(self._before, card, valid_steps_lost=0)
        if harm:
            self.harm = self.harm or harm
        elif self.candidate is None or not card.scores.blew_up_at:
            self.candidate, self.card = candidate, card

    @property
    def is_final(self) -> bool:
        return self.candidate is not None and not self.card.scores.blew_up_at
