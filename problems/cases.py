"""The test set: its states and their named inputs, each read only when it is used."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from ..core.arrays import Array, State, States
from ..core.operator import Held, Inputs
from ..core.space import Space
from ..formats.resampling import resampled
from .arrays import UserRuns, as_floats, check_finite
from .inputs import NamedInputs

Indices: TypeAlias = Sequence[int] | Array

_BATCH_VALUES, _READ_AHEAD_VALUES = 2**16, 2**22
_GOLDEN_RATIO = 0.618034


class Cases:
    """A stack of states. Each is put in its space when it is read, so memory stays flat.

    Attributes:
        space: Where the states lie. It has no centre and scale yet.
        rows: For each case, its row in the user's arrays.
        frames: For each case, its frame in that row's run.
        notes: What was decided in reading the states.
    """

    # The named input that these states are given as, or None if they go by position.
    varied: str | None = None

    def __init__(
        self, values: Any, space: Space, inputs: NamedInputs, notes: tuple[str, ...] = ()
    ) -> None:
        self._values, self.space, self.inputs, self.notes = values, space, inputs, notes
        self.rows = np.arange(len(values))
        self.frames = np.zeros_like(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> State:
        return self.in_space(self._values[self.rows[index]])

    def __iter__(self) -> Iterator[State]:
        return (self[index] for index in range(len(self)))

    def subset(self, indices: Indices) -> Self:
        other, chosen = copy.copy(self), np.asarray(indices)
        other.rows, other.frames = self.rows[chosen], self.frames[chosen]
        return other

    def stack(self, indices: Indices | None = None) -> States:
        """These states, or all of them, as one array."""
        return np.array([*self] if indices is None else [self[index] for index in indices])

    def batches(self, values: int = _BATCH_VALUES) -> list[Array]:
        """The indices of all the cases, in batches that hold about this many values."""
        size = max(1, values // self.space.size)
        return np.split(np.arange(len(self)), range(size, len(self), size))

    def inputs_at(self, step: int = 0) -> Inputs:
        """The other named inputs of each case, `step` steps after its state."""
        return self.inputs.at(self.rows, self.frames + step, without=self.varied)

    def held_at(self, step: int = 0) -> Held:
        """All the arguments that do not vary, `step` steps after each case's state."""
        return Held(self.inputs_at(step))

    def in_space(self, values: Any) -> Array:
        """A state or a stack of them, from the user's array. Periodic states are resampled."""
        values, space = as_floats(values), self.space
        if values.shape[values.ndim - len(space.given_shape) :] != space.given_shape:
            real = resampled(values.real, space.shape)
            values = real + 1j * resampled(values.imag, space.shape) if space.is_complex else real
        return np.asarray(space.from_given(values))


class RunCases(Cases):
    """Frames of a data set, each with the frames that follow it. At first, each run's start."""

    def __init__(
        self, runs: UserRuns, space: Space, inputs: NamedInputs, notes: tuple[str, ...]
    ) -> None:
        self.runs = runs
        self.run_count, self.frame_count = runs.values.shape[:2]
        super().__init__(range(self.run_count), space, inputs, notes)
        self._read_ahead = 1
        # For each case, by its row and frame: the first frame that was read, and the frames.
        self._blocks: dict[tuple[int, int], tuple[int, Array]] = {}

    def spread(self, count: int, span: int) -> Self:
        """`count` frames, evenly over the runs and over time, each with `span` more after it."""
        usable = self.frame_count - span
        count = min(count, self.run_count * usable)
        other = self.subset(np.arange(count) * self.run_count // count)
        for number, run in enumerate(np.unique(other.rows)):
            own = np.flatnonzero(other.rows == run)
            phase = (_GOLDEN_RATIO * number) % 1  # so that no two runs are seen at the same times
            other.frames[own] = (np.arange(len(own)) + phase) * usable / len(own)
        return other

    def starts(self, count: int, firsts: Indices) -> Self:
        """The frames `firsts` of each of `count` runs, to be followed in time."""
        other = copy.copy(self)
        other.rows = (np.arange(count) * self.run_count // count).repeat(len(firsts))
        other.frames = np.tile(firsts, count)
        other._blocks = {}
        # A file is slow to give one frame at a time.
        other._read_ahead = int(np.clip(_READ_AHEAD_VALUES // self.space.size // 2, 1, 8))
        return other

    def __getitem__(self, index: int) -> State:
        return self.recorded(index, 0, 1)[0]

    def recorded(self, index: int, start: int, stop: int) -> States:
        """The frames from `start` up to `stop`, counted from the case's own."""
        key = run, first = self.rows[index], self.frames[index]
        start, stop = first + start, first + stop
        known, block = self._blocks.get(key, (0, np.empty(0)))
        if not known <= start <= stop <= known + len(block):
            if sum(each.size for _, each in self._blocks.values()) > _READ_AHEAD_VALUES:
                self._blocks.clear()
            known, block = start, self.runs.frames(run, start, max(stop, start + self._read_ahead))
            self._blocks[key] = known, block
        values = block[start - known : stop - known]
        where = f"data: in run {run}, the value at (frame, point)"
        check_finite(values, self.space.mask, where, start)
        return self.in_space(values)


class InputCases(Cases):
    """The values of one named input of a map, as the states that vary."""

    varied: str

    def __init__(self, inputs: NamedInputs, name: str, rows: Array, frames: Array) -> None:
        super().__init__(rows, inputs.spaces[name], inputs)
        self.varied, self.rows, self.frames = name, rows, frames

    def __getitem__(self, index: int) -> State:
        values = self.inputs.values(self.varied, self.rows[[index]], self.frames[[index]])
        return self.in_space(self.space.form.from_function(values[0], (), self.space.given_shape))


class StepInputCases(InputCases):
    """The values of one named input of a step in time, whose state is held fixed.

    `history_of` gives the `reads` true frames from some of the `starts` on.
    """

    def __init__(
        self, starts: Cases, name: str, reads: int, history_of: Callable[[Cases], Array]
    ) -> None:
        super().__init__(starts.inputs, name, starts.rows, starts.frames + reads - 1)
        self._starts, self._history_of = starts, history_of

    def subset(self, indices: Indices) -> Self:
        other = super().subset(indices)
        other._starts = self._starts.subset(indices)
        return other

    def held_at(self, step: int = 0, *, whole_history: bool = False) -> Held:
        history = self._history_of(self._starts)
        state = history if whole_history else history[:, -1]
        return Held(self.inputs_at(), self._starts.space.as_given(state))
