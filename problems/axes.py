"""Which axis of a user's array counts the cases, the frames, the channels and the points."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.state_form import Shape
from ..errors import RequestError
from ..formats.runs import Runs
from ..models.task import MIN_POINTS
from .arrays import as_array

# The axes before those of one state, in each argument that holds states.
LEADING = {
    "data": ("sample", "time"),
    "states": ("sample",),
    "inputs": ("sample",),
    "outputs": ("sample",),
    "base": (),
}
# Without a layout, a longer last axis is not taken for the channels.
_FEW_CHANNELS = 12


class Hints(NamedTuple):
    """What the user has said about an array's axes."""

    layout: list[str]
    channels_last: bool | None
    channels: int | None
    points: Shape | None
    # Whether the layout also serves other arrays, so that this one may have no channels.
    may_lack_channels: bool = False


class Axes(NamedTuple):
    """An array with the places of its axes. Any other axis has the length 1."""

    values: Any
    samples: list[int]
    time: list[int]
    channel: list[int]
    space: list[int]

    def _sizes(self, axes: list[int]) -> Shape:
        return tuple(int(self.values.shape[axis]) for axis in axes)

    @property
    def sample_shape(self) -> Shape:
        return self._sizes(self.samples)

    @property
    def channels(self) -> int | None:
        return self._sizes(self.channel)[0] if self.channel else None

    @property
    def has_channels_last(self) -> bool:
        return bool(self.channel and self.space) and self.channel[0] > self.space[-1]

    @property
    def points(self) -> Shape:
        return self._sizes(self.space)

    @property
    def leading(self) -> Shape:
        return math.prod(self.sample_shape), *self._sizes(self.time)

    def whole(self) -> np.ndarray:
        """The array in our order, with an axis of channels."""
        return self._ordered(as_array(self.values), self.leading)

    def frames(self, run: int, frames: slice) -> np.ndarray:
        """Some frames of one run, which are all that is read of an array in a file."""
        index = [slice(None)] * len(self.values.shape)
        index[self.time[0]] = frames
        if self.samples:
            for axis, at in zip(
                self.samples, np.unravel_index(run, self.sample_shape), strict=True
            ):
                index[axis] = slice(int(at), int(at) + 1)
        return self._ordered(as_array(self.values[tuple(index)]), (-1,))

    def _ordered(self, values: np.ndarray, leading: Shape) -> np.ndarray:
        order = [*self.samples, *self.time, *self.channel, *self.space]
        moved = np.moveaxis(values, order, range(len(order)))
        return moved.reshape(*leading, self.channels or 1, *self.points)


class ArrangedRuns:
    """Runs whose fields stay in the user's arrays, and are joined only when frames are read."""

    def __init__(self, parts: list[Axes], state_shape: Shape) -> None:
        self._parts = parts
        self.shape = (*parts[0].leading, *state_shape)
        # A file also knows the step in time, the points and the mask.
        self.file = next((part.values for part in parts if isinstance(part.values, Runs)), None)

    def __getitem__(self, index: tuple[int, slice]) -> np.ndarray:
        fields = [part.frames(*index) for part in self._parts]
        return np.concatenate(fields, axis=1).reshape(-1, *self.shape[2:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array([self[run, :] for run in range(self.shape[0])], dtype)


def axes_of(name: str, label: str, values: Any, hints: Hints) -> Axes:
    """The axes of an array in the argument `name`. `label` is what messages call it."""
    shape = tuple(values.shape)
    if isinstance(values, Runs):
        words = ["sample", "time", "channel" if values.channels else "x", *["x"] * (len(shape) - 3)]
    elif hints.layout:
        words = _words_for(shape, hints, label)
    else:
        words = _usual_words(shape, LEADING[name], hints, label)
    if name == "data" and "time" not in words:
        raise RequestError(f"the layout of runs needs `time`, got '{' '.join(hints.layout)}'")

    def axes(*roles: str) -> list[int]:
        return [axis for axis, word in enumerate(words) if word in roles]

    samples, time = (
        (axes("sample"), axes("time")) if name == "data" else (axes("sample", "time"), [])
    )
    if name == "base" and math.prod(shape[axis] for axis in samples) > 1:
        raise RequestError("`base` is one state; give a stack as `states`")
    return Axes(values, samples, time, axes("channel"), axes("x", "y", "z", "node"))


def _words_for(shape: Shape, hints: Hints, label: str) -> list[str]:
    """A word for each axis. Those of length 1 need none, and a scalar field has no channels."""
    layout = hints.layout
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    scalar = [word for word in layout if word != "channel"]
    for words in (layout, scalar) if hints.may_lack_channels else (layout,):
        if len(words) == len(shape):
            return words
        if len(words) == len(long_axes):
            named = dict(zip(long_axes, words, strict=True))
            return [named.get(axis, "") for axis in range(len(shape))]
    raise RequestError(
        f"the layout '{' '.join(layout)}' names {len(layout)} axes, and {label} has the shape "
        f"{shape}"
    )


def _usual_words(shape: Shape, leading: tuple[str, ...], hints: Hints, label: str) -> list[str]:
    """Without a layout only the channels can be in doubt, and they are first or last."""
    state = shape[len(leading) :]
    if len(shape) < len(leading):
        raise RequestError(f"{label} has the shape {shape}, and needs the axes (runs, frames, …)")
    is_first, is_last = False, False
    if hints.points is not None and state:
        is_first, is_last = state[1:] == hints.points, state[:-1] == hints.points
    elif len(state) > 1 and hints.channels:
        is_first, is_last = state[0] == hints.channels, state[-1] == hints.channels
    elif len(state) > 1:
        is_first = state[0] < MIN_POINTS or (len(state) == 4 and not hints.channels_last)
        is_few = state[-1] <= _FEW_CHANNELS and state[-1] < state[0]
        is_last = state[-1] < MIN_POINTS or (bool(hints.channels_last) and is_few)
    if is_first and is_last and len(state) > 1:
        raise RequestError(
            f"{label} has the shape {shape}, so its channels may come first or last; name its axes "
            "with `layout`, as in 'sample time x channel'"
        )
    words = ["x"] * len(state)
    if is_first or is_last:
        words[0 if is_first else -1] = "channel"
    return [*leading, *words]
