"""What a request must pass before it reaches a route: origin, token and size."""

import hashlib
import hmac
import json
import logging

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..formats.folder import MAX_DROPPED_BYTES
from ..formats.state import MAX_BYTES
from ..models.catalog import MAX_MODEL_BYTES
from .failures import Failure
from .origins import own_path, refusal
from .settings import MAX_JSON_BYTES, Settings

_OPEN_PATHS = ("/healthz", "/readyz")
_COOKIE = "tangentscope"
_FORM_OVERHEAD = 2**16
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(str(__package__)), autoescape=True)


def error_reply(failure: Failure) -> Response:
    headers = {"Retry-After": "2"} if failure.status in (429, 503) else {}
    headers |= {"WWW-Authenticate": "Bearer"} if failure.status == 401 else {}
    content = json.dumps({"detail": failure.detail, **failure.extra})
    return Response(content, failure.status, headers, "application/json")


class Guards:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        token = settings.token.get_secret_value() if settings.token else None
        self._app, self._settings, self._token = app, settings, token
        self._cookie = hashlib.sha256(f"cookie {token}".encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        limit, too_large = _body_limit(own_path(connection), self._settings)
        reply = self._foreign(connection) or self._unauthorised(connection)
        declared = connection.headers.get("content-length", "")
        if not reply and declared.isdecimal() and int(declared) > limit:
            reply = error_reply(Failure(413, too_large))
        if reply and scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        if reply:
            return await reply(scope, receive, send)

        async def receive_within_limit() -> Message:
            nonlocal limit
            message = await receive()
            limit -= len(message.get("body", b""))
            if limit < 0:
                raise HTTPException(413, too_large)
            return message

        return await self._app(scope, receive_within_limit, send)

    def _foreign(self, connection: HTTPConnection) -> Response | None:
        if own_path(connection) in _OPEN_PATHS:
            return None
        if not (reason := refusal(connection, self._settings)):
            return None
        if connection.scope["type"] == "websocket":  # a browser shows nothing of the reply
            logging.getLogger(__name__).warning("%s", reason)
        return error_reply(Failure(403, reason))

    def _unauthorised(self, connection: HTTPConnection) -> Response | None:
        if not self._token or own_path(connection) in _OPEN_PATHS:
            return None
        is_page = own_path(connection) in ("/", "/docs")
        given = connection.query_params.get("token", "")
        # A + that is typed into an address arrives as a space.
        if is_page and _same(given.replace(" ", "+"), self._token.replace(" ", "+")):
            # A cookie takes over, so that links copied from the page never hold the token.
            url = connection.url.remove_query_params("token")
            reply = RedirectResponse(f"{url.path}?{url.query}".rstrip("?"), 303)
            reply.set_cookie(
                _COOKIE,
                self._cookie,
                path=connection.scope.get("root_path") or "/",
                secure=url.scheme == "https",
                httponly=True,
                samesite="lax",
            )
            return reply
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        # A header is read as Latin-1, which Python's requests sends; curl sends UTF-8.
        spellings = self._token, self._token.encode().decode("latin-1")
        if scheme.lower() == "bearer" and any(_same(bearer, each) for each in spellings):
            return None
        if _same(connection.cookies.get(_COOKIE, ""), self._cookie):
            return None
        if is_page and "text/html" in connection.headers.get("accept", ""):
            return _asks_for_token(connection)
        hint = "send `Authorization: Bearer TOKEN`, or open /?token=TOKEN in a browser"
        return error_reply(Failure(401, f"this service needs its token: {hint}"))


def _asks_for_token(connection: HTTPConnection) -> Response:
    """A form for the token, which keeps the settings of the link that was opened."""
    kept = [pair for pair in connection.query_params.multi_items() if pair[0] != "token"]
    page = _TEMPLATES.get_template("token.html")
    content = page.render(kept=kept, wrong="token" in connection.query_params)
    return HTMLResponse(content, 401, {"WWW-Authenticate": "Bearer"})


def _body_limit(path: str, settings: Settings) -> tuple[int, str]:
    if path.startswith("/uploads/"):
        hint = "raise TANGENTSCOPE_DATA_GIB, or give its path to `ts.explore`"
        return settings.data_bytes, f"a file may have {settings.data_gib:g} GiB; {hint}"
    if path == "/states":
        hint = "`tangentscope audit --base FILE` slices larger HDF5 files"
        return MAX_BYTES + _FORM_OVERHEAD, f"uploads stop at {MAX_BYTES // 2**20} MiB; {hint}"
    if path == "/results":
        hint = "open a larger one's folder with `tangentscope view`"
        return (
            MAX_DROPPED_BYTES + _FORM_OVERHEAD,
            f"the file is too large: results stop at {MAX_DROPPED_BYTES // 2**20} MiB; {hint}",
        )
    if path == "/models":
        hint = "use `tangentscope models import` for larger ones"
        return (
            MAX_MODEL_BYTES + _FORM_OVERHEAD,
            f"checkpoints stop at {MAX_MODEL_BYTES // 2**20} MiB; {hint}",
        )
    return MAX_JSON_BYTES, f"a body may have {MAX_JSON_BYTES // 2**20} MiB; upload large states"


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
