"""Running the API and the page on a socket, for the commands and for `ts.explore`."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from typing import TYPE_CHECKING, Any

from ..errors import RequestError

if TYPE_CHECKING:
    from fastapi import FastAPI

    from ..backend.settings import Settings


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or "").split(" (")[0]
        raise RequestError(
            f"cannot listen on {host}:{port}: {cause}; try another {option}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def run_app(
    app: "FastAPI",
    settings: "Settings",
    listener: socket.socket,
    on_ready: Callable[[], None],
    *,
    root_path: str = "",
    dashboard: bool = True,
    only_results: bool = False,
) -> None:
    """Serve until a signal comes, or until `app.state.closing` is set."""
    import uvicorn

    loop = asyncio.get_running_loop()

    class Server(uvicorn.Server):
        def handle_exit(self, *_: Any) -> None:
            """Stop without raising the signal again, which would read as a crash."""
            self.force_exit, self.should_exit = self.should_exit, True
            loop.call_soon_threadsafe(app.state.closing.set)

        async def on_tick(self, counter: int) -> bool:
            return await super().on_tick(counter) or app.state.closing.is_set()

    def mount_page() -> None:
        from ..dashboard.mounting import mount

        mount(app, settings.token.get_secret_value() if settings.token else None, only_results)

    # The page's slow imports run beside the start of the computing process. Mounting adds
    # a lifespan of its own, which ends the sessions of closed tabs.
    service, app.router.lifespan_context = app.router.lifespan_context, lambda _: nullcontext()
    mounting = asyncio.create_task(asyncio.to_thread(mount_page if dashboard else lambda: None))
    # Entered here and not by uvicorn, so that a bad --model is one line and not a traceback.
    async with service(app), AsyncExitStack() as page:
        await mounting
        await page.enter_async_context(app.router.lifespan_context(app))
        config = uvicorn.Config(
            app,
            root_path=root_path,
            lifespan="off",
            log_level="warning",
            timeout_graceful_shutdown=3,
            ws_max_size=2**25,
        )
        on_ready()
        await Server(config).serve([listener])
