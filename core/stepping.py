"""Time: steps in a row, and models that read or write several frames at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, State, States
from .operator import Held, Operator, Tangent
from .tensors import library_of, stacked, zeros_beside


class Chain(Tangent):
    """The derivative of several steps, given in the order in which they were taken."""

    def __init__(self, steps: Sequence[Tangent]) -> None:
        super().__init__(steps[-1].output, steps[-1].derivation, steps[0].input_shape)
        self._steps = steps
        self.takes_tensors = True
        self.device = next((step.device for step in steps if step.device), None)

    def apply(self, directions: States) -> States:
        for step in self._steps:
            directions = step.push(directions)
        return directions

    def apply_transpose(self, directions: States) -> States:
        for step in reversed(self._steps):
            directions = step.pull(directions)
        return directions

    @cached_property
    def has_reverse_mode(self) -> bool:
        return all(step.has_reverse_mode for step in self._steps)


def chained(*steps: Tangent) -> Tangent:
    """The derivative of several steps. A single one is not wrapped, and keeps its shortcuts."""
    real = [step for step in steps if not isinstance(step, Identity)] or [steps[-1]]
    return Chain(real) if len(real) > 1 else real[0]


def steps_from(operator: Operator, state: State, count: int) -> list[Tangent]:
    """The tangent of each of `count` steps along the operator's own trajectory."""
    steps: list[Tangent] = []
    for _ in range(count):
        steps.append(operator.linearize(steps[-1].output if steps else state))
    return steps


class Identity(Tangent):
    def apply(self, directions: States) -> States:
        return directions

    push = pull = apply_transpose = apply


class Frames(Tangent):
    """From one state to the stack of itself and its next steps, oldest first."""

    def __init__(self, state: State, steps: Sequence[Tangent]) -> None:
        super().__init__(np.array([state, *(step.output for step in steps)]), None, state.shape)
        self._steps = steps
        self.takes_tensors = True

    def apply(self, directions: States) -> States:
        frames = [directions]
        for step in self._steps:
            frames.append(step.push(frames[-1]))
        return stacked(frames, axis=1)

    def apply_transpose(self, directions: States) -> States:
        total = directions[:, -1]
        for index, step in reversed(list(enumerate(self._steps))):
            total = directions[:, index] + step.pull(total)
        return total


class Pick(Tangent):
    """From a stack of frames to one of them, or to several, which may repeat."""

    def __init__(self, frames: State, index: int | Array) -> None:
        super().__init__(frames[index], None, frames.shape)
        self._index = index
        self._is_one = np.ndim(index) == 0

    def apply(self, directions: States) -> States:
        return directions[:, self._index]

    def apply_transpose(self, directions: States) -> States:
        pulled = zeros_beside(directions, (len(directions), *self.input_shape))
        picked = directions[:, None] if self._is_one else directions
        for place, frame in enumerate(np.ravel(self._index).tolist()):
            pulled[:, frame] += picked[:, place]
        return pulled

    push, pull = apply, apply_transpose


@dataclass(frozen=True)
class Framing:
    """How many frames a model reads and writes. None is one frame, with no axis for it.

    In a run, such a model keeps a *window*: the frames that it reads next, and then those that
    it has written and the run has not yet reached.
    """

    history: int | None = None
    predicts: int | None = None

    @property
    def reads(self) -> int:
        return self.history or 1

    @property
    def writes(self) -> int:
        return self.predicts or 1

    @property
    def has_window(self) -> bool:
        return bool(self.history or self.predicts)

    @property
    def window(self) -> int:
        return self.reads + self.writes - 1

    @property
    def read_index(self) -> int | Array:
        return np.arange(self.history) if self.history else 0

    def first_window(self, start: Tangent) -> Tangent:
        """From the derivative of the model's first input, that of its first window."""
        if not self.has_window:
            return start
        frames = start if self.history else chained(start, Frames(start.output, []))
        return chained(frames, Pick(frames.output, np.arange(self.window).clip(0, self.reads - 1)))

    def present(self, values: Any, state_axes: int) -> Array:
        """The frame of each window that the run has reached."""
        if not self.has_window:
            return values
        whole_state = (slice(None),) * state_axes
        return values[..., self.reads - 1, *whole_state]

    def step(self, model: Operator, index: int) -> Operator:
        """The model's step number `index`, counted from 0, from window to window."""
        return Sliding(model, self, calls=index % self.writes == 0) if self.has_window else model

    def cycle(self, model_input: State, model: Tangent) -> list[Tangent]:
        """The steps from one call of the model to its next, given that call's tangent."""
        if not self.has_window:
            return [model]
        steps: list[Tangent] = [
            SlidingTangent(self.first_window(Identity(model_input)).output, model, self)
        ]
        for _ in range(self.writes - 1):
            steps.append(_shift(steps[-1].output))
        return steps

    def slid(self, windows: Array, written: Array) -> Array:
        """The windows after a call of the model, which has written these frames."""
        frames = written if self.predicts else written[:, None]
        return library_of(windows).concatenate([windows[:, 1 : self.reads], frames], axis=1)


class History(NamedTuple):
    """From one state to the inputs of the model and of the truth.

    For a model with a history, the truth makes the frames, and then goes on from the last one.
    """

    to_model: Tangent
    to_truth: Tangent

    @classmethod
    def of(cls, state: State, steps: Sequence[Tangent], *, stacked: bool) -> "History":
        """From the true steps between the frames. Without `stacked` the model reads one."""
        if not stacked:
            return cls(Identity(state), Identity(state))
        return cls(Frames(state, steps), Chain([Identity(state), *steps]))


class Sliding(Operator):
    """One step of a run, from window to window. Only some steps call the model."""

    def __init__(self, model: Operator, framing: Framing, *, calls: bool) -> None:
        super().__init__(model.domain)
        self._model = model
        self._framing = framing
        self._calls = calls

    @property
    def device(self) -> Any:
        return self._model.device

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        framing = self._framing
        runs, count = directions.shape[:2]
        if not self._calls:
            return self(states), directions[:, :, _shifted(states.shape[1])]
        read = framing.read_index
        outputs, responses = self._model.push_forward(states[:, read], directions[:, :, read])
        slid = framing.slid(
            *(each.reshape(runs * count, *each.shape[2:]) for each in (directions, responses))
        )
        return framing.slid(states, outputs), slid.reshape(directions.shape)

    def holding(self, held: Held) -> Operator:
        return Sliding(self._model.holding(held), self._framing, calls=self._calls)

    def __call__(self, states: States) -> States:
        if not self._calls:
            return states[:, _shifted(states.shape[1])]
        return self._framing.slid(states, self._model(states[:, self._framing.read_index]))

    def linearize(self, state: State) -> Tangent:
        return next(self.linearize_each(state[None]))

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        if not self._calls:
            return map(_shift, states)
        calls = self._model.linearize_each(states[:, self._framing.read_index])
        return (SlidingTangent(*pair, self._framing) for pair in zip(states, calls, strict=True))


class SlidingTangent(Tangent):
    def __init__(self, window: State, model: Tangent, framing: Framing) -> None:
        super().__init__(framing.slid(window[None], model.output[None])[0], model.derivation)
        self._model = model
        self._framing = framing
        self.takes_tensors = True
        self.device = model.device

    def apply(self, directions: States) -> States:
        framing = self._framing
        return framing.slid(directions, self._model.push(directions[:, framing.read_index]))

    def apply_transpose(self, directions: States) -> States:
        framing = self._framing
        pulled = zeros_beside(directions, directions.shape)
        kept, written = directions[:, : framing.reads - 1], directions[:, framing.reads - 1 :]
        pulled[:, framing.read_index] = self._model.pull(
            written if framing.predicts else written[:, 0]
        )
        pulled[:, 1 : framing.reads] += kept
        return pulled

    @cached_property
    def has_reverse_mode(self) -> bool:
        return self._model.has_reverse_mode


def _shifted(frames: int) -> Array:
    return np.arange(1, frames + 1).clip(0, frames - 1)


def _shift(window: State) -> Tangent:
    return Pick(window, _shifted(len(window)))
