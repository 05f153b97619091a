"""A state as the service describes it."""

from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from ..core.arrays import Array
from ..formats.resampling import to_grid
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
    values: list[Any] = Field(description="A preview: a line on 100 points, or a thinned field")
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
    stored: StoredState, values: Array, details: dict[str, Any], file_points: Array | None = None
) -> StatePreview:
    first, notes = values[(0,) * (bool(stored.count) + stored.runs)], stored.notes
    space = details.get("space", {}).get("kind")
    if first.ndim == 1 and not space:
        line = to_grid(first, _LINE)
        first, notes = line.values, (*notes, *line.notes * (not stored.runs))
    else:
        first = first[tuple(_thinned(n, _AXIS) for n in first.shape)]
    listed = first.astype(object)
    listed[~np.isfinite(first)] = None  # masked
    fields = vars(stored) | details | {"values": listed.tolist(), "notes": notes, "space": space}
    if file_points is not None:
        shown = _thinned(file_points.shape[1], _FILE_POINTS)
        fields["file_points"] = file_points[:, shown].tolist()
    return StatePreview(**fields)


def _thinned(size: int, most: int) -> slice:
    return slice(None, None, -(-size // most))
