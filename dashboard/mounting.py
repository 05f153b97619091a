"""Puts the page on an ASGI app that already has the API."""

from typing import Any

import httpx
from panel.io.fastapi import add_applications
from starlette.datastructures import MutableHeaders
from starlette.routing import WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .client import Api
from .page import Page


def mount(app: Any, token: str | None) -> None:
    # In-process and asynchronous: a blocking call to our own port would wait for itself.
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(app, raise_app_exceptions=False),
        base_url="http://localhost",  # the one name that every service answers to
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=None,
    )
    documented = len(app.routes)
    pages = add_applications(
        {"/": lambda: Page(Api(http), guarded=bool(token)).layout},
        app=app,
        title="tangentscope",
        check_unused_sessions_milliseconds=3000,
    )
    for route in app.routes[documented:]:
        route.include_in_schema = False
        if route.path == "/":
            route.app = _never_cached(route.app)
        if isinstance(route, WebSocketRoute):
            route.app = _releasing_sessions(route.app, pages)


def _never_cached(page_app: ASGIApp) -> ASGIApp:
    """A page that the browser kept would ask for a session that has ended."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "no-store"
            await send(message)

        await page_app(scope, receive, marked)

    return serve


def _releasing_sessions(websocket_app: ASGIApp, pages: Any) -> ASGIApp:
    """bokeh-fastapi 0.1.8 misses the close of a websocket, and would keep its session for ever."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await websocket_app(scope, receive, send)
        finally:
            for connection in list(pages._clients):
                if connection._socket._socket.scope is scope:
                    pages.client_lost(connection)

    return serve
