"""The truth's responses to random directions, kept so that later epochs do not solve again."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import Inputs, Operator, rows_of
from ...core.stepping import Frames, steps_from
from ...errors import NotFiniteError
from ..signature import Signature

# A state up to this size gets its whole Jacobian when it is met again.
_DENSE = 256
# If the truth can take a batch, that pays only after a meeting for every this many values.
_VALUES_A_MEETING = 5
# A larger one keeps a direction for this many meetings.
_USES = 4
_KEPT_BYTES = 2**29
# By finite differences, a first direction and its check cost as much as this many further ones.
_FIRST_DIRECTION = 3
_IN_TORCH = ("forward_mode", "batched_reverse")

Draw: TypeAlias = Callable[[], State]


class Targets(NamedTuple):
    """The model's input and the true output, in the user's units, and the change of each.

    Changes are in standard coordinates. They are empty where only outputs are taught.
    """

    input: Array
    output: Array
    direction: Array = np.empty(0)
    response: Array = np.empty(0)


@dataclass
class _Kept:
    """`direction` and `response` have one row, or if `dense` one for each value of the state."""

    targets: Targets
    dense: bool = False
    seconds_for_dense: float = 0.0
    uses: int = 1


class TrueTangents:
    """`truth` takes directions in standard coordinates.

    No whole Jacobian is formed by finite differences that would take over `patience` seconds.
    """

    def __init__(self, truth: Operator, signature: Signature, patience: float = math.inf) -> None:
        self._truth, self._signature, self._patience = truth, signature, patience
        self._kept: dict[bytes, _Kept] = {}
        self._room = _KEPT_BYTES
        # Whether the truth has turned out to be in torch, which pushes a batch in one pass.
        self._batches = False

    def targets(self, states: States, held: Inputs, draw: Draw | None) -> Targets:
        """Stacked, with one direction for each state, or without `draw` none."""
        each: dict[int, Targets] = {}
        waiting: dict[int, tuple[bytes, State]] = {}
        for row, state in enumerate(states):
            own = rows_of(held, [row])
            values = [state, *own.values(), np.array(draw is None)]
            key = hashlib.sha256(b"".join(part.tobytes() for part in values)).digest()
            truth = self._truth.with_inputs(own)
            if not draw:
                kept = self._kept.get(key) or self._keep(key, self._outputs(truth, state))
                each[row] = kept.targets
                continue
            direction = self._of_rms_1(draw())
            if found := self._along(key, truth, state, direction):
                each[row] = found
            else:
                waiting[row] = key, direction
        if rows := [*waiting]:
            keys, directions = zip(*waiting.values(), strict=True)
            truth = self._truth.with_inputs(rows_of(held, rows))
            outputs, responses = truth.push_forward(states[rows], np.array(directions)[:, None])
            for row, key, *solved in zip(rows, keys, outputs, directions, responses, strict=True):
                each[row] = self._kept_from_a_batch(key, states[row], *solved)
        return Targets(*map(np.array, zip(*map(each.get, range(len(states))), strict=True)))

    def _kept_from_a_batch(
        self, key: bytes, state: State, output: State, direction: State, responses: States
    ) -> Targets:
        is_small = state.size <= _DENSE and key in self._kept
        own = map(np.array, (state, output, direction[None], responses))
        self._keep(key, _Kept(Targets(*own), uses=self._kept[key].uses if is_small else 1))
        return Targets(state, output, direction, responses[0])

    def _of_rms_1(self, direction: State) -> State:
        direction = direction * (self._signature.domain.to_physical > 0)
        return np.asarray(direction / (np.sqrt(np.mean(direction**2)) or 1))

    def _along(self, key: bytes, truth: Operator, state: State, direction: State) -> Targets | None:
        """None if a new direction is due, and can be solved together with other states'."""
        if kept := self._kept.get(key):
            kept.uses += 1
            is_cheap = state.size <= _DENSE and kept.seconds_for_dense <= self._patience
            is_early = self._batches and kept.uses * _VALUES_A_MEETING <= state.size
            if not kept.dense and is_cheap and is_early:
                return None
            if not kept.dense and is_cheap and self._room > 0:
                identity = np.eye(state.size).reshape(-1, *state.shape)
                kept = self._keep(key, self._solved(truth, state, identity, dense=True))
            elif not kept.dense and kept.uses > _USES:
                kept = None
        if not kept and self._batches:
            return None
        kept = kept or self._keep(key, self._solved(truth, state, direction[None], dense=False))
        weights, targets = direction.ravel() if kept.dense else np.ones(1), kept.targets
        if targets.direction.size:
            direction = np.tensordot(weights, targets.direction, 1)
        response = np.tensordot(weights, targets.response, 1)
        return targets._replace(direction=direction, response=response)

    def _solved(self, truth: Operator, state: State, directions: States, *, dense: bool) -> _Kept:
        framing, start = self._signature.framing, time.perf_counter()
        steps = steps_from(truth, state, framing.window)
        if framing.has_window:
            frames = Frames(state, steps)
            given, output = self._split(frames.output[None])
            targets = Targets(given[0], output[0], *self._split(frames.apply(directions)))
        else:
            targets = Targets(state, steps[0].output, directions, steps[0].push(directions))
        if dense and not framing.history:  # the identity is not worth its memory
            targets = targets._replace(direction=np.empty(0))
        is_differenced = steps[0].derivation.method == "finite_differences"
        self._batches = steps[0].derivation.method in _IN_TORCH and not framing.has_window
        seconds = (time.perf_counter() - start) * state.size / _FIRST_DIRECTION
        return _Kept(targets, dense, seconds * is_differenced)

    def _outputs(self, truth: Operator, state: State) -> _Kept:
        framing, frames = self._signature.framing, [state[None]]
        for _ in range(framing.window):
            frames.append(truth(frames[-1]))
            if not np.isfinite(self._signature.output_space.filled(frames[-1])).all():
                raise NotFiniteError("the truth returned NaN or infinity")
        given, output = self._split(np.stack(frames, 1)) if framing.has_window else frames
        return _Kept(Targets(given[0], output[0]))

    def _split(self, frames: Array) -> tuple[Array, Array]:
        """Of each run: the frames that the model reads, and those that it writes."""
        framing = self._signature.framing
        written = frames[:, framing.reads :]
        return frames[:, framing.read_index], written if framing.predicts else written[:, 0]

    def _keep(self, key: bytes, kept: _Kept) -> _Kept:
        if old := self._kept.pop(key, None):
            self._room += sum(part.nbytes for part in old.targets)
        if self._room > 0:
            self._kept[key] = kept
            self._room -= sum(part.nbytes for part in kept.targets)
        return kept
