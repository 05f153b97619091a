"""The page's only source of numbers: the public REST API."""

import json
from typing import Any

import httpx

from ..diagnostics.report import Jacobians, Report
from ..diagnostics.sections import Response
from ..errors import TangentscopeError

Fields = dict[str, Any]


class ApiError(TangentscopeError):
    """`reply` is the error's JSON, which for an ambiguous file also lists the choices."""

    def __init__(self, status: int, reply: dict[str, Any]) -> None:
        super().__init__(reply["detail"])
        self.status, self.reply = status, reply


class Api:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    async def call(self, method: str, path: str, **request: Any) -> Any:
        content = await self.read(method, path, **request)
        return json.loads(content) if content else None

    async def read(self, method: str, path: str, **request: Any) -> bytes:
        reply = await self._http.request(method, path, **request)
        if reply.is_error:
            raise ApiError(reply.status_code, reply.json())
        return reply.content

    async def audit(self, fields: Fields) -> Report:
        return Report.model_validate(await self._post("audit", fields))

    async def jvp(self, fields: Fields) -> Response:
        return Response.model_validate(await self._post("jvp", fields))

    async def jacobians(self, fields: Fields) -> Jacobians:
        return Jacobians.model_validate(await self._post("jacobians", fields))

    async def _post(self, route: str, fields: Fields) -> Any:
        return await self.call("POST", path_of(route, fields), json=fields)


def path_of(route: str, fields: Fields) -> str:
    return (
        f"/{route}/{fields['equation']}"
        if route != "jobs" and "equation" in fields
        else f"/{route}"
    )
