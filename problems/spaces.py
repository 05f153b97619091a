"""The space of an array: the one that was declared for it, or the plainest that fits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.grid import MAX_CHANNELS, MAX_NUMBERS, Grid, Numbers
from ..core.space import Space
from ..errors import RequestError
from ..models.task import MIN_POINTS

Shape = tuple[int, ...]


def declared_for(space: Space | Mapping[str, Space] | None, name: str | None) -> Space | None:
    if isinstance(space, Mapping):
        return space.get(name) if name else None
    return space


def on_points_of(space: Space, shape: Shape, *, is_complex: bool = False) -> Space | None:
    """The same points, with the channels of an array of this shape; None if it does not fit."""
    if isinstance(space, Numbers):
        return Numbers(shape) if math.prod(shape) == space.size and not is_complex else None
    if shape == space.shape:
        return space.with_channels(None, is_complex=is_complex)
    if shape[1:] == space.shape and shape[0] <= MAX_CHANNELS:
        return space.with_channels(shape[0], is_complex=is_complex)
    return None


def declared_space(
    space: Space, shape: Shape, what: str, channels: int | None = None, *, is_complex: bool = False
) -> Space:
    """The declared space with this array's channels. An array that does not fit is refused."""
    found = on_points_of(space, shape, is_complex=is_complex)
    channels = channels or space.given_channels
    if found and (isinstance(found, Numbers) or channels in (None, found.given_channels)):
        return found
    expected = (
        space.given_shape
        if isinstance(space, Numbers)
        else space.with_channels(channels).given_shape
    )
    is_last = shape[:-1] == space.shape
    remedy = (
        "give channels_last=True, or name its axes with `layout`"
        if is_last
        else "any channels come first"
    )
    raise RequestError(f"{what} has the shape {shape}, and {space!r} needs {expected}; {remedy}")


def plain_space(
    shape: Shape, channels: int | None = None, length: Any = 1.0, *, is_complex: bool = False
) -> Space:
    """The space of a map's input or output of any shape. A short first axis holds channels."""
    size = math.prod(shape)
    has_channels = len(shape) > 1 and (
        shape[0] in (channels, *range(MIN_POINTS)) or len(shape) == 4
    )
    fields = shape[0] if has_channels else None
    points = shape[1:] if has_channels else shape
    if 1 <= len(points) <= 3 and min(points) >= MIN_POINTS and (fields or 1) <= MAX_CHANNELS:
        grid = Grid(points, length if np.size(length) in (1, len(points)) else 1.0)
        return grid.with_channels(fields, is_complex=is_complex)
    if size <= MAX_NUMBERS and not is_complex:
        return Numbers(shape)
    return Flattened(shape).with_channels(None, is_complex=is_complex)


def output_space(declared: Space | None, like: list[Space], first: np.ndarray) -> Space:
    """The space of a map's output, from its first one. Axes of length 1 do not matter."""
    shape, is_complex = first.squeeze().shape, bool(np.iscomplexobj(first))
    if declared:
        shape = (1, *shape) if declared.given_channels == 1 else shape
        return declared_space(declared, shape, "the output", is_complex=is_complex)
    fitting = (on_points_of(space, shape, is_complex=is_complex) for space in like)
    return next(filter(None, fitting), None) or plain_space(shape, is_complex=is_complex)


class Flattened(Grid):
    """An array that is no grid, as a line of its values."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(math.prod(shape))
        self._given_shape = shape

    @property
    def given_shape(self) -> Shape:
        return self._given_shape


def grid_axes(shape: Shape, channels: int | None, axes: int | None, field: str) -> Shape:
    """The axes in space of a state that no space was given for. Nothing is guessed here."""
    space = shape[1:] if channels else shape
    if (
        len(space) in ([axes] if axes else (1, 2, 3))
        and min(space) >= MIN_POINTS
        and shape[: len(shape) - len(space)] == ((channels,) if channels else ())
    ):
        return space
    names = {1: ["n"], 2: ["nx", "ny"], 3: ["nx", "ny", "nz"]}.get(axes or 0, ["nx", "…"])
    expected = ", ".join([str(channels), *names] if channels else names)
    remedy = f"each axis in space needs {MIN_POINTS} or more points"
    if 1 in shape:
        remedy = "drop its axes of length 1"
    elif channels and shape[-1:] == (channels,):
        remedy = "give channels_last=True, or name its axes with `layout`"
    elif channels:
        remedy = "set `channels` to the length of that first axis"
    elif not axes and len(shape) > 1 and (len(shape) > 3 or min(shape[1:]) >= MIN_POINTS):
        remedy = f"if the first axis holds fields, give channels={shape[0]}"
    elif not axes and len(shape) > 1:
        remedy = "if an axis holds fields, name the axes with `layout`, or give channels_last=True"
    elif axes and len(shape) > axes:
        remedy = "a stack is given as `states`" if field == "base" else "take one frame of each"
    elif field == "states":
        remedy = "the first axis counts the states, and a single one is given as `base`"
    each = {"states": "each state of `states`", "data": "each frame of `data`"}.get(field, "`base`")
    raise RequestError(f"expected the shape ({expected}) for {each}, got {shape}; {remedy}")
