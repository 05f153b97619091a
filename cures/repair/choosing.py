"""Choosing a repair's weights by cards of states that it did not train on."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...diagnostics.assessment.card import Assessment
from ...errors import ModelError
from ...models.model import Model
from ..changes import changes, net_gain
from ..cure import ROUNDING, harms
from .shortlist import Candidate, Trained

# A model that is all but exact on its data cannot stay so while it learns a solver's tangents. If
# they halve its loss, its error may rise to this, which is a tenth of a good forecast's limit.
_WORTH_TANGENTS = 0.01


class Choice(NamedTuple):
    """`candidate` is the best that does no harm. If all do, it is the one of the lowest loss."""

    candidate: Candidate
    is_safe: bool
    # The harm that the weights with the lowest loss did, if any.
    harm: list[str]


def harm_of(before: Assessment, after: Assessment, share_of_loss: float) -> list[str]:
    """The ways in which a model is worse than the given one, with this share of its loss."""
    learned_tangents = after.grades["gradients"] is not None and share_of_loss < 0.5
    return harms(before, after, negligible=_WORTH_TANGENTS if learned_tangents else ROUNDING)


def choose(trained: Trained, before: Assessment, card_of: Callable[[Model], Assessment]) -> Choice:
    """The best of the finalists that do no harm, or else the first such reserve."""

    def judged(candidate: Candidate) -> tuple[list[str], tuple[float, ...]]:
        try:
            card = card_of(trained.with_weights(candidate).assessed)
        except ModelError as error:
            return [str(error)], ()
        harm = harm_of(before, card, trained.shortlist.share_of_loss(candidate))
        return harm or _losses(before, card), _merit(before, card)

    finalists = trained.shortlist.finalists
    results = {candidate: judged(candidate) for candidate in finalists}
    first_harm = results[finalists[0]][0]
    safe = {candidate: merit for candidate, (harm, merit) in results.items() if not harm}
    if safe:
        return Choice(max(safe, key=safe.__getitem__), True, first_harm)
    for candidate in trained.shortlist.reserves():
        if not judged(candidate)[0]:
            return Choice(candidate, True, first_harm)
    return Choice(finalists[0], False, first_harm)


def _losses(before: Assessment, after: Assessment) -> list[str]:
    """The uses that got worse within their grades, if nothing else makes up for them."""
    if net_gain(before, after) >= 0:
        return []
    return [
        f"its {change.use} went from {change.old} to {change.new}"
        for change in changes(before, after)
        if change.is_setback
    ]


def _merit(before: Assessment, after: Assessment) -> tuple[float, ...]:
    """More is better: the gain on the card, then how long its runs last, then their accuracy."""
    error = after.scores.anomaly_error
    lasts = after.scores.blew_up_at or math.inf
    return net_gain(before, after), lasts, -math.inf if error is None else -error
