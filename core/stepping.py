"""Steps in a row, and models that read several past frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import State, States
from .operator import Operator, Tangent


class Chain(Tangent):
    """The derivative of several steps, given in the order in which they were taken."""

    def __init__(self, steps: Sequence[Tangent]) -> None:
        super().__init__(steps[-1].output, steps[-1].derivation, steps[0].input_shape)
        self._steps = steps

    def apply(self, directions: States) -> States:
        for step in self._steps:
            directions = step.push(directions)
        return directions

    def apply_transpose(self, directions: States) -> States:
        for step in reversed(self._steps):
            directions = step.pull(directions)
        return directions


def steps_from(operator: Operator, state: State, count: int) -> list[Tangent]:
    """The tangent of each of `count` steps along the operator's own trajectory."""
    steps: list[Tangent] = []
    for _ in range(count):
        steps.append(operator.linearize(steps[-1].output if steps else state))
    return steps


class Frames(Tangent):
    """From one state to the stack of itself and its next steps, oldest first."""

    def __init__(self, state: State, steps: Sequence[Tangent]) -> None:
        super().__init__(np.array([state, *(step.output for step in steps)]), None, state.shape)
        self._steps = steps

    def apply(self, directions: States) -> States:
        frames = [directions]
        for step in self._steps:
            frames.append(step.push(frames[-1]))
        return np.stack(frames, axis=1)

    def apply_transpose(self, directions: States) -> States:
        total = directions[:, -1]
        for index, step in reversed(list(enumerate(self._steps))):
            total = directions[:, index] + step.pull(total)
        return total


class Identity(Tangent):
    def apply(self, directions: States) -> States:
        return directions

    push = pull = apply


class Lead(NamedTuple):
    """From one state to the inputs of the model and of the truth.

    For a model with a history, the truth makes the frames, and then goes on from the last one.
    """

    to_model: Tangent
    to_truth: Tangent
    frames: bool

    @classmethod
    def of(cls, truth: Operator, state: State, history: int | None) -> "Lead":
        if not history:
            return cls(Identity(state), Identity(state), frames=False)
        steps = steps_from(truth, state, history - 1)
        return cls(Frames(state, steps), Chain([Identity(state), *steps]), frames=True)

    def followed_by(self, model: Tangent, true: Tangent) -> tuple[Tangent, Tangent]:
        """Both sides' steps as derivatives with respect to the first state."""
        if not self.frames:
            return model, true
        return Chain([self.to_model, model]), Chain([self.to_truth, true])


class Sliding(Operator):
    """A model of several frames, as a map from one stack of frames to the next."""

    def __init__(self, model: Operator) -> None:
        super().__init__(model.grid)
        self._model = model

    def __call__(self, states: States) -> States:
        return _slid(states, self._model(states))

    def linearize(self, state: State) -> Tangent:
        return SlidingTangent(state, self._model.linearize(state))


class SlidingTangent(Tangent):
    def __init__(self, frames: State, model: Tangent) -> None:
        super().__init__(_slid(frames[None], model.output[None])[0], model.derivation)
        self._model = model

    def apply(self, directions: States) -> States:
        return _slid(directions, self._model.push(directions))

    def apply_transpose(self, directions: States) -> States:
        pulled = self._model.pull(directions[:, -1]).copy()
        pulled[:, 1:] += directions[:, :-1]
        return pulled


def _slid(frames: States, newest: States) -> States:
    return np.concatenate([frames[:, 1:], newest[:, None]], axis=1)
