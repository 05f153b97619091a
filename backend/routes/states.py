"""/states: users' own base states."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, File, Form, Request, UploadFile
from pydantic import BaseModel, Field

from ...errors import RequestError
from ...formats import store
from ...formats.resampling import to_grid
from ...models.task import PAPER_POINTS
from ..child import ChildDied
from ..failures import Failure
from .fields import TheService, each_once

_READ_SECONDS = 120
_FIELDS = ("file", "formula", "name", "variable", "sample", "frame", "endpoint")

routes = APIRouter(prefix="/states", tags=["Base states"])


class StatePreview(BaseModel):
    id: str = Field(description="Pass it as `base`")
    name: str
    points: int = Field(description="The state's own resolution")
    values: list[float] = Field(description="A preview on 100 points")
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
) -> StatePreview:
    """Read and store a state. For an ambiguous file, the 422 lists `choices` for an `option`."""
    if request.query_params:
        raise RequestError("/states takes its options as form fields, not in the query string")
    for field in each_once((await request.form()).multi_items()).keys() - set(_FIELDS):
        raise RequestError(f"unknown field {field[:80]!r}; the fields are {', '.join(_FIELDS)}")
    if (file is None) == (formula is None):
        raise RequestError("send a multipart form with either `file` or `formula`")
    options = {"variable": variable, "sample": sample, "frame": frame, "endpoint": endpoint}
    if formula is not None and any(value is not None for value in options.values()):
        raise RequestError(f"{', '.join(options)} apply to a file, not to a formula")
    label = name or (file.filename if file else formula) or "upload"
    try:
        state_id, _ = await service.upload_reader.call(
            options | {"name": label, "formula": formula},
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
    preview = to_grid(store.load(state_id), PAPER_POINTS)
    stored = store.describe(state_id)
    notes = [*stored.notes, *preview.notes]
    return StatePreview(**vars(stored) | {"values": preview.values.tolist(), "notes": notes})


@routes.delete("/{state_id}", status_code=204)
def delete_state(state_id: str) -> None:
    store.delete(state_id)
