"""The transforms that are worth trying on a space, and their names."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.grid import Grid
from ...core.space import Space
from ...core.sphere import Sphere
from .pairs import OUTPUT, POSITIONAL, Pairs
from .transforms import Isometry, Transform

# Every choice of signs is tried for this many channels, and only all or none for over the most.
_FEW_CHANNELS, _MOST_CHANNELS = 3, 12


class Channel(NamedTuple):
    array: str
    number: int


class Move(NamedTuple):
    """A mirror or a turn of the points, before its centre and any changes of sign are known."""

    name: str
    order: tuple[int, ...]
    signs: tuple[int, ...]

    @property
    def swaps_axes(self) -> bool:
        return list(self.order) != sorted(self.order)


class Candidates:
    """Makes the transforms for some pairs."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        output = pairs.spaces[pairs.output]
        self.space = output if output.points > 1 else pairs.spaces[pairs.first]
        self.axes = axis_names(self.space)
        self.fields = frozenset(name for name in pairs.spaces if self._moves(name))
        self.stay = Move("", tuple(range(len(self.axes))), (1,) * len(self.axes))

    def _moves(self, name: str) -> bool:
        """An input that is the same in every pair, such as a grid of positions, stays."""
        pairs = self._pairs
        if not self.axes or pairs.spaces[name].shape != self.space.shape:
            return False
        values = pairs.values(name)
        is_shared = bool((values == values[0]).all())
        first = pairs.spaces[name].by_channel(values[0])
        is_uniform = bool((first == first[..., :1]).all())
        return name in (pairs.first, pairs.output) or is_uniform or not is_shared

    # The points

    def shift(self, cells: Mapping[int, int]) -> Transform:
        """By these numbers of cells along these axes."""
        offsets = tuple(float(cells.get(axis, 0)) for axis in range(len(self.axes)))
        along = " and ".join(self.axes[axis] for axis in cells)
        name = f"a shift in {along}" if len(self.axes) > 1 else "a shift"
        return Transform(name, Isometry(self.stay.order, self.stay.signs, offsets), self.fields)

    def moves(self) -> Iterator[Move]:
        """The mirrors first. The others are needed only if those do not make them."""
        axes, stay = self.axes, self.stay

        def signs(*mirrored: int) -> tuple[int, ...]:
            return tuple(-1 if axis in mirrored else 1 for axis in stay.order)

        for axis, name in enumerate(axes):
            yield Move(
                f"a mirror in {name}" if len(axes) > 1 else "a mirror", stay.order, signs(axis)
            )
        for a, b in itertools.combinations(stay.order, 2):
            plane = f" in {axes[a]} and {axes[b]}" if len(axes) > 2 else ""
            yield Move(f"a half turn{plane}", stay.order, signs(a, b))
            if isinstance(self.space, Grid) and self.space.shape[a] == self.space.shape[b]:
                order = _swapped(len(axes), a, b)
                yield Move(f"a mirror in {axes[a]} = {axes[b]}", order, signs())
                yield Move(f"a mirror in {axes[a]} = −{axes[b]}", order, signs(a, b))
                yield Move(f"a quarter turn{plane}", order, signs(a))

    def about_the_middle(self, move: Move) -> Isometry:
        middle = (np.array(self.space.shape[: len(self.axes)]) - 1) / 2
        return Isometry.about(middle, move.order, move.signs)

    def about_the_first_point(self, move: Move) -> Isometry:
        """The same, on a grid that leaves out its last point because that repeats the first."""
        return Isometry.about(np.zeros(len(self.axes)), move.order, move.signs)

    def fits(self, points: Isometry) -> bool:
        """Whether it takes each point to one of equal weight, and a fixed point to a fixed one."""
        transform = Transform("", points, frozenset([""]))
        space = self.space.with_channels(None)
        return not self.axes or all(
            np.allclose(transform.apply("", space, field), field, rtol=1e-3)
            for field in self._landmarks
        )

    @cached_property
    def _landmarks(self) -> list[Array]:
        pairs, shape = self._pairs, self.space.shape
        found = []
        for name in self.fields:
            found += list(pairs.spaces[name].weights * np.ones((1, *shape)))
        # A wall that holds its value has the same one in every pair.
        if pairs.output in self.fields and len(pairs) > 1:
            space = pairs.spaces[pairs.output]
            outputs = space.filled(pairs.outputs).reshape(-1, len(space.scale), *shape)
            spread = np.ptp(outputs, axis=0).reshape(len(space.scale), -1)
            is_held = spread <= 1e-6 * space.scale[:, None]
            found.append(is_held.sum(axis=0).reshape(shape).astype(float))
        return found

    # The channels

    @cached_property
    def ranges(self) -> dict[Channel, tuple[float, float]]:
        """The mean and the standard deviation of each channel that may change its sign."""
        found = {}
        for name, space in self._pairs.spaces.items():
            values = self._pairs.values(name)
            if values.dtype.kind != "f":
                continue
            values = values.reshape(-1, *space.state_shape)
            means = space.means(values).mean(axis=0)
            spreads = np.sqrt(space.means((values - space.per_channel(means)) ** 2).mean(axis=0))
            by_channel = space.by_channel(space.filled(values))
            for number, (mean, spread) in enumerate(zip(means, spreads, strict=True)):
                has_both_signs = by_channel[:, number].min() < 0 < by_channel[:, number].max()
                varies = spread > 1e-6 * abs(mean)
                if has_both_signs or (varies and self.has_free_centre(name)):
                    found[Channel(name, number)] = float(mean), float(spread)
        return found

    def has_free_centre(self, array: str) -> bool:
        """A state may be in any units, such as kelvin. A further input changes sign about zero."""
        return array in (self._pairs.first, self._pairs.output)

    def first_centres(self) -> dict[Channel, float]:
        """The value about which each channel changes its sign: zero, if that is among its data."""
        return {
            channel: mean if abs(mean) > spread and self.has_free_centre(channel.array) else 0.0
            for channel, (mean, spread) in self.ranges.items()
        }

    def sign_changes(self) -> list[tuple[Channel, ...]]:
        """The sets of channels that may change their sign together, the smallest first."""
        channels = tuple(self.ranges)
        sets: list[tuple[Channel, ...]] = [()]
        if len(channels) <= _FEW_CHANNELS:
            for count in range(1, len(channels)):
                sets += itertools.combinations(channels, count)
        elif len(channels) <= _MOST_CHANNELS:
            sets += [(channel,) for channel in channels]
            sets += itertools.pairwise(channels)
        sets.append(tuple(each for each in channels if self.has_free_centre(each.array)))
        return list(dict.fromkeys([*sets, channels]))

    def swaps(self, move: Move) -> list[tuple[Channel, ...]]:
        """Where two axes trade places, so do the two components of a vector."""
        found: list[tuple[Channel, ...]] = [()]
        if move.swaps_axes and len(self.ranges) <= _MOST_CHANNELS:
            for a, b in itertools.combinations(self.ranges, 2):
                are_alike = 0.5 < self.ranges[a][1] / self.ranges[b][1] < 2
                if a.array == b.array and b.number - a.number < len(self.axes) and are_alike:
                    found.append((a, b))
        return found

    def transform(
        self,
        move: Move,
        points: Isometry,
        flipped: tuple[Channel, ...],
        swapped: tuple[Channel, ...],
        centres: Mapping[Channel, float],
    ) -> Transform:
        channels = {}
        for name in dict.fromkeys(channel.array for channel in flipped + swapped):
            own = [Channel(name, number) for number in range(len(self._pairs.spaces[name].scale))]
            order = _swapped(len(own), *[each.number for each in swapped if each.array == name])
            signs = [-1 if channel in flipped else 1 for channel in own]
            centre = np.array([centres.get(channel, 0.0) for channel in own])
            channels[name] = Isometry.about(centre, order, signs)
        return Transform(self._name(move, flipped, swapped, centres), points, self.fields, channels)

    def _name(
        self,
        move: Move,
        flipped: tuple[Channel, ...],
        swapped: tuple[Channel, ...],
        centres: Mapping[Channel, float],
    ) -> str:
        parts = []
        if swapped:
            parts.append(f"a swap of {' and '.join(map(self._channel_name, swapped))}")
        if flipped:
            each = [
                self._channel_name(channel)
                + (f" about {centres[channel]:.4g}" if centres[channel] else "")
                for channel in flipped
            ]
            parts.append(f"a change of sign of {' and '.join(each)}")
        changes = " and ".join(parts).replace(" of the state", "")
        return f"{move.name} with {changes}" if move.name and changes else move.name or changes

    def _channel_name(self, channel: Channel) -> str:
        is_step = self._pairs.output != OUTPUT
        names = {POSITIONAL: "the state" if is_step else "the input", OUTPUT: "the output"}
        array = names.get(channel.array, channel.array)
        space = self._pairs.spaces[channel.array]
        if len(space.scale) == 1:
            return array
        return f"{space.channel_label(channel.number)} of {array}"


def axis_names(space: Space) -> tuple[str, ...]:
    """Of the axes along which the points lie in rows. A mesh and plain numbers have none."""
    if isinstance(space, Sphere):
        return ("longitude", "latitude") if space.lon_first else ("latitude", "longitude")
    # An array that is no grid is held as a line, and keeps its own shape for the model.
    if isinstance(space, Grid) and space.given_shape[-space.dimensions :] == space.shape:
        return ("x", "y", "z")[: space.dimensions]
    return ()


def _swapped(size: int, *places: int) -> tuple[int, ...]:
    order = np.arange(size)
    order[list(places)] = places[::-1]
    return tuple(order.tolist())
