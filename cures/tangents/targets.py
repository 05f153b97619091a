"""The solver's outputs and responses for training, kept so that later epochs do not solve again."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import Inputs, Operator, rows_of
from ...errors import NotFiniteError
from ...models.signature import Signature

# A state of up to this many values gets its whole Jacobian, once single directions have cost about
# as much: that is, once it has been met for one in `_VALUES_A_MEETING` of its values.
_SMALL, _VALUES_A_MEETING = 256, 5
# A larger state keeps one direction for this many meetings.
_MEETINGS_A_DIRECTION = 4
_KEPT_BYTES = 2**29


class Targets(NamedTuple):
    """A model's input and the true output, in the user's units, and a change of each.

    The changes are in standard coordinates. They are empty where only outputs are taught.
    """

    input: Array
    output: Array
    direction: Array
    response: Array


@dataclass
class _Kept:
    """The targets at one state. They have one direction, or one for each value of the state."""

    targets: Targets
    meetings: int = 1
    is_whole: bool = False


class TargetCache:
    """Asks `truth`, which takes directions in standard coordinates, for what is not yet known."""

    def __init__(self, truth: Operator, signature: Signature) -> None:
        self._truth = truth
        self._signature = signature
        self._kept: dict[bytes, _Kept] = {}
        self._free_bytes = _KEPT_BYTES

    def targets(self, states: States, held: Inputs, directions: States | None) -> Targets:
        """The stacked targets of a batch. A direction that is kept may replace the one given."""
        if directions is None:
            wanted = np.empty((len(states), 0, *states.shape[1:]))
        else:
            wanted = np.array([[self._of_rms_1(each)] for each in directions])
        found: dict[int, Targets] = {}
        missing: dict[int, bytes] = {}
        for row, state in enumerate(states):
            own = rows_of(held, [row])
            key = hashlib.sha256(b"".join(each.tobytes() for each in (state, *own.values())))
            recalled = self._recalled(key.digest(), state, own, wanted[row])
            if recalled is None:
                missing[row] = key.digest()
            else:
                found[row] = recalled
        if missing:
            rows = list(missing)
            solved = self._solved(states[rows], rows_of(held, rows), wanted[rows])
            for row, targets in zip(rows, solved, strict=True):
                self._keep(missing[row], targets)
                found[row] = targets
        stacks = zip(*(found[row] for row in range(len(states))), strict=True)
        inputs, outputs, changes, responses = stacks
        return Targets(
            np.array(inputs), np.array(outputs), np.concatenate(changes), np.concatenate(responses)
        )

    def _of_rms_1(self, direction: State) -> State:
        direction = direction * (self._signature.domain.to_physical > 0)
        return np.asarray(direction / (np.sqrt(np.mean(direction**2)) or 1))

    def _recalled(self, key: bytes, state: State, held: Inputs, wanted: States) -> Targets | None:
        """The targets at a state that was met before, or None if a new direction is due."""
        kept = self._kept.get(key)
        if kept is None:
            return None
        kept.meetings += 1
        if not len(wanted):
            return kept.targets
        if state.size > _SMALL:
            is_due = kept.meetings % _MEETINGS_A_DIRECTION == 1
            return None if is_due else kept.targets
        if not kept.is_whole:
            if kept.meetings * _VALUES_A_MEETING <= state.size or self._free_bytes <= 0:
                return None
            identity = np.eye(state.size).reshape(1, -1, *state.shape)
            [whole] = self._solved(state[None], held, identity)
            if not self._signature.framing.history:  # the identity is not worth its memory
                whole = whole._replace(direction=np.empty(0))
            self._keep(key, whole)
            kept.is_whole = True
        weights, whole = wanted.reshape(1, -1), kept.targets
        if whole.direction.size:
            wanted = np.tensordot(weights, whole.direction, 1)
        return whole._replace(direction=wanted, response=np.tensordot(weights, whole.response, 1))

    def _solved(self, states: States, held: Inputs, directions: Array) -> list[Targets]:
        """The targets at each state, for the stack of directions that goes with it."""
        truth, framing = self._truth.with_inputs(held), self._signature.framing
        frames, changes = [states], [directions]
        for _ in range(framing.window):
            if directions.size:
                outputs, responses = truth.push_forward(frames[-1], changes[-1])
            else:
                outputs, responses = truth(frames[-1]), directions
            if not np.isfinite(self._signature.output_space.filled(outputs)).all():
                raise NotFiniteError("the truth returned NaN or infinity")
            frames.append(outputs)
            changes.append(responses)
        reads = framing.reads
        stacks = (
            _framed(frames[:reads], framing.history, axis=1),
            _framed(frames[reads:], framing.predicts, axis=1),
            _framed(changes[:reads], framing.history, axis=2),
            _framed(changes[reads:], framing.predicts, axis=2),
        )
        # Copies, since a row that is kept would else hold its whole batch in memory.
        return [Targets(*map(np.array, row)) for row in zip(*stacks, strict=True)]

    def _keep(self, key: bytes, targets: Targets) -> None:
        if key in self._kept:
            if self._kept[key].is_whole:  # a state may be twice in one batch
                return
            self._free_bytes += sum(part.nbytes for part in self._kept[key].targets)
            self._kept[key].targets = targets
        elif self._free_bytes > 0:
            self._kept[key] = _Kept(targets)
        else:
            return
        self._free_bytes -= sum(part.nbytes for part in targets)


def _framed(frames: list[Array], count: int | None, axis: int) -> Array:
    """With an axis of frames, if the model has one."""
    return np.stack(frames, axis) if count else frames[0]
