"""Holding a user's automatic derivative to finite differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.differences import Differences
from ...core.operator import Derivation, Tangent
from .autodiff import Linearizer
from .neighbourhood import Neighbourhood

WORST_DIFFERENCES = 0.05
_NEARBY_TRIALS = 3
_FIRST_CHECKS, _CHECK_EVERY = 2, 16
# Steps that suit most smooth functions, over the state's size, and how well they must do.
_USUAL_STEPS = {"float32": ((9e-2, 2.7e-2, 8.1e-3), 3e-3), "float64": ((2e-5, 6e-6), 1e-7)}


class Check(NamedTuple):
    """Finite differences at one state, and a claimed derivative's distance from them."""

    differences: Differences
    error: float | None

    @property
    def is_passed(self) -> bool:
        allowed = min(4 * self.differences.uncertainty + 1e-5, 0.5)
        return self.error is not None and self.error <= allowed


class Checker:
    """The checks of one operator's derivative. After the first few they are made now and then."""

    def __init__(self) -> None:
        self.has_failed = False
        self._tangents = 0
        self._passed = 0
        # What the last check that was passed found. It stands for the states after it.
        self.confirmed = Derivation()
        # The first state's steadiest step, over that state's size, and its uncertainty.
        self._steadiest: tuple[float, float] | None = None

    @property
    def is_trusted(self) -> bool:
        return self._passed >= _FIRST_CHECKS and not self.has_failed

    def is_due(self, tangents: int = 1) -> bool:
        """Count some more tangents, and say whether one of them has to be checked."""
        self._tangents += tangents
        return self._tangents % _CHECK_EVERY < tangents or not self.is_trusted

    def confirm(self, derivation: Derivation, tangent: Tangent) -> None:
        self.confirmed = replace(derivation, method=tangent.derivation.method)
        self._passed += 1

    def check(self, around: Neighbourhood, claimed: Tangent | None, precision: str) -> Check:
        """Likely steps are tried first, since a whole ladder of them takes 26 calls."""
        size = around.scales[0]
        if self._steadiest:
            step, uncertainty = self._steadiest
            if quick := around.steady_at((step, 0.3 * step), 10 * uncertainty):
                return _compared(around, quick, claimed)
        elif claimed and precision in _USUAL_STEPS:
            steps, tolerance = _USUAL_STEPS[precision]
            if quick := around.steady_at(steps, tolerance):
                check = Check(quick, error := around.disagreement(quick, claimed))
                if check.is_passed and error <= tolerance:
                    self._steadiest = quick.step / size, quick.uncertainty
                    return check
        found = Differences.at(around.tried, around.origin, scales=around.scales)
        self._steadiest = self._steadiest or (found.step / size, found.uncertainty)
        return _compared(around, found, claimed)


def is_right_nearby(around: Neighbourhood, linearizer: Linearizer) -> bool:
    """A broken gradient is wrong everywhere, and a kink spoils differences only beside it."""
    for seed in range(1, 1 + _NEARBY_TRIALS):
        noise = np.random.default_rng([seed, 1]).standard_normal(around.origin.shape)
        nearby = 1e-2 * around.scales[0] * noise
        differences = Differences.at(around.tried, nearby, seed=seed, scales=around.scales)
        if differences.uncertainty <= WORST_DIFFERENCES:
            tangent = linearizer(around.moved(nearby), around.held)
            if _compared(around, differences, tangent).is_passed:
                return True
    return False


def _compared(around: Neighbourhood, differences: Differences, claimed: Tangent | None) -> Check:
    return Check(differences, around.disagreement(differences, claimed) if claimed else None)
