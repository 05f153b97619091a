"""The truth's responses to random directions, kept so that later epochs do not solve again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import Operator
from ...core.stepping import History, steps_from

# A state up to this size gets its whole Jacobian when it is met again.
_DENSE = 256
# A larger one keeps a direction for this many meetings.
_USES = 4
_KEPT_BYTES = 2**29


class Lesson(NamedTuple):
    """The model's input and a change of it, and the true output and its change."""

    input: Array
    direction: Array
    output: Array
    response: Array


@dataclass
class _Kept:
    """A lesson whose `direction` and `response` have a row for each value of a dense state."""

    lesson: Lesson
    dense: bool
    uses: int = 1


class TrueTangents:
    def __init__(self, truth: Operator, history: int | None) -> None:
        self._truth, self._history = truth, history
        self._kept: dict[bytes, _Kept] = {}
        self._room = _KEPT_BYTES

    def lessons(self, states: States, draw: Callable[[], State]) -> Lesson:
        """Stacked, with one direction for each state."""
        each = (self._lesson(state, draw()) for state in states)
        return Lesson(*map(np.array, zip(*each, strict=True)))

    def _lesson(self, state: State, direction: State) -> Lesson:
        key = hashlib.sha256(state.tobytes()).digest()
        if kept := self._kept.get(key):
            kept.uses += 1
            if not kept.dense and state.size <= _DENSE and self._room > 0:
                identity = np.eye(state.size).reshape(-1, *state.shape)
                kept = self._keep(key, self._solved(state, identity), dense=True)
            elif not kept.dense and kept.uses > _USES:
                kept = None
        kept = kept or self._keep(key, self._solved(state, direction[None]), dense=False)
        weights, lesson = direction.ravel() if kept.dense else np.ones(1), kept.lesson
        moved = (
            direction
            if kept.dense and not self._history
            else np.tensordot(weights, lesson.direction, 1)
        )
        return lesson._replace(direction=moved, response=np.tensordot(weights, lesson.response, 1))

    def _solved(self, state: State, directions: States) -> Lesson:
        steps = steps_from(self._truth, state, (self._history or 1) - 1)
        lead = History.of(state, steps, stacked=bool(self._history))
        step = self._truth.linearize(lead.to_truth.output)
        responses = step.push(lead.to_truth.push(directions))
        is_implied = len(directions) > 1 and not self._history
        moved = np.empty(0) if is_implied else lead.to_model.push(directions)
        return Lesson(lead.to_model.output, moved, step.output, responses)

    def _keep(self, key: bytes, lesson: Lesson, *, dense: bool) -> _Kept:
        kept = _Kept(lesson, dense)
        if old := self._kept.pop(key, None):
            self._room += sum(part.nbytes for part in old.lesson)
        if self._room > 0:
            self._kept[key] = kept
            self._room -= sum(part.nbytes for part in lesson)
        return kept
