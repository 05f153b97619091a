"""The true runs that choose a correction, and the model's runs from their starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import Held, Hidden, Operator, Tangent
from ...core.tensors import to_device
from ...diagnostics.assessment.calls import FEWEST_STEPS
from ...diagnostics.grades.summary import Summary, Summing
from ...errors import RequestError
from ...problems.surrogate import Surrogate
from ...wording import plural
from ..splitting import spread
from .correction import Correction
from .trials import Trials

# At most this many runs show what the data keeps, and they are read in batches of this many.
_MOST_SUMMED, _BATCH = 64, 16
# Of the true runs that choose.
_HELD_VALUES = 2**24


def check_length(steps: int, history: int, why: str = "") -> None:
    if steps < FEWEST_STEPS:
        read = f" after the {history} frames of the model's history" if history > 1 else ""
        raise RequestError(
            f"stabilize needs runs of {FEWEST_STEPS} steps or more, and these have "
            f"{plural(steps)}{read}{why}"
        )


def trials_of(surrogate: Surrogate, cases: Array, steps: int, free_steps: int) -> Trials:
    space, reads = surrogate.problem.domain, surrogate.framing.reads
    steps = min(steps, max(_HELD_VALUES // space.size, FEWEST_STEPS))
    cases = cases[: max(1, _HELD_VALUES // (steps * space.size))]
    truth = surrogate.true_trajectory(cases)
    runs = np.stack([truth.frame, *truth.until(steps)], axis=1)
    check_length(truth.steps, reads, f"; the truth {truth.ended}" if truth.ended else "")
    first = surrogate.first_frames(cases)
    # A run ends where its forcing does.
    free_steps = int(min(free_steps, surrogate.problem.cases.inputs.frames - reads + 1))

    def run(correction: Correction | None) -> Iterator[States]:
        model = surrogate
        if correction:
            device = surrogate.operator.device
            correction = correction.converted(partial(to_device, device=device))
            model = surrogate.with_operator(_Corrected(surrogate.operator, correction, device))
        own = model.trajectory(cases, frames=first)
        own.on_device = True
        return own.until(max(steps, free_steps))

    return Trials(space, runs, run, free_steps)


def summary_of_runs(surrogate: Surrogate, steps: int) -> Summary:
    """Of the judging runs too, since a few runs may keep something by chance."""
    count, summing = len(surrogate.problem.cases), Summing(surrogate.problem.domain)
    cases = spread(count, min(count, _MOST_SUMMED))
    for start in range(0, len(cases), _BATCH):
        truth = surrogate.true_trajectory(cases[start : start + _BATCH])
        summing.begin(truth.frame)
        for frame in truth.until(steps):
            summing.add(frame)
    return summing.summary()


@dataclass
class _Corrected(Operator):
    """For runs alone. The trials share one model, whose way of calling is found only once."""

    model: Operator
    correction: Correction
    # Where the correction's arrays are, or None for NumPy.
    corrected_on: Any

    def __post_init__(self) -> None:
        super().__init__(self.model.domain)

    @property
    def device(self) -> Any:
        return self.corrected_on

    def holding(self, held: Held) -> Operator:
        return replace(self, model=self.model.holding(held))

    def __call__(self, states: States) -> States:
        return self._corrected(states, self.model(states))

    def advance(self, states: States, hidden: Hidden) -> tuple[States, Hidden]:
        outputs, hidden = self.model.advance(states, hidden)
        return self._corrected(states, outputs), hidden

    def _corrected(self, states: States, outputs: States) -> States:
        fields = len(self.domain.scale), self.domain.points
        before, after = (each.reshape(len(states), -1, *fields) for each in (states, outputs))
        return self.correction(before[:, -1:], after).reshape(outputs.shape)

    def linearize(self, state: State) -> Tangent:
        raise NotImplementedError
