"""The arguments that a model and a solver get by name, besides the state."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..core.arrays import Array
from ..core.operator import Inputs
from ..core.space import Space
from ..core.state_form import StateForm
from ..errors import RequestError
from ..models.task import MIN_POINTS
from .arrays import UserArray, as_floats, values_of
from .definition import CompleteDefinition
from .spaces import declared_for, declared_space, on_points_of, plain_space

# An input's second axis may count this many numbers or fields. A longer one counts frames.
_MOST_NUMBERS = 16


class NamedInputs:
    """A value of each input for each row of the data. With runs, it may change with the frame."""

    def __init__(
        self,
        definition: CompleteDefinition,
        declared: Space | Mapping[str, Space] | None,
        main: Space,
    ) -> None:
        self.differentiated = definition.differentiated_inputs
        self.spaces: dict[str, Space] = {}
        # Each has the shape (rows or 1, frames or 1, …).
        self._stacks: dict[str, Array] = {}
        frames = None if definition.data is None else definition.runs_and_frames[1]
        for name, given in definition.named_inputs.items():
            values = np.atleast_1d(values_of(given))
            own = declared.get(name) if isinstance(declared, Mapping) else None
            stack = values if _has_frames(name, values, own or main, frames) else values[:, None]
            shape, is_complex = stack.shape[2:], bool(np.iscomplexobj(stack))
            ordered = definition.in_our_order(name, shape)
            if ordered != shape and (points := own or declared_for(definition.space, name)):
                space = points.with_channels(ordered[0], is_complex=is_complex)
                space = space.with_form(StateForm(channels_last=True))
            elif own:
                space = declared_space(own, shape, f"each of `{name}`", is_complex=is_complex)
            else:
                space = _space_of(shape, main, definition.channels, is_complex=is_complex)
            UserArray(values).check_finite(f"inputs: {name}", space.mask)
            self._stacks[name], self.spaces[name] = stack, space

    def __bool__(self) -> bool:
        return bool(self._stacks)

    def __iter__(self) -> Iterator[str]:
        return iter(self._stacks)

    def at(self, rows: Array, frames: Array, without: str | None = None) -> Inputs:
        return {name: self.values(name, rows, frames) for name in self._stacks if name != without}

    def values(self, name: str, rows: Array, frames: Array) -> Array:
        """One input at these rows and frames. Past the end of a forcing, its last value holds."""
        stack = self._stacks[name]
        picked = stack[rows % len(stack), np.minimum(frames, stack.shape[1] - 1)]
        is_held = picked.dtype.kind in "biu" and name not in self.differentiated
        return picked if is_held else as_floats(picked)

    def is_steady(self, name: str) -> bool:
        return self._stacks[name].shape[1] == 1

    @property
    def change_in_time(self) -> bool:
        return not all(map(self.is_steady, self._stacks))

    @property
    def frames(self) -> float:
        """The length of the shortest forcing, which is infinite if there is none."""
        lengths = (stack.shape[1] for stack in self._stacks.values())
        return min((each for each in lengths if each > 1), default=np.inf)


def _space_of(
    shape: tuple[int, ...], main: Space, channels: int | None, *, is_complex: bool
) -> Space:
    """The space of an input for which none was declared. Its form is the one that it has."""
    if space := on_points_of(main, shape, is_complex=is_complex):
        return space.with_form(StateForm())
    if main.form.channels_last and shape[:-1] == main.shape:
        space = main.with_channels(shape[-1], is_complex=is_complex)
        return space.with_form(StateForm(channels_last=True))
    return plain_space(shape, channels, is_complex=is_complex)


def numbered(name: str, rows: Array) -> dict[str, Array]:
    """Each row under a name of its own: `nu`, or `shape_0`, `shape_1` and so on."""
    return {name if len(rows) == 1 else f"{name}_{i}": row for i, row in enumerate(rows)}


def _has_frames(name: str, values: Array, space: Space, frames: int | None) -> bool:
    """Whether an input's second axis counts the frames of the runs."""
    if frames is None or values.ndim < 2 or values.shape[1] < frames - 1:
        return False
    is_field = values.shape[1:] in (space.given_shape, space.shape)
    is_field |= space.form.channels_last and values.shape[1:-1] == space.shape
    if values.shape[1] > frames:
        each = values.shape[2:]
        fits = np.prod(each) < MIN_POINTS or on_points_of(space, each) is not None
        return bool(fits and not is_field and values.shape[1] > _MOST_NUMBERS)
    if is_field:
        raise RequestError(
            f"the second axis of the input {name} may count frames or points, since there are "
            f"{values.shape[1]} of both; give it a frame axis and a field, of shape "
            f"{(len(values), frames, *space.shape)}"
        )
    return True
