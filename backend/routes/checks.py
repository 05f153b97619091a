"""/checks: the card of a user's model on uploaded data, and what can follow it."""

from typing import Any

from fastapi import APIRouter, Request, Response

from ...diagnostics.report import Report
from ...rest.checks import CheckRequest, FrameRequest, PlayedRun
from ..service import Job
from .fields import Fields, TheService, body_docs, while_waited_for

routes = APIRouter(prefix="/checks", tags=["Checking a model"])


def _docs(kind: type[CheckRequest]) -> dict[str, Any]:
    examples = {"An ONNX file": {"data": "ID OF THE DATA", "onnx": "ID OF THE MODEL"}}
    return body_docs(kind.model_json_schema()["properties"], examples, "data")


@routes.post("", status_code=202, openapi_extra=_docs(CheckRequest))
async def start_check(
    fields: Fields, service: TheService, request: Request, response: Response
) -> Job:
    """Queue a card. Poll /jobs/{id} until `status` is `done`."""
    return _located(await service.start_check("assess", fields), request, response)


@routes.post("/stabilize", status_code=202, openapi_extra=_docs(CheckRequest))
async def start_stabilizing(
    fields: Fields, service: TheService, request: Request, response: Response
) -> Job:
    """Queue `stabilize`. The job's result has both cards, and the cured ONNX file's id."""
    return _located(await service.start_check("stabilize", fields), request, response)


@routes.post("/run", response_model=PlayedRun, openapi_extra=_docs(FrameRequest))
async def play_run(fields: Fields, service: TheService, http: Request) -> Response:
    """The model's forecast of one run from `frame` on, beside the truth, thinned for pictures."""
    content = await while_waited_for(http, service.check_at_frame("run", fields))
    return Response(content, media_type="application/json")


@routes.post("/audit", response_model=Report, openapi_extra=_docs(FrameRequest))
async def audit_at_frame(fields: Fields, service: TheService, http: Request) -> Response:
    """The audit of the model's Jacobian at one true frame of one run."""
    content = await while_waited_for(http, service.check_at_frame("audit", fields))
    return Response(content, media_type="application/json")


def _located(job: Job, request: Request, response: Response) -> Job:
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/jobs/{job.id}"
    return job
