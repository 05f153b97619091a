"""The cards have the last word on a correction."""

from ...diagnostics.assessment.card import Assessment
from ..changes import net_gain
from ..cure import harms
from .choosing import Candidate


class Verdict:
    """The first candidate that does no harm and stays bounded, or else the first that helps.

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
        elif not card.scores.blew_up_at or (self.candidate is None and self._helps(card)):
            self.candidate, self.card = candidate, card

    def _helps(self, card: Assessment) -> bool:
        """Whether a model that still blows up does so later, or no sooner and with another gain."""
        old, new = self._before.scores.blew_up_at or 0, card.scores.blew_up_at or 0
        return new > old or (new == old and net_gain(self._before, card) > 0)

    @property
    def is_final(self) -> bool:
        return self.candidate is not None and not self.card.scores.blew_up_at
