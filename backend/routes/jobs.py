"""/jobs: studies, which take too long for one request."""

from fastapi import APIRouter, Request, Response

from ...rest.requests import StudyRequest
from ..failures import Failure
from ..service import Job
from .fields import Fields, TheService, audit_properties, body_docs


def router() -> APIRouter:
    routes = APIRouter(prefix="/jobs", tags=["Studies"])
    examples = {
        "Errors over η": {"study": "eta", "equation": "burgers", "contexts": 3},
        "Implied η": {"study": "corruption", "equation": "burgers", "values": [0, 0.5, 1]},
        "A rollout": {"study": "rollout", "equation": "burgers", "steps": 50},
    }
    properties = audit_properties() | StudyRequest.model_json_schema()["properties"]
    routes.post("", status_code=202, openapi_extra=body_docs(properties, examples, "study"))(
        start_study
    )
    routes.get("/{job_id}")(read_study)
    routes.delete("/{job_id}")(cancel_study)
    routes.get("/{job_id}/csv", response_class=Response)(study_as_csv)
    return routes


async def start_study(
    fields: Fields, service: TheService, request: Request, response: Response
) -> Job:
    """Queue a study. Poll its id until `status` is `done`."""
    job = await service.start_study(fields)
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/jobs/{job.id}"
    return job


async def read_study(job_id: str, service: TheService) -> Job:
    return await service.study(job_id)


async def cancel_study(job_id: str, service: TheService) -> Job:
    """Stop a study. One that has ended stays as it is."""
    return await service.cancel_study(job_id)


async def study_as_csv(job_id: str, service: TheService) -> Response:
    job = await service.study(job_id)
    if job.result is None:
        why = f" ({job.detail})" if job.detail else ""
        raise Failure(409, f"this job is {job.status}{why}; only one that is done has a table")
    headers = {"Content-Disposition": f'attachment; filename="{job.request["study"]}.csv"'}
    return Response(job.result.to_csv(), media_type="text/csv", headers=headers)
