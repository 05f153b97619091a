"""From the arrays that a user's model takes and returns to those of a correction, and back."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...models.external.calling import Native
from ...models.external.outputs import as_values
from ..wrapping import cast, check_shape
from .correction import Correction
from .waves import library_of


@dataclass(frozen=True)
class Layout:
    """Where a model's call has its state, and in what shape."""

    # Of one state, as the model takes it.
    shape: tuple[int, ...]
    is_complex: bool = False
    # How many frames the model reads and writes.
    reads: int = 1
    writes: int = 1
    # Of the state among the arguments: an in-context model takes its demos first.
    position: int = 0

    def state_among(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], names: Sequence[str]
    ) -> Native:
        """A copy, since the model may write into its argument."""
        if len(arguments) > self.position:
            state = arguments[self.position]
        elif len(names) > self.position and names[self.position] in keywords:
            state = keywords[names[self.position]]
        else:
            raise TypeError("the stabilized model was called without a state")
        return state.clone() if torch.is_tensor(state) else copy.copy(state)

    def corrected(
        self,
        correction: Correction,
        state: Native,
        output: Native,
        convert: Callable[[Native, Native], Native],
    ) -> Native:
        """The output with its correction. `convert(array, like)` takes the correction's arrays."""
        fields = correction.reference.shape
        after = self._stacked(output, self.writes, fields)
        before = self._stacked(_beside(state, output), self.reads, fields)[:, -1:]
        correction = correction.converted(lambda array: convert(array, after))
        with _without_autocast(output):
            after = correction(cast(before, after.dtype), after)
        if self.is_complex:
            pairs = after.reshape((-1, 2, fields[1]))
            after = pairs[:, 0] + 1j * pairs[:, 1]
        return cast(after.reshape(output.shape), output.dtype)

    def _stacked(self, values: Native, frames: int, fields: tuple[int, int]) -> Native:
        """Real, in float32 at least, with the shape (states, frames, channels, points)."""
        check_shape(values.shape, self.shape, frames, "stabilize")
        library = library_of(values)
        if self.is_complex:
            values = (values + 0j).reshape((-1, 1, fields[1]))
            values = library.concatenate([values.real, values.imag], axis=1)
        values = cast(values, library.float64 if is_double(values) else library.float32)
        return values.reshape((-1, frames, *fields))


def _without_autocast(output: Native) -> AbstractContextManager[Any]:
    """Autocast would run the transforms in half precision."""
    if torch.is_tensor(output):
        kind = output.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            return torch.autocast(kind, enabled=False)
    return nullcontext()


def _beside(state: Native, output: Native) -> Native:
    """The state as an array of the output's kind, since a function may change it."""
    if torch.is_tensor(output):
        return (state if torch.is_tensor(state) else torch.as_tensor(state)).to(output.device)
    return library_of(output).asarray(as_values(state) if torch.is_tensor(state) else state)


def is_double(values: Native) -> bool:
    return str(values.dtype).endswith("float64")


def in_precision_of(array: np.ndarray, like: Native) -> np.ndarray:
    if array.dtype.kind != "f":
        return array
    return array.astype(np.float64 if is_double(like) else np.float32, copy=False)
