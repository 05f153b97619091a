"""What can be asked, and how the service is doing."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from ... import __version__
from ...core.arrays import Eta
from ...models.metadata import ModelMetadata
from ...solvers.registry import equations
from ..failures import Failure, RedisFull
from ..waiting import NO_WORKER
from .fields import TheService

routes = APIRouter(tags=["Service"])


class ParameterInfo(BaseModel):
    name: str
    meaning: str
    default: Eta
    trained: tuple[float, float]
    accepted: tuple[float, float]
    logarithmic: bool


class EquationInfo(BaseModel):
    name: str
    title: str
    formula: str
    parameter: ParameterInfo
    horizon: float
    n: list[int]
    length: list[float]
    base_states: list[str]


@routes.get("/equations")
async def list_equations() -> list[EquationInfo]:
    return [
        EquationInfo(
            name=equation.name,
            title=equation.title or equation.name,
            formula=equation.formula,
            parameter=ParameterInfo.model_validate(vars(equation.parameter)),
            horizon=equation.horizon,
            n=list(equation.default_grid.shape),
            length=list(equation.default_grid.length),
            base_states=list(equation.base_states),
        )
        for equation in equations()
    ]


@routes.get("/truths")
async def list_truths(service: TheService) -> list[ModelMetadata]:
    """The users' own solvers that workers hold, from `--truth name=module:function`."""
    return [*(await service.records.offers()).truths.values()]


@routes.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok", "version": __version__}


@routes.get("/readyz")
async def ready(service: TheService) -> Response:
    """200 when Redis and a worker are there, else 503."""
    try:
        workers, redis, problem = await service.records.workers(), True, NO_WORKER
        await service.records.check_writable()
    except Failure as failure:
        workers, redis, problem = [], isinstance(failure, RedisFull), failure.detail
    state = {"redis": redis, "workers": len(workers), "devices": [w.device for w in workers]}
    if workers:
        return JSONResponse({"status": "ready"} | state)
    return JSONResponse({"status": "unready", "detail": problem} | state, 503, {"Retry-After": "2"})


@routes.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    return PlainTextResponse(await service.monitor.exposition(service.records))
