"""/audit, /jvp and /jacobians."""

import asyncio
import io
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from ...core.arrays import Array
from ...core.operator import MatrixTangent
from ...diagnostics import report, sections
from ...diagnostics.audit.derivatives import check_direction
from ...diagnostics.audit.stability import response
from ...diagnostics.record import Record
from ...rest.requests import check_jacobian_size
from ...solvers import fourier
from .fields import (
    EquationName,
    Fields,
    TheService,
    audit_properties,
    body_docs,
    query_docs,
    while_waited_for,
)

# On a line this short, one cached pair of matrices answers every direction.
_MATRIX_FOR_JVP = 256
_VALUES_IN_A_PIECE = 2**14


def router() -> APIRouter:
    """The routes. They are built on demand, so that the docs list equations from plugins too."""
    routes = APIRouter(tags=["Audits"])
    examples = {
        "A steep Burgers state": {"c": 0.02, "base": "steep"},
        "A lying prompt, five times over": {"corruption": 0.5, "contexts": 5},
        "Your own values": {"base": [0, 0.5, 0.7, 0.5, 0, -0.5, -0.7, -0.5]},
    }
    body = body_docs(audit_properties(), examples)
    direction = {
        "anyOf": [{"type": "array", "items": {}}, {"type": "string"}, {"type": "number"}],
        "description": "In the shape of a state, or a column of the map such as `column 3`",
    }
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


async def audit(
    equation: EquationName, fields: Fields, service: TheService, http: Request
) -> Response:
    """Compare the model's tangent operator with the true one. `X-Cache` is `hit` or `miss`."""
    result = service.result("audit", *await service.resolve(equation, fields))
    return _json(*await while_waited_for(http, result))


async def jvp(
    equation: EquationName, fields: Fields, service: TheService, http: Request
) -> Response:
    """The model's and the true response to one perturbation."""
    given = fields.pop("direction", None)
    request, offers = await service.resolve(equation, fields)
    is_plain = request.equation and not request.truth and len(request.grid.state_shape) == 1
    is_small = is_plain and request.has_solver and request.grid.size <= _MATRIX_FOR_JVP
    # Only the worker knows a basis, and the spaces of a user's inputs.
    is_known = not (isinstance(given, str) or request.varied) and (request.horizon or is_plain)
    direction = check_direction(given, request.grid) if is_known else None
    if direction is None or not is_small:
        sent = given if direction is None else direction.tolist()
        return _json(*await while_waited_for(http, service.result("jvp", request, offers, sent)))
    content, headers = await while_waited_for(http, service.result("jacobians", request, offers))
    model, true = (MatrixTangent(direction, each) for each in _matrices(content))
    found = response(model, true, direction)
    return _json(sections.Response(**sections.plain(found)).model_dump_json(), headers)


async def jacobians(
    equation: EquationName, fields: Fields, service: TheService, http: Request
) -> Response:
    """Both Jacobians on the grid, for the first prompt."""
    request, offers = await service.resolve(equation, fields)
    if not request.varied:
        check_jacobian_size(request.grid.size)
    content, headers = await while_waited_for(http, service.result("jacobians", request, offers))
    pieces = _in_pieces(request, _matrices(content))
    return StreamingResponse(pieces, media_type="application/json", headers=headers)


async def _in_pieces(request: Record, matrices: Array) -> AsyncIterator[bytes]:
    """The JSON of `Jacobians`, a few rows at a time, so that other requests go on between them."""
    empty = report.Jacobians(request=request, model=[], true=[])
    yield empty.model_dump_json(include={"request"}).encode()[:-1]
    for name, matrix in zip((b"model", b"true"), matrices, strict=True):
        before, step = b',"%s":[' % name, max(1, _VALUES_IN_A_PIECE // matrix.shape[1])
        for start in range(0, len(matrix), step):
            yield before + to_json(matrix[start : start + step].tolist(), inf_nan_mode="null")[1:-1]
            before = b","
            await asyncio.sleep(0)
        yield b"]"
    yield b"}"


def _matrices(content: bytes) -> Array:
    return np.asarray(np.load(io.BytesIO(content)))


def _json(content: bytes | str, headers: dict[str, str]) -> Response:
    return Response(content, media_type="application/json", headers=headers)
