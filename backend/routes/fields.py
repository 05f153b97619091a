"""A request's fields, from its query string and its JSON body, and their OpenAPI description."""

import asyncio
import json
from collections.abc import Coroutine, Iterable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel

from ...errors import RequestError
from ...models.architectures import ARCHITECTURES
from ...rest.requests import AuditRequest
from ...solvers.registry import equations
from ..failures import Failure
from ..service import Service
from ..settings import MAX_JSON_DEPTH

T = TypeVar("T")


class Problem(BaseModel):
    detail: str


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _equation(request: Request) -> str | None:
    return request.path_params.get("equation")


async def _fields(request: Request) -> dict[str, Any]:
    body = await request.body()
    try:
        given = json.loads(body, object_pairs_hook=each_once) if body.strip() else {}
        too_deep = _nests_deeper(given, MAX_JSON_DEPTH)
    except RecursionError:
        too_deep = True
    except RequestError:
        raise
    except ValueError as error:
        raise RequestError(f"the body is not JSON: {error}") from None
    if too_deep:
        raise RequestError(f"the body may nest {MAX_JSON_DEPTH} levels deep at most")
    if not isinstance(given, dict):
        raise RequestError('the body must be a JSON object, such as {"c": 0.02}')
    return each_once([*request.query_params.multi_items(), *given.items()])


def each_once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise RequestError(f"{name[:80]!r} is given twice; a list is written 1,2 or [1, 2]")
        fields[name] = value
    return fields


def _nests_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_nests_deeper(item, depth - 1) for item in items)


async def while_waited_for(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """The work's result, unless the client hangs up or the server is stopped first."""

    async def hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    closing = request.app.state.service.closing.wait()
    result = asyncio.create_task(work)
    tasks = [result, asyncio.create_task(hung_up()), asyncio.create_task(closing)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if result.done():
            return result.result()
        if tasks[1].done():
            raise Failure(499, "the client hung up")
        raise Failure(503, "the server is shutting down; try again when it is back")
    finally:
        for task in tasks:
            task.cancel()


TheService = Annotated[Service, Depends(_service)]
Fields = Annotated[dict[str, Any], Depends(_fields)]
EquationName = Annotated[str | None, Depends(_equation)]


def audit_properties() -> dict[str, Any]:
    """The schema of every field: η under each of its names, the audit's, and models' options."""
    properties: dict[str, Any] = {}
    for equation in equations():
        parameter = equation.parameter
        kind = {"type": "array", "items": {"type": "number"}} if parameter.is_vector else {}
        entry = properties.setdefault(parameter.name, {"type": "number", "description": "η"} | kind)
        entry["description"] += f"; {parameter.meaning} in {equation.name}"
    models: list[type[BaseModel]] = [AuditRequest, *(a.options for a in ARCHITECTURES.values())]
    for model in models:
        for name, schema in model.model_json_schema()["properties"].items():
            # A default in the schema would be sent by the docs page, also to other models.
            properties[name] = {key: value for key, value in schema.items() if key != "default"}
    del properties["equation"], properties["notes"], properties["assumed"]
    return properties


def query_docs() -> dict[str, Any]:
    parameters = []
    for name, schema in audit_properties().items():
        simplest = schema.get("anyOf", [schema])[0]
        example = {"example": 0.02} if name == "c" else {}
        about = {"description": schema.get("description", ""), "explode": False}
        parameters.append({"name": name, "in": "query", "schema": simplest} | about | example)
    return {"parameters": parameters}


def body_docs(
    properties: dict[str, Any], examples: dict[str, Any], *required: str
) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": list(required)}
    content = {
        "schema": schema | {"additionalProperties": False},
        "examples": {name: {"value": value} for name, value in examples.items()},
    }
    return {"requestBody": {"content": {"application/json": content}}}
