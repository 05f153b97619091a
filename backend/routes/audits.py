"""/audit, /jvp and /jacobians."""

import numpy as np
from fastapi import APIRouter, Response

from ...diagnostics import report
from ...diagnostics.request import check_direction
from ...diagnostics.stability import response
from ...solvers import fourier
from ...solvers.arrays import Array
from .fields import EquationName, Fields, TheService, audit_properties, body_docs, query_docs


def router() -> APIRouter:
    """Built on demand, so that the docs list equations from plugins too."""
    routes = APIRouter(tags=["Audits"])
    examples = {
        "A steep Burgers state": {"c": 0.02, "base": "steep"},
        "A lying prompt, five times over": {"corruption": 0.5, "contexts": 5},
        "Your own values": {"base": [0, 0.5, 0.7, 0.5, 0, -0.5, -0.7, -0.5]},
    }
    body = body_docs(audit_properties(), examples)
    direction = {"type": "array", "items": {"type": "number"}, "description": "n values"}
    mode = {"direction": np.cos(6 * np.pi * fourier.grid(100)).round(4).tolist()}
    jvp_body = body_docs(
        audit_properties() | {"direction": direction}, {"cos 3": mode}, "direction"
    )
    for path, method, endpoint, reply, docs in (
        ("/audit/{equation}", "GET", audit, report.Report, query_docs()),
        ("/audit/{equation}", "POST", audit, report.Report, body),
        ("/jvp/{equation}", "POST", jvp, report.Response, jvp_body),
        ("/jacobians/{equation}", "POST", jacobians, report.Jacobians, body),
    ):
        routes.add_api_route(
            path, endpoint, methods=[method], response_model=reply, openapi_extra=docs
        )
    return routes


async def audit(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """Compare the model's tangent operator with the true one. `X-Cache` is `hit` or `miss`."""
    content, headers = await service.result("audit", *await service.resolve(equation, fields))
    return _json(content, headers)


async def jvp(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """The model's and the true response to one perturbation."""
    given = fields.pop("direction", None)
    request, card = await service.resolve(equation, fields)
    direction = check_direction(given, request.n)
    content, headers = await service.result("jacobians", request, card)
    model, true = _matrices(content, request.n)
    return _json(response(model, true, direction).model_dump_json(), headers)


async def jacobians(equation: EquationName, fields: Fields, service: TheService) -> Response:
    """Both Jacobians on the grid, for the first prompt."""
    request, card = await service.resolve(equation, fields)
    content, headers = await service.result("jacobians", request, card)
    model, true = _matrices(content, request.n).tolist()
    return _json(
        report.Jacobians(request=request, model=model, true=true).model_dump_json(), headers
    )


def _matrices(content: bytes, n: int) -> Array:
    return np.frombuffer(content, "<f8").reshape(2, n, n)


def _json(content: bytes | str, headers: dict[str, str]) -> Response:
    return Response(content, media_type="application/json", headers=headers)
