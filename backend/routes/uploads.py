"""/uploads: data sets, predictions and ONNX files, streamed to disk."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from ...errors import RequestError
from ...rest.checks import DataOptions, DataSummary, Upload, Uploads
from .. import uploads
from ..failures import Failure
from .fields import TheService

routes = APIRouter(prefix="/uploads", tags=["Checking a model"])

_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
# Each write leaves the event loop, which costs more than writing a small piece.
_WRITTEN_AT_ONCE = 2**20


@routes.get("")
def list_uploads(service: TheService) -> Uploads:
    limit = service.settings.data_bytes
    return Uploads(files=uploads.listing(), limit=limit, script=service.script)


@routes.put("/{name}", status_code=201, openapi_extra={"requestBody": {"content": _BINARY}})
async def upload_file(name: str, request: Request) -> Upload:
    """Store the body as a file, as `curl -T FILE …/uploads/` sends it. It is not opened yet."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise RequestError("send the file itself as the body, and not a form: `curl -T FILE`")
    with uploads.arriving(name) as new:
        waiting = bytearray()
        try:
            async for piece in request.stream():
                waiting += piece
                if len(waiting) >= _WRITTEN_AT_ONCE:
                    await asyncio.to_thread(new.write, bytes(waiting))
                    waiting.clear()
        except ClientDisconnect:
            raise Failure(499, "the client hung up") from None
        new.write(bytes(waiting))
    return new.upload


@routes.post("/sample", status_code=201)
async def add_sample(service: TheService) -> list[Upload]:
    """Store a small data set and an ONNX model of it, to try a check on."""
    return [Upload(**each) for each in await service.read_upload("sample", {}, b"")]


@routes.get("/{upload_id}", response_class=FileResponse)
def download_file(upload_id: str) -> FileResponse:
    name, path = uploads.describe(upload_id).name, uploads.path_of(upload_id)
    return FileResponse(path, media_type="application/octet-stream", filename=name)


@routes.get("/{upload_id}/data")
async def read_as_data(
    upload_id: str, options: Annotated[DataOptions, Query()], service: TheService
) -> DataSummary:
    """How the file is read as data. If that is ambiguous, the 422 has `option` and `choices`."""
    fields = {"id": upload_id, "options": options.model_dump()}
    return DataSummary(**await service.read_upload("data", fields, b""))


@routes.delete("/{upload_id}", status_code=204)
def delete_upload(upload_id: str) -> None:
    uploads.delete(upload_id)
