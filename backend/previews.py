"""A state as the service describes it."""

from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from ..core.arrays import Array
from ..formats.domain import domain_of
from ..formats.periodic import on_periodic_grid
from ..formats.resampling import resampled, resampling_note, seam_notes
from ..formats.state import BaseState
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
        description="A line as a built-in equation gets it, on 100 points, or a thinned field"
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
    stored: StoredState, values: Array, details: dict[str, Any], read: BaseState | None = None
) -> StatePreview:
    """`read` is the state as it has just come from its file."""
    first, notes = values[(0,) * (bool(stored.count) + stored.runs)], stored.notes
    space = details.get("space", {}).get("kind")
    if first.ndim == 1 and not space:
        first, changes = _as_an_equation_gets_it(first, details)
        notes = notes if stored.runs else tuple(dict.fromkeys([*notes, *changes]))
    else:
        first = first[tuple(_thinned(n, _AXIS) for n in first.shape)]
    listed = first.astype(object)
    listed[~np.isfinite(first)] = None  # masked
    fields = vars(stored) | details | {"values": listed.tolist(), "notes": notes, "space": space}
    if read and read.values.ndim == len(read.positions) == 1:
        fields["file_points"] = _points(read)[:, _thinned(len(values), _FILE_POINTS)].tolist()
    return StatePreview(**fields)


def _as_an_equation_gets_it(line: Array, details: dict[str, Any]) -> tuple[Array, list[str]]:
    [x] = details.get("positions", [None])
    positions = (None if x is None else np.array(x),)
    state = on_periodic_grid(
        BaseState(line, (), positions=positions, endpoint=details.get("endpoint", False))
    )
    changes = [f"For a built-in equation: {note}" for note in state.notes]
    changes += seam_notes(state.values)
    if len(state.values) != _LINE:
        changes.append(resampling_note(state.values, (_LINE,)))
    return resampled(state.values, (_LINE,)), changes


def _points(line: BaseState) -> Array:
    """Rows of x, as a share of the domain, and of the value."""
    x, count = line.positions[0], len(line.values)
    domain = domain_of(line.values, x, line.endpoint)
    if x is None or domain.length is None:
        return np.stack([np.arange(count) / (count - domain.repeats_first_point), line.values])
    return np.stack([(x - domain.start) / domain.length, line.values])


def _thinned(size: int, most: int) -> slice:
    return slice(None, None, -(-size // most))
