"""How a user's functions take a state: as one array with channels first or last, or as a dict."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]


class Field(NamedTuple):
    """One entry of a state that is a dict."""

    name: str
    # The length of its own axis of channels. A scalar field has no such axis.
    components: int | None = None

    @property
    def channel_names(self) -> list[str]:
        if (self.components or 1) == 1:
            return [self.name]
        return [f"{self.name}_{index}" for index in range(self.components or 1)]


@dataclass(frozen=True)
class StateForm:
    """The form of a state in a user's functions. Everywhere else it has its channels first.

    The methods take arrays of any framework, with its module as `library`, and with any axes of
    batches or frames in front. `shape` is always that of one state with its channels first.
    """

    channels_last: bool = False
    # The entries of a state that is a dict, in the order of their channels.
    fields: tuple[Field, ...] = ()

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(name for field in self.fields for name in field.channel_names)

    def array_shape(self, shape: Shape) -> Shape:
        """The shape of a state that is one array."""
        return (*shape[1:], shape[0]) if self.channels_last else shape

    def field_shapes(self, shape: Shape) -> dict[str, Shape]:
        """The shape of each entry of a state that is a dict."""
        points = shape[1:]
        return {
            name: points if components is None else self.array_shape((components, *points))
            for name, components in self.fields
        }

    def for_function(self, states: Any, shape: Shape, library: ModuleType = np) -> Any:
        """States in this form."""
        if not (self.fields or self.channels_last):
            return states
        first_axis = -len(shape)
        new_axis = -1 if self.channels_last else first_axis
        # Stacking makes new arrays with their values in order, which torch's `view` needs.
        channels = list(library.moveaxis(states, first_axis, 0))
        if not self.fields:
            return library.stack(channels, new_axis)
        entries = {}
        for name, components in self.fields:
            own, channels = channels[: components or 1], channels[components or 1 :]
            entries[name] = library.stack(own, new_axis) if components else library.stack(own)[0]
        return entries

    def from_function(
        self, value: Any, leading: Shape, shape: Shape, library: ModuleType = np
    ) -> Any:
        """States of the shape (*leading, *shape). Axes of length 1 in `value` do not matter."""
        if not self.fields:
            return self._channels_first(value, leading, shape, library)
        assert isinstance(value, Mapping)
        entries = [
            self._channels_first(value[name], leading, (components or 1, *shape[1:]), library)
            for name, components in self.fields
        ]
        return library.concatenate(entries, len(leading))

    def _channels_first(
        self, values: Any, leading: Shape, shape: Shape, library: ModuleType
    ) -> Any:
        values = values.reshape((*leading, *self.array_shape(shape)))
        return library.moveaxis(values, -1, len(leading)) if self.channels_last else values
