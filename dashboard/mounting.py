"""Puts the page on an ASGI app that already has the API."""

from typing import Any

import httpx
from panel.io.fastapi import add_applications

# Importing the page registers its widgets' bundle, which must come before mounting.
from .client import Api
from .page import Page


def mount(app: Any, token: str | None) -> None:
    # In-process and asynchronous: a blocking call to our own port would wait for itself.
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(app, raise_app_exceptions=False),
        base_url="http://tangentscope",
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=None,
    )
    documented = len(app.routes)
    add_applications(
        {"/": lambda: Page(Api(http), guarded=bool(token)).layout}, app=app, title="tangentscope"
    )
    for route in app.routes[documented:]:
        route.include_in_schema = False
