"""Models with a memory, which are called as `u, h = model(u, h)`.

The hidden state `h` is None at the start of a run. Afterwards it is whatever the model made it, and
is only handed back, so it may be any tree of arrays, and may change its shape as it goes.
"""

import copy
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, TypeAlias

import torch

from ...core.arrays import States
from ...core.operator import Held, Hidden
from ...core.tensors import beside, is_tensor, stacked
from ...errors import ModelError
from .calling import Call, Index
from .native import Native, NativeHeld, kind_of
from .outputs import as_values

# From states, their held arguments and a hidden state to the next states and the next hidden state.
_Step: TypeAlias = Callable[[Native, NativeHeld, Hidden], tuple[Native, Hidden]]


@dataclass(frozen=True)
class RecurrentCall(Call):
    """A call from an empty memory: a run's first step, or with `is_unrolled` its first steps.

    The inputs of an unrolled call have an axis of steps before their own axes.
    """

    def raw(self, query: Native, held: NativeHeld, index: Index | None = None) -> Any:
        if self.compiled and index is None:
            return self.compiled(query, held)
        if not self.signature.is_unrolled:
            return self._pair(query, held, None, index)[0]
        frames = self._unrolled(self._step, query, held, axis=0)
        return self.for_function(frames, self.signature.output_space)

    def tried(self, query: Native, held: NativeHeld) -> Any:
        """The first output. A call counts only if the model also takes back its hidden state."""
        output, hidden = self._pair(copy.deepcopy(query), held, None)
        output = copy.deepcopy(output)
        self._pair(query, held, hidden)
        return output

    def batch(self, queries: Native, held: NativeHeld) -> Native:
        """It takes the steps as `advance` does, so that a trial of this one covers both."""
        if not self.signature.is_unrolled or self.is_looped:
            return super().batch(queries, held)
        return self._unrolled(self._batch_step, queries, held, axis=1)

    def advance(self, states: States, held: Held, hidden: Hidden) -> tuple[States, Hidden]:
        """One step of some runs, whose inputs have no axis of steps.

        `hidden` is one tree for the whole batch, or a list of them if the runs go one by one.
        """
        with self.guarding():
            if self.batching != "loop" and len(states) > 1:
                rows = self.native_held(held, None, len(states))
                outputs, hidden = self._batch_step(self.native(states), rows, hidden)
                return _like(outputs, states), self._own_copy(hidden)
            outputs, after = [], []
            for row, state in enumerate(states):
                with self.seeded(held.seed(row)):
                    own = None if hidden is None else hidden[row]
                    output, own = self._step(self.native(state), self.native_held(held, row), own)
                outputs.append(_like(output, states))
                after.append(self._own_copy(own))
        return stacked(outputs), after

    def _own_copy(self, hidden: Hidden) -> Hidden:
        """The model may write its next hidden state, for another run, into the same arrays."""
        return hidden if self.arrays == "jax" else copy.deepcopy(hidden)

    @cached_property
    def _single(self) -> "RecurrentCall":
        return replace(self, signature=self.signature.one_step(), compiled=None)

    def _unrolled(self, step: _Step, states: Native, held: NativeHeld, axis: int) -> Native:
        """The frames of a run. `axis` counts the steps, in its inputs and in the result."""
        domain, library = self.signature.domain, self.library
        hidden, frames = None, []
        for number in range(self.signature.framing.writes):
            inputs = held.map(itemgetter((*[slice(None)] * axis, number)))
            # The product is a copy, into which the model may write.
            outputs, hidden = step(1 * self.guarded(states), inputs, hidden)
            frames.append(outputs)
            outputs = self._as_input(outputs)
            if domain.mask is not None:  # a run keeps its masked values as they came
                outputs = library.where(self.mask_of(domain), outputs, states)
            states = outputs
        return library.stack(frames, axis)

    def _as_input(self, outputs: Native) -> Native:
        if self.arrays == "torch":
            return outputs.to(self.device, getattr(torch, self.dtype))
        return outputs.astype(self.dtype)

    def _step(self, state: Native, held: NativeHeld, hidden: Hidden) -> tuple[Native, Hidden]:
        output, hidden = self._pair(state, held, hidden)
        if self.arrays == "numpy" or kind_of(output) != self.arrays:
            return self.native(self._single.checked(output)), hidden
        return self._single.tidied(output, ()), hidden

    @cached_property
    def _batch_step(self) -> _Step:
        if self.batching not in ("vmap", "functional_vmap"):
            return self._step_as_a_batch
        if self.arrays == "jax":
            jax = sys.modules["jax"]
            return jax.jit(jax.vmap(self._step))
        return self._step_by_vmap

    def _step_as_a_batch(
        self, states: Native, held: NativeHeld, hidden: Hidden
    ) -> tuple[Native, Hidden]:
        outputs, hidden = self._pair(states, held, hidden, self.batch_index)
        return self._single.tidied(outputs, (len(states),)), hidden

    def _step_by_vmap(
        self, states: Native, held: NativeHeld, hidden: Hidden
    ) -> tuple[Native, Hidden]:
        step = self._step if self.batching == "vmap" else torch.func.functionalize(self._step)
        with warnings.catch_warnings():  # the user did not ask for vmap, and cannot act on this
            warnings.filterwarnings("ignore", "There is a performance drop")
            if hidden is None:
                return torch.vmap(partial(step, hidden=None))(states, held)
            return torch.vmap(step)(states, held, hidden)

    def _pair(
        self, query: Native, held: NativeHeld, hidden: Hidden, index: Index | None = None
    ) -> tuple[Any, Hidden]:
        first, named = self.arguments(query, held, index)
        returned = self.called([first[0], hidden, *first[1:]], named, query)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise ModelError(
                "with hidden=True the model must return two things, the next state and its hidden "
                f"state, and it returned {type(returned).__name__}"
            )
        return returned[0], returned[1]


def _like(outputs: Native, states: States) -> States:
    """A function's outputs in the kind of array that a run keeps its states in."""
    return beside(outputs, states) if is_tensor(states) else as_values(outputs)
