"""A change of coordinates: it moves the points of a grid, and the channels of each array."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.tensors import beside


@dataclass(frozen=True)
class Isometry:
    """The map x ↦ y with y[i] = signs[i] · x[order[i]] + offsets[i].

    Here x is either the index of a point, or the values of the channels at one point.
    """

    order: tuple[int, ...]
    signs: tuple[int, ...]
    offsets: tuple[float, ...]

    @classmethod
    def identity(cls, size: int) -> "Isometry":
        return cls(tuple(range(size)), (1,) * size, (0.0,) * size)

    @classmethod
    def about(cls, centre: Array, order: Iterable[int], signs: Iterable[int]) -> "Isometry":
        """The one that leaves `centre` where it is."""
        linear = cls(tuple(order), tuple(signs), (0.0,) * len(centre))
        return replace(linear, offsets=tuple((centre - linear(centre)).tolist()))

    def __call__(self, x: Any) -> Array:
        return np.multiply(self.signs, np.take(x, self.order)) + self.offsets

    def then(self, second: "Isometry") -> "Isometry":
        order = np.take(self.order, second.order)
        signs = np.take(self.signs, second.order) * second.signs
        offsets = second(self.offsets)
        return Isometry(tuple(order.tolist()), tuple(signs.tolist()), tuple(offsets.tolist()))

    def inverse(self) -> "Isometry":
        order = np.argsort(self.order)
        signs = np.take(self.signs, order)
        offsets = -signs * np.take(self.offsets, order)
        return Isometry(tuple(order.tolist()), tuple(signs.tolist()), tuple(offsets.tolist()))


class Action(NamedTuple):
    """What a transform does to one array, as tables that NumPy, torch and JAX can all apply.

    Attributes:
        channels: For each channel, the one that it comes from.
        signs: For each channel, as a column.
        offsets: The same.
        places: One table for each axis in space, or none if the points stay where they are. The
            sum of a point's entries is the flat index of the point that it comes from.
    """

    channels: Any
    signs: Any
    offsets: Any
    places: tuple[Any, ...]

    def __call__(self, values: Any) -> Any:
        """`values` has the shape (stack, channels, points), and the tables' kind of array."""
        if self.places:
            sources = self.places[0]
            for table in self.places[1:]:
                sources = (sources[:, None] + table).reshape(-1)
            values = values[:, :, sources]
        if "float" not in str(values.dtype):  # labels and masks move, and keep their values
            return values
        return values[:, self.channels] * self.signs + self.offsets

    def converted(self, convert: Callable[[Any], Any]) -> "Action":
        places = tuple(map(convert, self.places))
        return Action(convert(self.channels), convert(self.signs), convert(self.offsets), places)


@dataclass(frozen=True)
class Transform:
    """One shift, mirror, turn or change of sign, of a model's arguments and its output.

    Attributes:
        name: In words, such as "a mirror in x".
        points: Where each point goes. Indices wrap around.
        fields: The names of the arrays whose points move.
        channels: By name, what becomes of an array's channels. The others keep their values.
    """

    name: str
    points: Isometry
    fields: frozenset[str]
    channels: Mapping[str, Isometry] = field(default_factory=dict)

    def then(self, second: "Transform") -> "Transform":
        channels = {**self.channels, **second.channels}
        for name in self.channels.keys() & second.channels.keys():
            channels[name] = self.channels[name].then(second.channels[name])
        name = f"{self.name}, then {second.name}"
        return Transform(name, self.points.then(second.points), self.fields, channels)

    def inverse(self) -> "Transform":
        channels = {name: each.inverse() for name, each in self.channels.items()}
        return replace(self, points=self.points.inverse(), channels=channels)

    def action(self, name: str, space: Space) -> Action:
        """On the array of that name, which lies in `space`."""
        places = []
        for axis, source in enumerate(self.points.order if name in self.fields else ()):
            count, stride = space.shape[axis], math.prod(space.shape[source + 1 :])
            sign, cells = self.points.signs[axis], round(self.points.offsets[axis])
            places.append(sign * (np.arange(count) - cells) % count * stride)
        channels = self.channels.get(name, Isometry.identity(len(space.scale)))
        signs, offsets = np.array([channels.signs, channels.offsets], dtype=float)[..., None]
        return Action(np.array(channels.order), signs, offsets, tuple(places))

    def apply(self, name: str, space: Space, states: Array) -> Array:
        """To any stack of states, in NumPy or on a device."""
        action = self.action(name, space).converted(lambda table: beside(table, states))
        return action(states.reshape(-1, len(space.scale), space.points)).reshape(states.shape)

    @property
    def kind(self) -> tuple[Any, ...]:
        """What tells transforms apart, whatever their offsets."""
        changed = [
            (name, each.order, each.signs)
            for name, each in sorted(self.channels.items())
            if min(each.signs) < 0 or list(each.order) != sorted(each.order)
        ]
        return self.points.order, self.points.signs, *changed


def group_of(generators: list[Transform]) -> list[Transform]:
    """All that mirrors, turns and changes of sign make together, without the identity."""
    if not generators:
        return []
    identity = generators[0].then(generators[0].inverse())
    group = {identity.kind: identity}
    waiting = list(generators)
    while waiting:
        element = waiting.pop(0)
        if element.kind not in group:
            group[element.kind] = element
            waiting += [element.then(each) for each in generators]
    return list(group.values())[1:]
