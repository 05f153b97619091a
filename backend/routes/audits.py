"""/audit, /jvp and /jacobians."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from ...core.arrays import Array
from ...core.operator import MatrixTangent
from ...diagnostics import report, sections
from ...diagnostics.request import MAX_JACOBIAN_VALUES, ResolvedRequest, check_direction
from ...diagnostics.stability import response
from ...errors import RequestError
from ...solvers import fourier
from .fields import EquationName, Fields, TheService, audit_properties, body_docs, query_docs

# On a line this short, one cached pair of matrices answers every direction.
_MATRIX_FOR_JVP = 256


def router() -> APIRouter:
    """Built on demand, so that the docs list equations from plugins too."""
    routes = APIRouter(tags=["Audits"])
    examples = {
        "A steep Burgers state": {"c": 0.02, "base": "steep"},
        "A lying prompt, five times over": {"corruption": 0.5, "contexts": 5},
        "Your own values": {"base": [0, 0.5, 0.7, 0.5, 0, -0.5, -0.7, -0.5]},
    }
    body = body_docs(audit_properties(), examples)
    direction = {"type": "array", "items": {}, "description": "In the shape of a state"}
    mode = {"direction": np.cos(6 * np.pi * fourier.grid(100)).round(4).tolist()}
    jvp_body = body_docs(
        audit_properties() | {"direction": direction}, {"cos 3": mode}, "direction"
    )
    for path, method, endpoint, reply, docs in (
        ("/audit", "GET", audit, report.Report, query_docs()),
        ("/audit", "POST", audit, report.Report, body),
        ("/jvp", "POST", jvp, sections.Response, jvp_body),
        ("/jacobians", "POST", jacobians, report.Jacobians, body),
    ):
        look: dict[str, Any] = {"methods": [method], "response_model": reply}
        routes.add_api_route(
            f"{path}/{{equation}}", endpoint, openapi_extra=_with_equation(docs), **look
        )
        summary = f"{endpoint.__name__.capitalize()} against a `truth` from /truths"
        routes.add_api_route(path, endpoint, summary=summary, openapi_extra=docs, **look)
    return routes


def _with_equation(docs: dict[str, Any]) -> dict[str, Any]:
    about = {"description": "A name from /equations", "example": "burgers"}
    equation = {"name": "equation", "in": "path", "required": True, "schema": {"type": "string"}}
    return docs | {"parameters": [equation | about, *docs.get("parameters", ())]}


async def audit(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """Compare the model's tangent operator with the true one. `X-Cache` is `hit` or `miss`."""
    content, headers = await service.result("audit", *await service.resolve(equation, fields))
    return _json(content, headers)


async def jvp(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """The model's and the true response to one perturbation."""
    given = fields.pop("direction", None)
    request, offers = await service.resolve(equation, fields)
    direction = check_direction(given, request.grid)
    if len(request.grid.state_shape) > 1 or request.grid.size > _MATRIX_FOR_JVP:
        return _json(*await service.result("jvp", request, offers, direction.tolist()))
    content, headers = await service.result("jacobians", request, offers)
    model, true = (MatrixTangent(direction, each) for each in _matrices(content, request))
    found = response(model, true, direction, np.array(1.0))
    return _json(sections.Response(**sections.plain(found)).model_dump_json(), headers)


async def jacobians(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """Both Jacobians on the grid, for the first prompt."""
    request, offers = await service.resolve(equation, fields)
    if (size := request.grid.size) > MAX_JACOBIAN_VALUES:
        raise RequestError(
            f"a reply holds the Jacobians of states of up to {MAX_JACOBIAN_VALUES:,} values, and "
            f"these have {size:,}; use /jvp, or `jacobians` in Python"
        )
    content, headers = await service.result("jacobians", request, offers)
    model, true = _matrices(content, request).tolist()
    return _json(
        report.Jacobians(request=request, model=model, true=true).model_dump_json(), headers
    )


def _matrices(content: bytes, request: ResolvedRequest) -> Array:
    return np.frombuffer(content, "<f8").reshape(2, request.grid.size, -1)


def _json(content: bytes | str, headers: dict[str, str]) -> Response:
    return Response(content, media_type="application/json", headers=headers)
