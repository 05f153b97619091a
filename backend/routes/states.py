"""/states: users' own base states."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, File, Form, Query, Request, UploadFile

from ...errors import RequestError
from ...formats import store
from ...formats.formula import check_formula
from ..previews import StatePreview, preview
from .fields import TheService, each_once

_FIELDS = ("file", "formula", "name", "variable", "sample", "frame", "endpoint")
_LAYOUT_FIELDS = (
    "stack",
    "runs",
    "layout",
    "dimensions",
    "channels",
    "regrid",
    "store",
    "grid",
    "step",
)
_GRID = "For the preview: the points that the audit will work on, such as 32,32, or `own`"

routes = APIRouter(prefix="/states", tags=["Base states"])


@routes.post("")
async def upload_state(
    request: Request,
    service: TheService,
    file: Annotated[UploadFile | None, File()] = None,
    formula: Annotated[str | None, Form(description="In place of a file: 0.5*sin(2*pi*x)")] = None,
    name: Annotated[
        str | None, Form(description="A label; by default the file's name and the part read")
    ] = None,
    variable: Annotated[str | None, Form()] = None,
    sample: Annotated[int | None, Form()] = None,
    frame: Annotated[int | None, Form()] = None,
    endpoint: Annotated[bool | None, Form(description="Drop the last point, a repeat")] = None,
    stack: Annotated[bool, Form(description="The file holds a test set")] = False,
    runs: Annotated[bool, Form(description="Keep whole runs, to be passed as `data`")] = False,
    layout: Annotated[str | None, Form(description="The axes in words: sample time x")] = None,
    dimensions: Annotated[
        int | None, Form(ge=1, le=3, description="Axes in space, if the file does not name them")
    ] = None,
    channels: Annotated[
        int | None, Form(ge=1, description="Fields on an axis without a name")
    ] = None,
    regrid: Annotated[bool | None, Form(description="Move the values to an even grid")] = None,
    keep: Annotated[bool, Form(alias="store", description="False only previews it")] = True,
    step: Annotated[
        float | None,
        Form(gt=0, description="Of runs: skip frames, so that they are this far apart"),
    ] = None,
    grid: Annotated[str | None, Form(description=_GRID)] = None,
) -> StatePreview:
    """Read and store a state. For an ambiguous file, the 422 lists `choices` for an `option`."""
    if request.query_params:
        raise RequestError("/states takes its options as form fields, not in the query string")
    form = each_once((await request.form()).multi_items())
    for field in form.keys() - {*_FIELDS, *_LAYOUT_FIELDS}:
        raise RequestError(
            f"unknown field {field[:80]!r}; the fields are {', '.join(_FIELDS + _LAYOUT_FIELDS)}"
        )
    if file is None and "formula" in form:  # FastAPI takes an empty one for none
        check_formula(formula or "", dimensions)
    if (file is None) == (formula is None):
        raise RequestError("send a multipart form with either `file` or `formula`")
    options: dict[str, Any] = {
        "variable": variable,
        "sample": sample,
        "frame": frame,
        "endpoint": endpoint,
    }
    options |= {"stack": stack or None, "layout": layout, "channels": channels, "regrid": regrid}
    options |= {"runs": runs or None}
    if runs and (stack or regrid or sample is not None or frame is not None):
        raise RequestError("runs are kept whole; leave out stack, sample, frame and regrid")
    if formula is not None and any(value is not None for value in options.values()):
        raise RequestError(f"{', '.join(options)} apply to a file, not to a formula")
    label = name or formula or _part_of(file and file.filename or "upload", options)
    options |= {"name": label, "formula": formula, "dimensions": dimensions, "store": keep}
    options |= {"grid": grid, "step": step}
    content = await file.read() if file else b""
    return StatePreview(**await service.read_upload("state", options, content))


def _part_of(file: str, options: dict[str, Any]) -> str:
    """A name that tells the states of one file apart."""
    chosen = [
        f"{name} {options[name]}" for name in ("sample", "frame") if options[name] is not None
    ]
    return ", ".join(filter(None, [file, options["variable"], *chosen]))


@routes.get("")
def list_states() -> list[store.StoredState]:
    return store.listing()


@routes.get("/{state_id}")
def read_state(
    state_id: str, grid: Annotated[str | None, Query(description=_GRID)] = None
) -> StatePreview:
    stored, details = store.describe(state_id), store.details_of(state_id)
    return preview(stored, store.load(state_id), details, grid=grid)


@routes.patch("/{state_id}")
def rename_state(state_id: str, name: Annotated[str, Body(embed=True)]) -> store.StoredState:
    return store.rename(state_id, name)


@routes.delete("/{state_id}", status_code=204)
def delete_state(state_id: str) -> None:
    store.delete(state_id)
