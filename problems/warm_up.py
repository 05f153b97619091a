"""The hidden state of a model that starts in the middle of a true run."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import Array, State, States
from ..core.operator import Held, Hidden, Operator, Tangent
from ..core.tensors import library_of, to_device
from .cases import Cases
from .problem import Problem

# The most true frames that a model reads before such a start.
WARM_UP = 200


class WarmUp:
    """Lets a model read the true frames before each start, so that its memory is not empty there.

    A batch has one hidden state, which only the model can take apart. So runs that have different
    numbers of frames before them go in separate groups, each with its own.
    """

    def __init__(self, problem: Problem, cases: Cases, start: int) -> None:
        self._problem = problem
        self._cases = cases
        self._start = start
        self._lengths = np.minimum(cases.frames + start, WARM_UP)
        self.groups = [np.flatnonzero(self._lengths == each) for each in np.unique(self._lengths)]

    def hidden_states(self, model: Operator, seeds_at: Callable[[int], Array]) -> list[Hidden]:
        """One for each group. `seeds_at` takes the number of a step, counted from the cases."""
        return [self._hidden_state(model, rows, seeds_at) for rows in self.groups]

    def _hidden_state(
        self, model: Operator, rows: Array, seeds_at: Callable[[int], Array]
    ) -> Hidden:
        length = int(self._lengths[rows[0]])
        if not length:
            return None
        cases = self._cases.subset(rows)
        first = self._start - length
        earlier = copy.copy(cases)
        earlier.frames = cases.frames + min(first, 0)
        true = self._problem.with_cases(earlier).true_trajectory(range(len(rows)), max(first, 0))
        hidden = None
        for number in range(first, self._start):
            held = Held(cases.inputs_at(number), seeds=seeds_at(number)[rows])
            _, hidden = model.holding(held).advance(to_device(true.frame, model.device), hidden)
            true.advance()
        return hidden


class StepInGroups(Operator):
    """One step of runs whose hidden state is a list, with an entry for each group of them."""

    def __init__(self, model: Operator, held: Held, groups: list[Array]) -> None:
        super().__init__(model.domain)
        self._model = model
        self._held = held
        self._groups = groups

    @property
    def device(self) -> Any:
        return self._model.device

    def __call__(self, states: States) -> States:
        return self._model.holding(self._held)(states)

    def linearize(self, state: State) -> Tangent:
        return self._model.holding(self._held).linearize(state)

    def advance(self, states: States, hidden: Hidden) -> tuple[States, Hidden]:
        outputs, after = library_of(states).empty_like(states), []
        for rows, before in zip(self._groups, hidden, strict=True):
            outputs[rows], own = self._model.holding(self._held.rows(rows)).advance(
                states[rows], before
            )
            after.append(own)
        return outputs, after
