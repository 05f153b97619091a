"""The corrections under which a model follows some true runs best and stays bounded."""

from collections.abc import Generator, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...diagnostics.grades.forecast import valid_steps
from ...diagnostics.grades.physics import Kept, physics_grade
from ...diagnostics.grades.scale import Grade
from .correction import Correction
from .envelope import Envelope
from .laws import broken_laws, keeping, without_fronts
from .trials import Trials

# Ratios of errors: as good as the best, worth a change, and harm to a model that needs no cure.
_TIE, _WORTHWHILE, _HARM = 1.03, 0.95, 1.1
# So many of the best filters get a long run, to see whether one is enough without the ceiling.
_FREE_TRIALS = 3
# A smaller error may be the rounding of float32, if the field lies far from zero.
_EXACT = 1e-3
# The data's noise is only estimated. A filter would remove it, and seem to help an exact model.
_NOISE_MARGIN = 1.3


class Candidate(NamedTuple):
    correction: Correction
    # What its filter does, to follow the word "it".
    filter_text: str
    # How many times its largest true amplitude a band may reach.
    headroom: float

    def with_ceiling(self) -> "Candidate":
        return self._replace(correction=self.correction.with_ceiling())


def candidates(
    trials: Trials,
    kept: Kept,
    envelope: Envelope,
    *,
    stability: Grade | None,
    ceiling: bool | None,
) -> Iterator[Candidate | None]:
    """The corrections that are worth a card, the best first. A sound model may get none.

    It also yields None after each trial, so that a worker can pause there.

    Args:
        trials: The runs that choose.
        kept: What the data keeps exactly.
        envelope: What their true runs hold in each wave.
        stability: The plain model's grade, since other runs may blow up where these do not.
        ceiling: Whether to hold the bands near the data's range, or None for only if needed.
    """
    plain = trials.errors(None)
    space, broken = trials.space, broken_laws(trials.violations(kept))
    is_exact = plain.mean() < max(_EXACT, _NOISE_MARGIN * trials.error_of_the_truth())
    if is_exact and {stability, physics_grade(broken)} <= {"good", None} and not ceiling:
        return
    kept = without_fronts(space, kept, broken, trials.runs)
    unfiltered = Candidate(keeping(envelope.blank, space, kept, broken), "", envelope.headroom)
    is_unstable = stability == "poor" or trials.strays(None)
    may_need_ceiling = is_unstable if ceiling is None else ceiling
    score, best = yield from _best_filters(
        trials, envelope, unfiltered, plain, is_unstable, may_need_ceiling
    )
    is_better = score < _WORTHWHILE * plain.mean()

    if not (is_unstable or is_better or broken or ceiling):
        return
    # Without a filter, and with no law to enforce, a candidate would change nothing.
    active = [each for each in best if each.filter_text or broken]
    enough = None
    for each in [] if ceiling else active[:_FREE_TRIALS]:
        yield None
        if not trials.strays(each.correction):
            enough = each
            yield enough
            break
    chosen = enough or next(iter(best), unfiltered)
    if may_need_ceiling:
        yield chosen.with_ceiling()
    elif is_unstable and is_better and not enough:
        yield chosen
    # The gentlest correction, in case the filter does harm on other runs.
    if may_need_ceiling and chosen.filter_text:
        yield unfiltered.with_ceiling()
    elif broken and not may_need_ceiling and enough is not unfiltered:
        is_bounded = ceiling is False or not trials.strays(unfiltered.correction)
        yield unfiltered if is_bounded else unfiltered.with_ceiling()


def _best_filters(
    trials: Trials,
    envelope: Envelope,
    unfiltered: Candidate,
    plain: Array,
    is_unstable: bool,
    has_ceiling: bool,
) -> Generator[None, None, tuple[float, list[Candidate]]]:
    """The least mean error of a filter that does no harm, and the filters that tie for it."""
    filtered = (
        unfiltered._replace(correction=unfiltered.correction.with_filter(gains), filter_text=text)
        for gains, text in envelope.filters()
    )
    scored: list[tuple[float, Candidate]] = []
    least = np.inf
    for each in chain([unfiltered], filtered):
        yield None
        errors = trials.errors(each.correction.with_ceiling(has_ceiling), give_up_at=_TIE * least)
        if _is_harmless(errors, plain, is_unstable):
            least = min(least, float(errors.mean()))
            scored.append((float(errors.mean()), each))
            scored = [pair for pair in scored if pair[0] <= _TIE * least]
    # Of filters that forecast equally well, the strongest leaves the least room for growth.
    return least, sorted((each for _, each in scored), key=lambda each: each.correction.gains.sum())


def _is_harmless(errors: Array, plain: Array, is_unstable: bool) -> bool:
    if valid_steps(errors) < valid_steps(plain):
        return False
    # The first steps do not count, since their errors are small and a filter may double them.
    late = slice(len(plain) // 5, None)
    return is_unstable or bool((errors[late] <= _HARM * plain[late]).all())
