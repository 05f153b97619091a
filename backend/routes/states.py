"""/states: users' own base states."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, UploadFile
from pydantic import BaseModel, Field

from ...errors import RequestError
from ...formats import store
from ...formats.resampling import to_grid
from ..child import ChildDied
from ..failures import Failure
from .fields import TheService, each_once

_READ_SECONDS = 120
_FIELDS = ("file", "formula", "name", "variable", "sample", "frame", "endpoint")
_LAYOUT_FIELDS = ("stack", "dimensions", "channels")
_PREVIEW_LINE, _PREVIEW_AXIS = 100, 64

routes = APIRouter(prefix="/states", tags=["Base states"])


class StatePreview(BaseModel):
    id: str = Field(description="Pass it as `base`, or as `states` if it has a count")
    name: str
    points: int = Field(description="The state's own resolution")
    shape: list[int]
    count: int | None = Field(description="The states in a stack")
    values: list[Any] = Field(description="A preview: a line on 100 points, or a thinned field")
    notes: list[str]


@routes.post("")
async def upload_state(
    request: Request,
    service: TheService,
    file: Annotated[UploadFile | None, File()] = None,
    formula: Annotated[str | None, Form(description="In place of a file: 0.5*sin(2*pi*x)")] = None,
    name: Annotated[str | None, Form(description="A label; the file's name by default")] = None,
    variable: Annotated[str | None, Form()] = None,
    sample: Annotated[int | None, Form()] = None,
    frame: Annotated[int | None, Form()] = None,
    endpoint: Annotated[bool | None, Form(description="The last point repeats the first")] = None,
    stack: Annotated[bool, Form(description="The file holds a test set")] = False,
    dimensions: Annotated[int, Form(ge=1, le=3, description="Its last axes that are space")] = 1,
    channels: Annotated[
        int | None, Form(ge=1, description="Fields on the axis before them")
    ] = None,
) -> StatePreview:
    """Read and store a state. For an ambiguous file, the 422 lists `choices` for an `option`."""
    if request.query_params:
        raise RequestError("/states takes its options as form fields, not in the query string")
    for field in each_once((await request.form()).multi_items()).keys() - {
        *_FIELDS,
        *_LAYOUT_FIELDS,
    }:
        raise RequestError(
            f"unknown field {field[:80]!r}; the fields are {', '.join(_FIELDS + _LAYOUT_FIELDS)}"
        )
    if (file is None) == (formula is None):
        raise RequestError("send a multipart form with either `file` or `formula`")
    options: dict[str, Any] = {
        "variable": variable,
        "sample": sample,
        "frame": frame,
        "endpoint": endpoint,
    }
    options |= {"stack": stack or None, "channels": channels}
    if formula is not None and any(value is not None for value in options.values()):
        raise RequestError(f"{', '.join(options)} apply to a file, not to a formula")
    label = name or (file.filename if file else formula) or "upload"
    try:
        state_id, _ = await service.upload_reader.call(
            options | {"name": label, "formula": formula, "dimensions": dimensions},
            await file.read() if file else b"",
            seconds=_READ_SECONDS,
        )
    except Failure as failure:
        if isinstance(failure, ChildDied) or failure.status == 504:
            raise RequestError(f"the file is damaged or too complex: {failure}") from None
        raise
    return await asyncio.to_thread(read_state, state_id)


@routes.get("")
def list_states() -> list[store.StoredState]:
    return store.listing()


@routes.get("/{state_id}")
def read_state(state_id: str) -> StatePreview:
    values, stored = store.load(state_id), store.describe(state_id)
    first, notes = values[0] if stored.count else values, stored.notes
    if first.ndim == 1:
        preview = to_grid(first, _PREVIEW_LINE)
        first, notes = preview.values, (*notes, *preview.notes)
    else:
        first = first[tuple(slice(None, None, -(-n // _PREVIEW_AXIS)) for n in first.shape)]
    return StatePreview(**vars(stored) | {"values": first.tolist(), "notes": notes})


@routes.delete("/{state_id}", status_code=204)
def delete_state(state_id: str) -> None:
    store.delete(state_id)
