"""The test set: its states and its named inputs, each read only when it is used."""

import copy
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import STATE, Inputs
from ...core.space import Space
from ...errors import RequestError
from ...formats import store
from ...formats.periodic import on_periodic_grid
from ...formats.resampling import JUDGED_STATES, resampled, resampling_note, seam_notes
from ...formats.state import BaseState
from ...models.task import MIN_POINTS
from .request import ResolvedRequest
from .sources import differentiated_inputs, named_inputs
from .spaces import declared_for, declared_space, on_points_of, plain_space
from .user_arrays import UserArray, UserRuns, as_floats, check_finite

_BATCH_VALUES, _READ_AHEAD_VALUES = 2**16, 2**22
# An input's second axis may count this many numbers or fields. A longer one counts frames.
_MOST_NUMBERS = 16


class Sample:
    """A stack of states. Each is put in its space when it is read, so memory stays flat."""

    def __init__(self, values: Any, space: Space, notes: tuple[str, ...] = ()) -> None:
        self._values, self.space, self.notes = values, space, notes

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> State:
        return self.in_space(self._values[index])

    def __iter__(self) -> Iterator[State]:
        return (self[index] for index in range(len(self)))

    def in_space(self, values: Any) -> Array:
        """A state or a stack of them, from the user's array."""
        values, space = as_floats(values), self.space
        if values.shape[values.ndim - len(space.given_shape) :] != space.given_shape:
            parts = [
                resampled(part, space.shape)
                for part in (values.real, values.imag)[: 1 + space.is_complex]
            ]
            values = parts[0] + 1j * parts[1] if space.is_complex else parts[0]
        return np.asarray(space.from_given(values))

    def first(self, count: int) -> "Sample":
        other = copy.copy(self)
        other._values = self._values[:count]
        return other

    def stack(self, cases: Any) -> States:
        return np.array([self[case] for case in cases])

    def batches(self, values: int = _BATCH_VALUES) -> list[Array]:
        """The indices of all the states, a few at a time."""
        size = max(1, values // self.space.size)
        return np.split(np.arange(len(self)), range(size, len(self), size))

    def rows(self, cases: Any) -> tuple[Array, Array]:
        """For each state, its row and its frame in the named inputs."""
        return np.asarray(cases), np.zeros(len(cases), dtype=int)


class RunSample(Sample):
    """Frames of a data set, each with the frames that follow it."""

    def __init__(self, runs: UserRuns, space: Space, starts: Array, notes: tuple[str, ...]) -> None:
        """`starts` has a row (run, frame) for each state."""
        super().__init__(starts, space, notes)
        self.runs, self._read_ahead = runs, 1
        self._blocks: dict[int, tuple[int, Array]] = {}
        self.run_count, self.frame_count = runs.values.shape[:2]

    @classmethod
    def spread(
        cls, runs: UserRuns, space: Space, count: int, span: int, notes: tuple[str, ...]
    ) -> "RunSample":
        """Evenly over the runs and over time, with `span` more frames after each."""
        run_count, frames = runs.values.shape[0], runs.values.shape[1] - span
        count = min(count, run_count * frames)
        chosen = np.arange(count) * run_count // count
        starts: list[Any] = []
        for run, repeats in zip(*np.unique(chosen, return_counts=True), strict=True):
            # The golden ratio gives each run another phase.
            offset = (0.618034 * len(starts)) % 1
            starts.append([(run, int((i + offset) * frames / repeats)) for i in range(repeats)])
        return cls(runs, space, np.concatenate(starts), notes)

    def from_the_start(self, count: int | None, firsts: Array) -> "RunSample":
        """The frames `firsts` of every run, or of `count` of them."""
        count = min(count or self.run_count, self.run_count)
        runs = np.arange(count) * self.run_count // count
        starts = np.c_[runs.repeat(len(firsts)), np.tile(firsts, count)]
        other = RunSample(self.runs, self.space, starts, self.notes)
        # A file is slow to give one frame at a time.
        other._read_ahead = int(np.clip(_READ_AHEAD_VALUES // self.space.size // 2, 1, 8))
        return other

    def __getitem__(self, index: int) -> State:
        return self.frames(index, 0, 1)[0]

    def frames(self, index: int, start: int, stop: int) -> States:
        """Counted from the state's own frame."""
        run, first = self._values[index]
        start, stop = first + start, first + stop
        known, block = self._blocks.get(index, (0, np.empty(0)))
        if not known <= start <= stop <= known + len(block):
            if sum(each.size for _, each in self._blocks.values()) > _READ_AHEAD_VALUES:
                self._blocks.clear()
            known, block = start, self.runs.frames(run, start, max(stop, start + self._read_ahead))
            self._blocks[index] = known, block
        values = block[start - known : stop - known]
        check_finite(
            values, self.space.mask, f"data: in run {run}, the value at (frame, point)", start
        )
        return self.in_space(values)

    def rows(self, cases: Any) -> tuple[Array, Array]:
        runs, frames = self._values[np.asarray(cases)].T
        return runs, frames


def given_sample(request: ResolvedRequest, space: Space, span: int) -> Sample | None:
    """None where the states are named or random. One call of the model spans `span` steps."""
    if (data := request.data) is not None:
        runs = UserRuns(stored_values(data)) if isinstance(data, str) else data
        notes = [*(store.describe(data).notes if isinstance(data, str) else request.notes)]
        if tuple(runs.values.shape[2:]) != space.given_shape:
            notes.append(resampling_note(runs.frames(0, 0, 1).real, space.shape))
        return RunSample.spread(runs, space, request.source.count, span, tuple(notes))
    if request.source.shape is None:
        return None
    source = request.base if request.states is None else request.states
    endpoint, positions = request.endpoint, [None] * space.dimensions
    if isinstance(source, str):
        stored, details = store.describe(source), store.details_of(source)
        values, notes = stored_values(source), [*stored.notes]
        positions = details.get("positions", positions)
        if endpoint is None and stored.count is None and len(stored.shape) == 1:
            endpoint = details.get("endpoint", False)  # that of a line is settled when it is stored
    else:
        values = source.values if isinstance(source, UserArray) else np.array(source)
        values, notes = values[None] if request.states is None else values, [*request.notes]
    # Only our own solvers are known to be periodic; a user's is given what the user gave.
    is_periodic = not request.truth and request.equation and request.has_solver
    if is_periodic or request.endpoint:
        axes = tuple(np.array(x) if x and is_periodic else None for x in positions)
        state = on_periodic_grid(BaseState(values, (*notes,), positions=axes, endpoint=endpoint))
        values, notes = state.values, [*state.notes]
    if is_periodic and request.states is None and values.ndim == 2:
        notes += seam_notes(values[0].astype(float))
    if values.shape[1:] != space.given_shape:
        notes.append(resampling_note(as_floats(values[:JUDGED_STATES]).real, space.shape))
    return Sample(values, space, tuple(dict.fromkeys(notes)))


class NamedInputs:
    """What the functions are told by name. With runs, an input may change from frame to frame."""

    def __init__(
        self,
        request: ResolvedRequest,
        declared: Space | Mapping[str, Space] | None,
        main: Space,
        frames: int | None,
    ) -> None:
        self.differentiated = differentiated_inputs(vars(request))
        self._stacks: dict[str, Array] = {}
        self.spaces: dict[str, Space] = {}
        for name, value in named_inputs(vars(request)).items():
            values = stored_values(value) if isinstance(value, str) else np.atleast_1d(value.values)
            own = declared_for(declared, name) if isinstance(declared, Mapping) else None
            stack = values if _has_frames(name, values, own or main, frames) else values[:, None]
            shape, is_complex = stack.shape[2:], bool(np.iscomplexobj(stack))
            if own:
                space = declared_space(own, shape, f"each of `{name}`", is_complex=is_complex)
            else:
                space = on_points_of(main, shape, is_complex=is_complex) or plain_space(
                    shape, request.channels, is_complex=is_complex
                )
            UserArray(values).check_finite(f"inputs: {name}", space.mask)
            self._stacks[name], self.spaces[name] = stack, space

    def __bool__(self) -> bool:
        return bool(self._stacks)

    def __iter__(self) -> Iterator[str]:
        return iter(self._stacks)

    def at(self, rows: Array, frames: Array, without: str = STATE) -> Inputs:
        return {name: self.values(name, rows, frames) for name in self._stacks if name != without}

    def values(self, name: str, rows: Array, frames: Array) -> Array:
        """A run that has outlasted its forcing is told the last value again."""
        stack = self._stacks[name]
        picked = stack[rows % len(stack), np.minimum(frames, stack.shape[1] - 1)]
        is_held = picked.dtype.kind in "biu" and name not in self.differentiated
        return picked if is_held else as_floats(picked)

    def is_steady(self, name: str) -> bool:
        return self._stacks[name].shape[1] == 1

    @property
    def change_in_time(self) -> bool:
        return not all(map(self.is_steady, self._stacks))

    @property
    def frames(self) -> float:
        """Of the shortest forcing; infinite if there is none."""
        lengths = (stack.shape[1] for stack in self._stacks.values())
        return min((each for each in lengths if each > 1), default=np.inf)


class InputSample(Sample):
    """One named input, at the rows and frames of another sample."""

    def __init__(self, inputs: NamedInputs, name: str, rows: Array, frames: Array) -> None:
        super().__init__(rows, inputs.spaces[name])
        self._inputs, self._name, self._frames = inputs, name, frames

    def __getitem__(self, index: int) -> State:
        where = self._values[[index]], self._frames[[index]]
        return self.in_space(self._inputs.values(self._name, *where)[0])


def _has_frames(name: str, values: Array, space: Space, frames: int | None) -> bool:
    if frames is None or values.ndim < 2 or values.shape[1] < frames - 1:
        return False
    is_field = values.shape[1:] in (space.given_shape, space.shape)
    if values.shape[1] > frames:
        each = values.shape[2:]
        fits = np.prod(each) < MIN_POINTS or on_points_of(space, each) is not None
        return bool(fits and not is_field and values.shape[1] > _MOST_NUMBERS)
    if is_field:
        raise RequestError(
            f"the second axis of the input {name} may count frames or points, since there are "
            f"{values.shape[1]} of both; give it a frame axis and a field, of shape "
            f"{(len(values), frames, *space.shape)}"
        )
    return True


@lru_cache(maxsize=4)
def stored_values(state_id: str) -> States:
    """An id is a hash of the values, so this cannot go stale."""
    return store.load(state_id).reshape(-1, *store.describe(state_id).shape)
