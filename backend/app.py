"""The FastAPI application."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import __version__
from ..errors import TangentscopeError
from ..storage import home, remove_abandoned
from .broker import Broker
from .failures import Failure
from .guards import Guards, error_reply
from .in_process import InProcess
from .monitoring import Monitor
from .records import Records
from .routes import about, audits, catalog, checks, jobs, results, states, uploads
from .routes.fields import Problem
from .service import Service
from .settings import Settings
from .shelf import Shelf
from .worker import Worker

_TIDY_SECONDS = 600


def create_app(
    settings: Settings | None = None,
    models: Sequence[str] = (),
    plugins: Sequence[str] = (),
    truths: Sequence[str] = (),
    script: InProcess | None = None,
) -> FastAPI:
    """The API. Without a Redis URL, the store and one worker live inside the app."""
    settings = settings or Settings()
    service = Service(Records(Broker(settings), settings), settings)
    service.script = script.script if script else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(service.broker)
            stack.push_async_callback(service.upload_reader.stop)
            for chore in (service.broker.listen(service.waiting.on_ended), _keep_home_tidy()):
                task = asyncio.create_task(chore)
                stack.push_async_callback(asyncio.wait, [task])
                stack.callback(task.cancel)
            if not settings.redis_url:
                worker = Worker(service.records, settings, models, plugins, truths, script)
                await stack.enter_async_context(worker.running())
            yield

    app = _guarded_app(settings, Shelf(home() / "results"), lifespan)
    app.state.service, app.state.closing = service, service.closing
    of_checks = uploads.routes, checks.routes
    for routes in (
        audits.router(),
        jobs.router(),
        *of_checks,
        states.routes,
        catalog.routes,
        about.routes,
    ):
        app.include_router(routes)
    app.add_middleware(_Timing, monitor=service.monitor)
    return app


async def _keep_home_tidy() -> None:
    while True:
        for folder in (home(), home() / "states", home() / "models", home() / "results"):
            await asyncio.to_thread(remove_abandoned, folder)
        await asyncio.sleep(_TIDY_SECONDS)


def create_viewer(settings: Settings, shelf: Shelf) -> FastAPI:
    """An app for saved results alone. It has no queue and no worker."""
    app = _guarded_app(settings, shelf)
    app.state.closing = asyncio.Event()
    app.get("/healthz", tags=["Service"])(about.alive)
    return app


def _guarded_app(settings: Settings, shelf: Shelf, lifespan: Any = None) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="tangentscope",
        version=__version__,
        summary="Has a neural PDE solver learned the right operator?",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        responses={"4XX": {"model": Problem}, 422: {"model": Problem}, "5XX": {"model": Problem}},
    )
    app.state.shelf = shelf
    app.include_router(results.routes)
    for kind in (TangentscopeError, RequestValidationError, Exception):
        app.add_exception_handler(kind, _reply_to_error)
    app.add_middleware(Guards, settings=settings)
    return app


async def _reply_to_error(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems: Sequence[dict[str, Any]] = error.errors()
        detail = "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in problems)
        return error_reply(Failure(422, detail))
    return error_reply(Failure.of(error))


class _Timing:
    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                series = self._monitor.latency.labels(route, message["status"])
                series.observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed_send)
