"""Channels in units of their own size, so that no unit decides a norm or a step."""

import numpy as np

from .arrays import Array, State, States
from .grid import Grid
from .operator import Operator, Tangent


def by_channel(values: Array, grid: Grid) -> Array:
    """One row for each channel, of a state or of any stack of states."""
    channels = np.moveaxis(values, -grid.dimensions - 1, 0) if grid.channels else values[None]
    return channels.reshape(len(channels), -1)


def as_factor(sizes: Array, grid: Grid) -> Array:
    """One number for each channel, in a shape that multiplies states."""
    return np.reshape(sizes, (-1, *[1] * grid.dimensions))


class ScaledTangent(Tangent):
    """The same derivative, for states that are divided by `unit`."""

    def __init__(self, tangent: Tangent, unit: Array) -> None:
        super().__init__(tangent.output / unit, tangent.derivation, tangent.input_shape)
        self._tangent, self._unit = tangent, unit

    def apply(self, directions: States) -> States:
        return self._tangent.push(directions * self._unit) / self._unit

    def apply_transpose(self, directions: States) -> States:
        return self._tangent.pull(directions / self._unit) * self._unit


class ScaledOperator(Operator):
    def __init__(self, operator: Operator, unit: Array) -> None:
        super().__init__(operator.grid)
        self._operator, self._unit = operator, unit

    def __call__(self, states: States) -> States:
        return self._operator(states * self._unit) / self._unit

    def linearize(self, state: State) -> Tangent:
        return ScaledTangent(self._operator.linearize(state * self._unit), self._unit)
