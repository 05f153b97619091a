"""Keeping other sites' pages from using the service through a visitor's browser."""

import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from .settings import Settings

_SETTING = "add the name to TANGENTSCOPE_ALLOWED_HOSTS"
_WORKING_PATHS = (
    "/audit",
    "/jvp",
    "/jacobians",
    "/jobs",
    "/states",
    "/models",
    "/results",
    "/uploads",
    "/checks",
)


def own_path(connection: HTTPConnection) -> str:
    """The request's path, without the prefix under which a proxy serves us."""
    return str(connection.scope["path"]).removeprefix(connection.scope.get("root_path", ""))


def refusal(connection: HTTPConnection, settings: Settings) -> str | None:
    """Why a request is refused, if it is."""
    allowed = {_name(host.strip()) for host in settings.allowed_hosts.split(",") if host.strip()}
    host = _name(connection.headers.get("host", "localhost"))
    # A site can point its own name at 127.0.0.1, and then counts as the service's own page.
    is_open = not settings.token and (allowed or _is_loopback(connection))
    if is_open and not (allowed & {host, "*"} or _is_local(host)):
        return f"this service answers to local names only, and not to {host[:80]!r}; {_SETTING}"
    if _is_own_page(connection, allowed) or _only_looks(connection):
        return None
    return (
        "requests from another site's page are refused. If you followed a link, paste its address "
        f"into the address bar. If this is the service's own page behind a proxy, {_SETTING}"
    )


def _is_own_page(connection: HTTPConnection, allowed: set[str]) -> bool:
    """Whether it comes from our own page, or from none, as with a script or the address bar."""
    headers = connection.headers
    if (origin := headers.get("origin")) is None:
        return headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    own = {headers.get(name, "").lower() for name in ("host", "x-forwarded-host")} - {""}
    place = origin.lower().partition("://")[2]
    is_named = _name(place) in allowed and not _is_local(_name(place))
    return headers.get("sec-fetch-site") == "same-origin" or place in own or is_named


def _only_looks(connection: HTTPConnection) -> bool:
    if connection.scope.get("method") not in ("GET", "HEAD"):
        return False
    if own_path(connection) == "/":  # a link opens the page, and a notebook may frame it
        is_near = connection.headers.get("sec-fetch-site") == "same-site"
        allowed = ("document", "iframe") if is_near else ("document",)
        return connection.headers.get("sec-fetch-dest") in allowed
    return not own_path(connection).startswith(_WORKING_PATHS)


def _name(place: str) -> str:
    try:
        return (urlsplit(place if "//" in place else f"//{place}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_local(name: str) -> bool:
    """Whether this is a name that no other site can have."""
    return name == "localhost" or name.endswith(".localhost") or _address(name) is not None


def _is_loopback(connection: HTTPConnection) -> bool:
    address = _address((connection.scope.get("server") or [""])[0])
    return address is not None and address.is_loopback
