"""A state as the service describes it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from ..core.arrays import Array
from ..formats.resampling import to_grid
from ..formats.store import StoredState

_LINE, _AXIS, _FILE_POINTS = 100, 64, 1000


class StatePreview(BaseModel):
    id: str = Field(description="Pass it as `base`, or as `states` if it has a count")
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


def preview(stored: StoredState, values: Array, file_points: Array | None = None) -> StatePreview:
    first, notes = values[0] if stored.count else values, stored.notes
    if first.ndim == 1:
        line = to_grid(first, _LINE)
        first, notes = line.values, (*notes, *line.notes)
    else:
        first = first[tuple(_thinned(n, _AXIS) for n in first.shape)]
    fields = vars(stored) | {"values": first.tolist(), "notes": notes}
    if file_points is not None:
        shown = _thinned(file_points.shape[1], _FILE_POINTS)
        fields["file_points"] = file_points[:, shown].tolist()
    return StatePreview(**fields)


def _thinned(size: int, most: int) -> slice:
    return slice(None, None, -(-size // most))
