"""The one loop in time: a step that is fed its own outputs."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array, States
from ..core.operator import Hidden, Operator
from ..core.space import Space
from ..core.stepping import Framing
from ..core.tensors import beside, largest, to_device
from ..errors import NotFiniteError, SolverError

# A value past this counts as infinite, so that its square is still finite.
_INFINITE = 1e100


class Step(Protocol):
    """One step of a batch of runs. Only an `Operator` can also carry directions along."""

    @property
    def device(self) -> Any: ...

    def __call__(self, states: States) -> States: ...


@dataclass
class Trajectory:
    """A batch of runs of a model or of the truth, advanced one step at a time.

    Between two steps, `states` and `directions` may be replaced, as by a normalised copy.

    Attributes:
        step_at: Gives the step with a number, counted from 0.
        states: For a model that reads or writes several frames, each is a window of them.
        directions: Perturbations of each state, which are carried along by the tangents.
        hidden: What a model with a memory carries from step to step, besides the states.
        on_device: Whether the states and directions may be tensors on the step's device.
        outlives: Whether the other runs go on when one is no longer finite. It then stands still.
        steps: How many steps were taken.
        ended: Why the next step could not be taken, if it could not.
        lost_at: For each run, the first step at which it was not finite, or 0.
    """

    space: Space
    step_at: Callable[[int], Step]
    states: States
    framing: Framing = Framing()
    _: KW_ONLY
    directions: Array | None = None
    hidden: Hidden = None
    on_device: bool = False
    outlives: bool = False

    def __post_init__(self) -> None:
        self.steps = 0
        self.ended: str | None = None
        self.lost_at = np.zeros(len(self.states), dtype=int)

    @property
    def frame(self) -> States:
        """The frame that each run has reached."""
        return self.present(self.states)

    def present(self, windows: Array) -> Array:
        """The present frame of each of these windows, or of their perturbations."""
        return self.framing.present(windows, len(self.space.state_shape))

    def until(self, steps: int) -> Iterator[States]:
        """Each next frame, until `steps` steps have been taken or the runs end."""
        while self.steps < steps and self.advance():
            yield self.frame

    def operator_at(self, number: int) -> Operator:
        step = self.step_at(number)
        assert isinstance(step, Operator), "data has no tangents"
        return step

    def advance(self) -> bool:
        """Take one step, and say whether it gave finite states. Failed directions are dropped."""
        try:
            states, self.directions = self._stepped()
        except NotFiniteError:
            states = self.states * np.nan
        except SolverError as error:
            if not self.steps:
                raise
            self.ended = f"could not be solved at step {self.steps + 1} ({error})"
            return False
        frame = self.present(states)
        if not largest(self.space.filled(frame)) < _INFINITE:
            is_lost = ~(self.space.peaks(frame) * self.space.scale < _INFINITE).all(axis=1)
            self.lost_at[is_lost & (self.lost_at == 0)] = self.steps + 1
            if self.lost_at.all() or not self.outlives:
                self.ended = f"gave NaN or infinity at step {self.steps + 1}"
                return False
            lost = np.flatnonzero(is_lost)
            states[lost] = beside(self.states[lost], states)
        self.states = states
        self.steps += 1
        return True

    def _stepped(self) -> tuple[States, Array | None]:
        step = self.step_at(self.steps)
        self.states = to_device(self.states, step.device if self.on_device else None)
        if not isinstance(step, Operator):
            assert self.directions is None, "data has no tangents"
            return step(self.states), None
        if self.directions is None:
            states, self.hidden = step.advance(self.states, self.hidden)
            return states, None
        assert self.hidden is None, "no direction is carried through a hidden state"
        try:
            states, directions = step.push_forward(
                self.states, beside(self.directions, self.states)
            )
        except NotFiniteError:
            states = step(self.states)
            if not self.steps and largest(self.space.filled(states)) < np.inf:
                raise  # only a state that has left the model's range is excused
            return states, None
        return states, directions if largest(directions) < np.inf else None


def noise_seeds(seed: int, streams: Array, step: int) -> Array:
    """The seed of the noise that a random function draws in each run at this step."""
    return ((seed * 1_000_003 + streams) * 1_000_033 + step) % 2**32
