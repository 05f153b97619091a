"""`tangentscope serve`, `tangentscope view` and `tangentscope worker`."""

import asyncio
import gc
import logging
import re
import signal
import socket
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import RequestError
from ..formats.folder import Folder
from ..plugins import import_plugins
from . import options
from .options import messages
from .serving import listen, run_app

if TYPE_CHECKING:
    from fastapi import FastAPI

    from ..backend.settings import Settings

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
RootPath = Annotated[
    str,
    typer.Option(
        metavar="/PREFIX",
        envvar="TANGENTSCOPE_ROOT_PATH",
        help="The path under which a proxy serves it, and which that proxy strips.",
    ),
]
Redis = Annotated[
    str | None, typer.Option(metavar="URL", help="A Redis to share (or TANGENTSCOPE_REDIS_URL).")
]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME=MODULE:FACTORY", help="Offer a model of your own."),
]
Truths = Annotated[
    list[str] | None,
    typer.Option("--truth", metavar="NAME=MODULE:FUNCTION", help="Offer a solver of your own."),
]


def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    redis: Redis = None,
    root_path: RootPath = "",
    dashboard: Annotated[bool, typer.Option(help="Serve the page as well as the API.")] = True,
    device: options.Device = None,
    threads: options.Threads = None,
    model: Models = None,
    truth: Truths = None,
    plugin: options.Plugins = None,
) -> None:
    """Serve the API and the dashboard; without --redis, also compute."""
    settings = _settings(redis_url=redis, device=device, threads=threads)
    prefix = _prefix(root_path)
    import_plugins(plugin or [])
    if (model or truth) and settings.redis_url:
        messages.print(
            "With --redis, workers load the models: give each of them --model and --truth."
        )
    with listen(host, port) as listener:
        from ..backend.app import create_app

        app = create_app(settings, model or [], plugin or [], truth or [])
        _run_until_signal(
            _serve(app, settings, listener, host, root_path=prefix, dashboard=dashboard)
        )


def view(
    folder: Annotated[Path, typer.Argument(help="It is searched with its sub-folders.")] = Path(),
    host: str = "127.0.0.1",
    port: Port = 8000,
    root_path: RootPath = "",
) -> None:
    """Show a folder of saved results in the browser. It needs no model and no solver."""
    settings, prefix, results = _settings(), _prefix(root_path), Folder.existing(folder)
    with listen(host, port) as listener, TemporaryDirectory() as dropped:
        from ..backend.app import create_viewer
        from ..backend.shelf import Shelf

        app = create_viewer(settings, Shelf(Path(dropped), results))
        _run_until_signal(
            _serve(app, settings, listener, host, root_path=prefix, only_results=True)
        )


def worker(
    redis: Redis = None,
    device: options.Device = None,
    threads: options.Threads = None,
    model: Models = None,
    truth: Truths = None,
    plugin: options.Plugins = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only test that a worker of this host is alive.")
    ] = False,
) -> None:
    """Compute the jobs of the API processes that share a Redis."""
    settings = _settings(redis_url=redis, device=device, threads=threads)
    if not settings.redis_url:
        raise RequestError("a worker needs --redis URL; `tangentscope serve` alone has its own")
    import_plugins(plugin or [])

    from ..backend.broker import Broker
    from ..backend.records import Records
    from ..backend.worker import Worker

    async def work() -> None:
        async with Broker(settings) as broker:
            records = Records(broker, settings)
            if check:
                if socket.gethostname() not in [each.host for each in await records.workers()]:
                    raise RequestError("no worker of this host is reporting to Redis")
                return
            running = Worker(records, settings, model or [], plugin or [], truth or [])
            async with running.running():
                print(f"Worker ready on {running.presence.device}.", flush=True)
                await asyncio.Event().wait()

    _run_until_signal(work())


async def _serve(
    app: "FastAPI", settings: "Settings", listener: socket.socket, host: str, **options: Any
) -> None:
    if not (settings.token or listener.getsockname()[0].startswith(("127.", "::1"))):
        messages.print("Anyone who reaches this port can use it; set TANGENTSCOPE_TOKEN.")

    def ready() -> None:
        gc.freeze()
        named = f"[{host}]" if ":" in host else host
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, named)
        print(f"tangentscope is at http://{shown}:{listener.getsockname()[1]}", flush=True)

    await run_app(app, settings, listener, ready, **options)


def _run_until_signal(main: Any) -> None:
    async def run() -> None:
        task = asyncio.create_task(main)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop = asyncio.get_running_loop()
            signal.signal(number, lambda *_, loop=loop: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await task

    handler = logging.StreamHandler()
    handler.addFilter(_one_line_for_the_queue)
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", handlers=[handler])
    asyncio.run(run())


def _one_line_for_the_queue(record: logging.LogRecord) -> bool:
    """Shorten the traceback that the queue library logs every second while Redis is down."""
    if record.name.startswith("docket") and record.exc_info:
        record.msg, record.args = f"{record.getMessage()} ({record.exc_info[1]!r})", ()
        record.exc_info = None
    return True


def _prefix(root_path: str) -> str:
    if not re.fullmatch(r"(/[\w.~@%+-]+)*/?", root_path, re.ASCII):
        raise RequestError(f"--root-path is a path such as /tangentscope, got {root_path[:80]!r}")
    return root_path.rstrip("/")


def _settings(**given: Any) -> "Settings":
    from ..backend.settings import Settings

    return Settings(**{name: value for name, value in given.items() if value is not None})
