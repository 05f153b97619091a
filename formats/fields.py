"""Test sets and fields in two or three dimensions, from a file's array as it is laid out."""

import math
from dataclasses import replace

import numpy as np

from ..errors import AmbiguousStateError, StateError, StateTooLargeError
from .endpoint import without_repeats
from .given import Given
from .state import MIN_POINTS, BaseState
from .variables import Index, Variable, listed, names_space, names_time, quoted

MAX_VALUES = 2**26
_SPACE_NAMES = (("x", "lon", "longitude"), ("y", "lat", "latitude"), ("z",))


def read_fields(
    variables: list[Variable],
    *,
    stack: bool,
    dimensions: int,
    channels: int | None,
    variable: str | None,
    sample: int | None,
    frame: int | None,
    endpoint: bool | None,
) -> BaseState:
    """The axes are (sample, frame, channel, *space), and any of the first three may be missing."""
    if dimensions not in (1, 2, 3):
        raise StateError(f"dimensions must be 1, 2 or 3, got {dimensions}")
    own = dimensions + bool(channels)
    chosen = _choose([one for one in variables if len(one.shape) >= own], variable, own)
    chosen = _in_named_order(chosen, dimensions, bool(channels))
    leading, shape = chosen.shape[:-own], chosen.shape[-own:]
    layout = ", ".join(["channel"] * bool(channels) + ["x", "y", "z"][:dimensions])
    if min(shape[-dimensions:]) < MIN_POINTS or (channels and shape[0] != channels):
        raise StateError(
            f"{chosen.label} has the shape {chosen.shape}, and its last axes must be ({layout})"
            + f" with {channels} channels" * bool(channels)
            + f", with {MIN_POINTS} or more points along each in space; save it in that order"
        )
    long = [axis for axis, size in enumerate(leading) if size > 1]
    if len(long) > 2:
        raise StateError(
            f"{chosen.label} has the shape {chosen.shape}, which is more than (sample, frame, "
            f"{layout}); give `dimensions` or `channels`"
        )
    index: list[int | slice] = [0] * len(leading)
    taken: list[str] = []
    picks = {"sample": sample, "frame": frame}
    if len(long) == 1 and frame is not None and sample is None and (not stack or long[0]):
        del picks["sample"]
    for axis, option in zip(long, list(picks), strict=False):
        index[axis] = _pick(chosen, axis, option, picks.pop(option), stack)
        taken += [f"Took {option} {index[axis]} of {leading[axis]}."] * (index[axis] != slice(None))
    for option, value in picks.items():
        if value not in (None, 0):
            raise StateError(f"{chosen.label} of shape {chosen.shape} has no {option} {value}")
    count = leading[long[0]] if slice(None) in index else 1
    if count * math.prod(shape) > MAX_VALUES:
        raise StateTooLargeError(
            f"{count:,} states of shape {shape} are over the limit of {MAX_VALUES:,} values"
        )
    # State by state, since a table reads one line at a time and names the cell that is bad.
    places = [[each if at == slice(None) else at for at in index] for each in range(count)]
    states = [chosen.read((*place, *[slice(None)] * own)) for place in places]
    try:
        values = Given(states).values
    except ValueError as error:
        raise StateError(f"{chosen.label}: {error}") from None
    what = f"{count:,} state{'s' * (count > 1)} of shape {shape}"
    note = f"Read {what} from variable {chosen.label}, with the axes ({layout}) evenly spaced."
    values = np.array(values, dtype=float).reshape(-1, *shape)
    dropped: list[str] = []
    if endpoint:  # otherwise the audit decides, which knows whether the domain is periodic
        values, dropped = without_repeats(values, dimensions, endpoint)
    return BaseState(values if stack else values[0], (note, *taken, *chosen.notes, *dropped))


def _choose(variables: list[Variable], wanted: str | None, own: int) -> Variable:
    if wanted is not None:
        found = [one for one in variables if wanted.lstrip("/") in (one.path, one.name)]
    else:
        coordinates = [
            one
            for one in variables
            if one.is_grid
            or (len(one.shape) == 1 and (names_space(one.name) or names_time(one.name)))
        ]
        found = [one for one in variables if one not in coordinates and math.prod(one.shape) > 1]
    if len(found) == 1:
        return found[0]
    if not found:
        named = f" named {quoted(wanted)}" if wanted else ""
        raise StateError(f"the file holds no array{named} with {own} or more axes")
    choices = [one.path for one in found]
    if all(len(one.shape) == 1 for one in found):
        raise StateError(
            f"the file holds the separate columns {listed(choices)}; a test set is one matrix with "
            "a row for each state, so remove any title or header, and any cell that is no number"
        )
    raise AmbiguousStateError(
        f"the file holds several arrays; set variable to one of {listed(choices)}",
        "variable",
        choices,
    )


def _in_named_order(array: Variable, dimensions: int, has_channels: bool) -> Variable:
    """A file that names its axes may have them in any order, such as (time, y, x)."""
    names = [name.lower() for name in array.axis_names]
    space = [axis for known in _SPACE_NAMES for axis, name in enumerate(names) if name in known]
    if not space:
        return array
    if len(space) != dimensions:
        raise StateError(
            f"{array.label} has the axes ({', '.join(names)}), of which {len(space)} are space; "
            f"set dimensions to {len(space)}"
        )
    times = [axis for axis, name in enumerate(names) if names_time(name)]
    others = [axis for axis in range(len(names)) if axis not in space + times]
    split = len(others) - has_channels
    order = others[:split] + times + others[split:] + space

    def read(index: Index) -> np.ndarray:
        kept = [axis for axis, at in zip(order, index, strict=True) if isinstance(at, slice)]
        values = array.read(tuple(index[order.index(axis)] for axis in range(len(order))))
        return np.transpose(values, np.argsort(np.argsort(kept)))

    return replace(array, shape=tuple(array.shape[axis] for axis in order), read=read)


def _pick(array: Variable, axis: int, option: str, value: int | None, stack: bool) -> int | slice:
    size = array.shape[axis]
    if value is None and not stack:
        return 0
    if value is None and option == "sample":
        return slice(None)
    if value is None:
        raise AmbiguousStateError(
            f"{array.label} of shape {array.shape} has {size} entries along axis {axis}; set "
            f"{option} to one of 0 to {size - 1}, or `dimensions` if that axis is space",
            option,
            [str(choice) for choice in range(min(size, 100))],
        )
    if not -size <= value < size:
        raise StateError(f"{option} must be from 0 to {size - 1}, got {value}")
    return value % size
