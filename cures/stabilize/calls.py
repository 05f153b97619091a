"""From the arrays that a user's model takes and returns to those of a correction, and back."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...core.state_form import StateForm
from ...models.external.native import Native
from ...models.external.outputs import as_values
from ..wrapping import cast, check_shape
from .correction import Correction
from .waves import library_of


@dataclass(frozen=True)
class Layout:
    """Where a model's call has its state, and in what shape."""

    # Of one state, with any channels first.
    shape: tuple[int, ...]
    is_complex: bool = False
    # How many frames the model reads and writes.
    reads: int = 1
    writes: int = 1
    # Of the state among the arguments: an in-context model takes its demos first.
    position: int = 0
    form: StateForm = StateForm()
    # Whether the model returns its output together with a hidden state.
    has_hidden: bool = False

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
        if self.form.fields:
            return {field.name: _copied(state[field.name]) for field in self.form.fields}
        return _copied(state)

    def corrected(
        self,
        correction: Correction,
        state: Native,
        output: Native,
        convert: Callable[[Native, Native], Native],
    ) -> Native:
        """The output with its correction. `convert(array, like)` takes the correction's arrays."""
        if not self.has_hidden:
            return self._corrected(correction, state, output, convert)
        output, hidden = output
        return self._corrected(correction, state, output, convert), hidden

    def _corrected(
        self,
        correction: Correction,
        state: Native,
        output: Native,
        convert: Callable[[Native, Native], Native],
    ) -> Native:
        fields = correction.reference.shape
        like = output[self.form.fields[0].name] if self.form.fields else output
        after = self._stacked(output, self.writes, fields, like)
        before = self._stacked(state, self.reads, fields, like)[:, -1:]
        correction = correction.converted(lambda array: convert(array, after))
        with _without_autocast(like):
            after = correction(cast(before, after.dtype), after)
        if self.is_complex:
            pairs = after.reshape((-1, 2, fields[1]))
            after = pairs[:, 0] + 1j * pairs[:, 1]
        after = after.reshape((-1, *self.shape))
        after = self.form.for_function(after, self.shape, library_of(like))
        if self.form.fields:
            return {**output, **{name: _shaped(each, output[name]) for name, each in after.items()}}
        return _shaped(after, output)

    def _stacked(self, given: Native, frames: int, fields: tuple[int, int], like: Native) -> Native:
        """Real, in float32 at least, with the shape (states, frames, channels, points)."""
        library = library_of(like)
        if self.form.fields:
            shapes = self.form.field_shapes(self.shape)
            given = {name: _checked(given[name], shapes[name], frames, like) for name in shapes}
        else:
            given = _checked(given, self.form.array_shape(self.shape), frames, like)
        values = self.form.from_function(given, (-1,), self.shape, library)
        if self.is_complex:
            values = (values + 0j).reshape((-1, 1, fields[1]))
            values = library.concatenate([values.real, values.imag], axis=1)
        values = cast(values, library.float64 if is_double(values) else library.float32)
        return values.reshape((-1, frames, *fields))


def _copied(values: Native) -> Native:
    return values.clone() if torch.is_tensor(values) else copy.copy(values)


def _shaped(values: Native, like: Native) -> Native:
    return cast(values.reshape(like.shape), like.dtype)


def _checked(values: Native, shape: tuple[int, ...], frames: int, like: Native) -> Native:
    """As an array of the output's kind, since a function may take one kind and return another."""
    if torch.is_tensor(like):
        values = (values if torch.is_tensor(values) else torch.as_tensor(values)).to(like.device)
    else:
        values = library_of(like).asarray(as_values(values) if torch.is_tensor(values) else values)
    check_shape(values.shape, shape, frames, "stabilize")
    return values


def _without_autocast(output: Native) -> AbstractContextManager[Any]:
    """Autocast would run the transforms in half precision."""
    if torch.is_tensor(output):
        kind = output.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            return torch.autocast(kind, enabled=False)
    return nullcontext()


def is_double(values: Native) -> bool:
    return str(values.dtype).endswith("float64")


def in_precision_of(array: np.ndarray, like: Native) -> np.ndarray:
    if array.dtype.kind != "f":
        return array
    return array.astype(np.float64 if is_double(like) else np.float32, copy=False)
