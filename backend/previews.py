"""A state as the service describes it."""

import math
import re
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from ..core.arrays import Array
from ..errors import RequestError
from ..formats.domain import domain_of
from ..formats.periodic import on_periodic_grid
from ..formats.resampling import JUDGED_STATES, resampled, resampling_note, seam_notes
from ..formats.state import BaseState, check_points
from ..formats.store import StoredState

_LINE, _AXIS, _FILE_POINTS = 100, 64, 1000


class StatePreview(BaseModel):
    id: str = Field(description="Pass it as `base`, `states` (with a count) or `data` (runs)")
    name: str
    points: int = Field(description="The state's own resolution")
    shape: list[int]
    count: int | None = Field(description="The states in a stack")
    length: float | list[float] | None = Field(description="The file's own domain, for `length`")
    saved: datetime | None = Field(description="When it was stored, if it was")
    values: list[Any] = Field(
        description="The first state as an audit gets it on `grid`; a field is thinned"
    )
    file_points: list[list[float]] | None = Field(
        None, description="In the reply to an upload of a line: up to 1,000 of its x and values"
    )
    notes: list[str]
    runs: bool = Field(False, description="Then `count` counts runs, and `shape[0]` frames")
    time_step: float | None = Field(None, description="Of runs, if the file gives their times")
    channels: int | None = Field(None, description="Of runs")
    channel_names: list[str] = Field([], description="Of runs")
    parameters: dict[str, list[float]] = Field({}, description="One value for each run")
    space: str | None = Field(None, description="`sphere`, or `grid` for one with a mask")


def preview(
    stored: StoredState,
    values: Array,
    details: dict[str, Any],
    read: BaseState | None = None,
    grid: str | None = None,
) -> StatePreview:
    """Describe a state, with notes on what an audit will do to it.

    `read` is the state as it has just come from its file. `grid` holds the points that the audit
    works on, or `own` if it takes the state as it is. By default a line goes on 100 points.
    """
    states = values if stored.count else values[None]
    states = states[:, 0] if stored.runs else states
    notes, space = stored.notes, details.get("space", {}).get("kind")
    shape = (_LINE,) if grid is None and states.ndim == 2 else check_grid(grid)
    if shape and not space and len(shape) < states.ndim:
        states, changes = _as_an_audit_gets_them(states[:JUDGED_STATES], shape, details)
        notes = notes if stored.runs else tuple(dict.fromkeys([*notes, *changes]))
    most = _FILE_POINTS if states.ndim == 2 else _AXIS
    first = states[0][tuple(_thinned(n, most) for n in states.shape[1:])]
    listed = first.astype(object)
    listed[~np.isfinite(first)] = None  # masked
    fields = vars(stored) | details | {"values": listed.tolist(), "notes": notes, "space": space}
    if read and read.values.ndim == len(read.positions) == 1:
        fields["file_points"] = _points(read)[:, _thinned(len(values), _FILE_POINTS)].tolist()
    return StatePreview(**fields)


def check_grid(grid: str | None) -> tuple[int, ...] | None:
    """The points that a request's `grid` names, if it names any."""
    if grid is None or grid == "own":
        return None
    if not re.fullmatch(r"[1-9]\d{0,6}(,[1-9]\d{0,6}){0,2}", grid):
        raise RequestError(f"grid is `own`, or points such as 32,32; got {grid[:80]!r}")
    shape = tuple(map(int, grid.split(",")))
    check_points(math.prod(shape), "the grid")
    return shape


def _as_an_audit_gets_them(
    states: Array, shape: tuple[int, ...], details: dict[str, Any]
) -> tuple[Array, list[str]]:
    """The first state on a periodic grid of this shape, and what that does to all of them."""
    changes = []
    if states.ndim == 2:
        [x] = details.get("positions", [None])
        positions = (None if x is None else np.array(x),)
        lines = states[0] if len(states) == 1 else states
        endpoint = details.get("endpoint", False)
        periodic = on_periodic_grid(BaseState(lines, (), positions=positions, endpoint=endpoint))
        states = np.atleast_2d(periodic.values)
        changes += [f"For a built-in equation: {note}" for note in periodic.notes]
        changes += seam_notes(states[0])
    if states.shape[-len(shape) :] != shape:
        changes.append(resampling_note(states, shape))
    return resampled(states[:1], shape), changes


def _points(line: BaseState) -> Array:
    """Rows of x, as a share of the domain, and of the value."""
    x, count = line.positions[0], len(line.values)
    domain = domain_of(line.values, x, line.endpoint)
    if x is None or domain.length is None:
        return np.stack([np.arange(count) / (count - domain.repeats_first_point), line.values])
    return np.stack([(x - domain.start) / domain.length, line.values])


def _thinned(size: int, most: int) -> slice:
    return slice(None, None, -(-size // most))
