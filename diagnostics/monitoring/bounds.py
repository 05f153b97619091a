"""From the signals of a run to a bound on its error, and to the reason why trust ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array
from ..grades.scale import FAIR
from ..symmetries.pairs import OUTPUT, POSITIONAL
from ..wording import percent
from .excess import Envelope, Range, size_of

COVERAGE = 0.95
# A step is trusted while its bound is under this, as a card's step is valid.
TRUSTED = FAIR
# With a weight of 1, the bound failed for one in nine of the steps from rough starts.
_EXCESS_WEIGHT = 3
# Without the shortfall, it failed for one in seven of the steps from small starts in 2-D.
_SHORTFALL_WEIGHT = 3
# An exact model has no logarithm of its error.
_LEAST_ERROR = 1e-7

USUAL, EXCESS, SHORTFALL, DEFECT = "usual error", "excess", "shortfall", "symmetry defect"


@dataclass(frozen=True)
class Signals:
    """What is seen of some runs without the truth. Each array begins with the axes (runs, steps).

    An input that is constant in time has a single step, and one that all runs share a single run.

    Attributes:
        shape: The numbers of runs and of steps. A map has one step.
        beyond: For the state and each field among the inputs, what each band of each channel
            holds beyond the data. The first step includes the given frames.
        numbers: The values of the other inputs.
        shortfall: By what share the state is smaller than any in the data. A map has none.
        defect: The distance from the runs of the transformed starts, if those were made.
    """

    shape: tuple[int, ...]
    beyond: Mapping[str, Array]
    numbers: Mapping[str, Array] = field(default_factory=dict)
    shortfall: Array | None = None
    defect: Array | None = None

    def parts(self, usual_errors: Array) -> dict[str, Array]:
        """The signals, each of the shape (runs, steps). An error does not heal."""
        excess = np.zeros(self.shape)
        for beyond in self.beyond.values():
            excess = np.maximum(excess, size_of(beyond))
        parts = {
            USUAL: np.broadcast_to(usual_errors[: self.shape[1]], self.shape),
            EXCESS: _EXCESS_WEIGHT * np.maximum.accumulate(excess, axis=1),
        }
        if self.shortfall is not None:
            # A small state has small errors too, so this only multiplies the usual one.
            so_far = np.maximum.accumulate(self.shortfall, axis=1)
            parts[SHORTFALL] = _SHORTFALL_WEIGHT * so_far * parts[USUAL]
        if self.defect is not None:
            parts[DEFECT] = np.maximum.accumulate(self.defect, axis=1)
        return parts


def in_quadrature(parts: Mapping[str, Array]) -> Array:
    return np.asarray(np.hypot.reduce(list(parts.values()), axis=0))


def usual_errors_of(errors: Array) -> Array:
    """At each step, the geometric mean over the runs."""
    return np.asarray(np.exp(np.log(_capped(errors)).mean(axis=0)))


def factor_for(errors: Array, signals: Signals) -> float:
    """By which the sum of the signals bounds `COVERAGE` of these errors. It is at least 1."""
    ratios = _capped(errors) / in_quadrature(signals.parts(usual_errors_of(errors)))
    return max(float(np.quantile(ratios, COVERAGE, method="higher")), 1.0)


def _capped(errors: Array) -> Array:
    """Past 100% a forecast is of no use, however far past."""
    return np.asarray(np.maximum(np.fmin(errors, 1), _LEAST_ERROR))


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that a monitor keeps of the data.

    Attributes:
        runs: How many runs or cases there were.
        yardsticks: What an error's pattern and its mean are set against, for each scored channel.
        usual_errors: At each step that has a bound.
        envelopes: Of the state and of each field among the inputs, by name.
        ranges: Of the other inputs.
        least_size: The least `pattern_size` of a state. A map has 0.
        factor: On the signals without the defect.
        factor_with_defect: On them all.
    """

    runs: int
    yardsticks: Array
    usual_errors: Array
    envelopes: Mapping[str, Envelope]
    ranges: Mapping[str, Range]
    least_size: float
    factor: float
    factor_with_defect: float

    @property
    def steps(self) -> int:
        return len(self.usual_errors)


class Bounds:
    """The bound of some runs at each of `steps` steps. It is infinite where there is none."""

    def __init__(
        self, calibration: Calibration, signals: Signals, steps: int, *, is_map: bool = False
    ) -> None:
        self._calibration, self._signals, self._is_map = calibration, signals, is_map
        factor = calibration.factor if signals.defect is None else calibration.factor_with_defect
        parts = signals.parts(calibration.usual_errors)
        self.parts = {name: factor * part for name, part in parts.items()}
        known = in_quadrature(self.parts)
        for name, values in signals.numbers.items():
            is_outside = calibration.ranges[name].excludes(values).any(axis=-1)
            known = np.where(np.logical_or.accumulate(is_outside, axis=1), np.inf, known)
        self.values = np.full((len(known), steps), np.inf)
        self.values[:, : known.shape[1]] = known
        self.trusted_steps = np.cumprod(self.values < TRUSTED, axis=1).sum(axis=1)

    def reason(self, run: int) -> str | None:
        """Why the first step of that run that is not trusted is not; None if all are."""
        step = int(self.trusted_steps[run])
        if step == self.values.shape[1]:
            return None
        if step == self._calibration.steps:
            return f"The calibration ends at step {step:,}, and past it there is no bound."
        cause = self._input_outside(run, step) or self._largest_signal(run, step)
        bound = self.values[run, step]
        opening = f"the bound is {percent(bound, 0)}" if bound < np.inf else "there is no bound"
        if self._is_map:
            return f"{opening.capitalize()}: {cause}."
        return f"At step {step + 1:,} {opening}: {cause}."

    def _input_outside(self, run: int, step: int) -> str | None:
        for name, values in self._signals.numbers.items():
            known, now = self._calibration.ranges[name], _until(values, run, step)[-1]
            if (outside := np.flatnonzero(known.excludes(now))).size:
                number = outside[0]
                label = self._label(name) + (f"[{number}]" if len(now) > 1 else "")
                return (
                    f"{label} is {now[number]:.4g}, outside the data's range of "
                    f"{known.least[number]:.4g} to {known.most[number]:.4g}"
                )
        return None

    def _largest_signal(self, run: int, step: int) -> str:
        sizes = {name: part[run, step] for name, part in self.parts.items()}
        largest = max(sizes, key=sizes.__getitem__)
        if largest == EXCESS:
            return self._excess(run, step)
        if largest == SHORTFALL:
            return "the state is smaller than any in the data"
        if largest == DEFECT:
            return "the run disagrees with one from the same start, moved by a symmetry of the data"
        if self._is_map:
            return "the model's errors on the calibration cases are that large"
        return "the model's errors on the calibration runs are that large by then"

    def _excess(self, run: int, step: int) -> str:
        so_far = {name: _until(beyond, run, step) for name, beyond in self._signals.beyond.items()}
        name = max(so_far, key=lambda each: size_of(so_far[each]).max())
        worst = so_far[name][size_of(so_far[name]).argmax()]
        if not np.isfinite(worst).all():
            return f"{self._label(name)} is not finite"
        where = self._calibration.envelopes[name].describe(worst)
        excess = f"{self._label(name)} goes beyond the data's range"
        return f"{excess}, most of all {where}" if where else excess

    def _label(self, name: str) -> str:
        labels = {POSITIONAL: "the input" if self._is_map else "the state", OUTPUT: "the output"}
        return labels.get(name, name)


def _until(values: Array, run: int, step: int) -> Array:
    """One run's values up to and with that step."""
    return values[min(run, len(values) - 1), : step + 1]
