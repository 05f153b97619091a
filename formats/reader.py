"""A file in any supported format to a base state or a test set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import AmbiguousStateError, StateError
from .choosing import choose, usable
from .domain import on_unit_grid
from .field_domains import on_even_grid
from .files.opening import open_variables
from .selection import Selection, select
from .state import BaseState
from .variables import Question, Variable, listed
from .wanted import Wanted

_MOST_TRIED = 12


def read_state(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int | None = None,
    channels: int | None = None,
    regrid: bool | None = None,
) -> BaseState:
    """Read one state from a file.

    Args:
        source: A path, or a file's bytes. The format is told from the content.
        variable: Which array or column, if there are several.
        sample: Which member of a batch.
        frame: Which time of a trajectory.
        endpoint: Whether the last point repeats the first. It is worked out if left out.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: Whether values at cell centres or on an uneven mesh move to even nodes. False
            keeps them as stored, which your own solver may need.

    Returns:
        The `values`, `notes` on what was decided, and the file's own domain `length` if it gives
        positions. It can be passed as `base`.

    Example:
        >>> tangentscope.audit("burgers", base=tangentscope.read_state("u0.csv"))
    """
    return _read(
        source, Wanted(False, variable, sample, frame, endpoint, dimensions, channels, regrid)
    )


def read_states(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int | None = None,
    channels: int | None = None,
    regrid: bool | None = None,
) -> BaseState:
    """Read a test set: one frame of each sample, or every frame of a single trajectory.

    Args:
        source: A path, or a file's bytes.
        variable: Which array, if there are several. `u,v` makes two arrays the channels.
        sample: Only this member of the batch.
        frame: Which time, if the array holds trajectories.
        endpoint: Whether the last point of each axis repeats the first.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: Whether values at cell centres or on an uneven mesh move to even nodes. False
            keeps them as stored, which your own solver may need.

    Returns:
        A stack of `values`, `notes` and the file's `length`. It can be passed as `states`.

    Example:
        >>> test_u = tangentscope.read_states("test.h5", variable="tensor", frame=0)
    """
    return _read(
        source, Wanted(True, variable, sample, frame, endpoint, dimensions, channels, regrid)
    )


def _read(source: str | Path | bytes, wanted: Wanted) -> BaseState:
    with open_variables(source) as found:
        variables = usable(found)
        try:
            selections = _select(variables, wanted)
        except Question as question:
            choices = _working(variables, wanted, question)
            message = f"{question.doubt}; set variable to one of {listed(choices)}"
            raise AmbiguousStateError(message, "variable", choices) from None
        state = _assemble(selections, wanted)
    if not np.isfinite(state.values).all():
        raise StateError("the values are too large to interpolate in float64")
    return replace(state, values=np.ascontiguousarray(state.values))


def _select(variables: list[Variable], wanted: Wanted) -> list[Selection]:
    if not any(one.path == wanted.variable for one in variables):
        wanted = wanted.without_suffixes()
    chosen = choose(variables, wanted.variable, stack=wanted.stack, channels=wanted.channels)
    each = replace(wanted, channels=None) if len(chosen) > 1 else wanted
    selections = [select(state, variables, each) for state in chosen]
    names = listed([state.path for state in chosen])
    if len({(one.shape[0], one.shape[2:]) for one in selections}) > 1:
        raise StateError(f"{names} differ in shape, so they are not the channels of one state")
    if wanted.channels not in (None, count := sum(one.shape[1] for one in selections)):
        raise StateError(
            f"channels is {wanted.channels}, but {names} of shape {chosen[0].shape} gives {count}; "
            "they must lie on the axis just before space or just after it"
        )
    return selections


def _working(variables: list[Variable], wanted: Wanted, question: Question) -> list[str]:
    """The choices that lead to a state, with any that would ask again replaced by its answers."""
    if len(question.choices) > _MOST_TRIED:
        return question.choices
    working, failures = [], []
    for choice in question.choices:
        try:
            for selection in _select(variables, replace(wanted, variable=choice)):
                selection.state.line(selection.kept[-1] or 0)
            working.append(choice)
        except Question as further:
            is_new = choice not in further.choices and further.choices != question.choices
            working += _working(variables, wanted, further) if is_new else [choice]
        except AmbiguousStateError:
            working.append(choice)
        except StateError as failure:
            failures.append(failure)
    if not working:
        raise failures[0] from None
    return working


def _assemble(selections: list[Selection], wanted: Wanted) -> BaseState:
    parts, notes = [], []
    for selection in selections:
        values, more = selection.values()
        parts.append(values)
        notes += selection.notes + more
    values, positions = np.concatenate(parts, axis=1), selections[0].positions
    if values.shape[1] == 1 and not wanted.channels:
        values = values[:, 0]
    if values.ndim == 2 and not wanted.stack and wanted.regrid is not False:
        return _line(values[0], positions[0], wanted.endpoint, notes)
    placed = on_even_grid(values, positions, wanted.endpoint, wanted.regrid)
    values = placed.values if wanted.stack else placed.values[0]
    return replace(placed, values=values, notes=(*dict.fromkeys(notes), *placed.notes))


def _line(
    values: np.ndarray, x: np.ndarray | None, endpoint: bool | None, notes: list[str]
) -> BaseState:
    line, more, ends = on_unit_grid(values, x, endpoint)
    length, places = None, np.arange(len(values)) / len(line)
    if ends and x is not None:
        length = float(f"{ends[1] - ends[0]:.9g}")
        places = (x - ends[0]) / length
    return BaseState(line, (*notes, *more), length, np.stack([places, values]))
