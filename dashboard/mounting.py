"""Puts the page on an ASGI app that already has the API."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any

import httpx
from panel.io.fastapi import add_applications
from starlette.datastructures import MutableHeaders
from starlette.routing import WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .client import Api
from .page import Page
from .results_page import ResultsPage

# For a browser to fetch the scripts and connect, also on a slow line.
_CONNECTING_SECONDS = 90


def mount(app: Any, token: str | None, only_results: bool = False) -> None:
    # In-process and asynchronous: a blocking call to our own port would wait for itself.
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(app, raise_app_exceptions=False),
        base_url="http://localhost",  # the one name that every service answers to
        headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
        timeout=None,
    )
    # The browser's first message from a form that was added later repeats that form, harmlessly.
    warnings.filterwarnings("ignore", "reference already known")
    page = ResultsPage if only_results else Page
    documented = len(app.routes)
    pages = add_applications(
        {"/": lambda: page(Api(http), guarded=bool(token)).layout},
        app=app,
        title="tangentscope",
        location=False,
        check_unused_sessions_milliseconds=3000,
        unused_session_lifetime_milliseconds=1000 * _CONNECTING_SECONDS,
    )
    for route in app.routes[documented:]:
        route.include_in_schema = False
        if route.path == "/":
            route.app = _never_cached(_as_if_at_the_root(route.app))
        if isinstance(route, WebSocketRoute):
            route.app = _sending_in_order(_releasing_sessions(route.app, pages))


def _as_if_at_the_root(page_app: ASGIApp) -> ASGIApp:
    """Hide any prefix from Panel, whose links are right only as relative ones from the root."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await page_app({**scope, "path": "/", "root_path": ""}, receive, send)

    return serve


def _never_cached(page_app: ASGIApp) -> ASGIApp:
    """Forbid caching: a page that the browser kept would ask for a session that has ended."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "no-store"
            await send(message)

        await page_app(scope, receive, marked)

    return serve


def _releasing_sessions(websocket_app: ASGIApp, pages: Any) -> ASGIApp:
    """End a session when its websocket closes, which bokeh-fastapi 0.1.8 fails to notice."""
    on_close: ContextVar[ExitStack] = ContextVar("on_close")
    new_connection = pages.new_connection

    def released_on_close(*parts: Any) -> Any:
        connection = new_connection(*parts)
        on_close.get().callback(connection.session.request_expiration)
        on_close.get().callback(pages.client_lost, connection)
        return connection

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as releases:
            on_close.set(releases)
            await websocket_app(scope, receive, send)

    pages.new_connection = released_on_close
    return serve


def _sending_in_order(websocket_app: ASGIApp) -> ASGIApp:
    """A Bokeh message is several frames, which bokeh-fastapi sends without a lock.

    If one had to wait for a slow browser, the frames of the next message would get in between.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        frames: asyncio.Queue[Message | None] = asyncio.Queue()
        sending = asyncio.create_task(_send_all(frames.get, send))
        try:
            await websocket_app(scope, receive, frames.put)
        finally:
            frames.put_nowait(None)
            await sending

    return serve


async def _send_all(next_frame: Callable[[], Awaitable[Message | None]], send: Send) -> None:
    while frame := await next_frame():
        with suppress(OSError, RuntimeError):  # the tab has gone, which the receiving side hears
            await send(frame)
