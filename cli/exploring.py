"""`ts.explore`: the page, on a model and data that live in a script or a notebook."""

import asyncio
import atexit
import html
import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self, Unpack

from ..api.calls import Call
from ..backend.app import create_app
from ..backend.checks.checker import Checker, ScriptObjects
from ..backend.in_process import InProcess
from ..backend.settings import Settings
from ..diagnostics.assessment.assess import DRAWN_STATES, completed
from ..errors import RequestError
from ..models.loading import model_of
from ..problems.keywords import CardKeywords, ModelLike, spelled_out
from ..problems.problem import Problem
from ..progress import messages
from ..rest.checks import Script
from ..wording import plural
from .serving import listen, run_app


class PageAddress(str):
    """The address that `explore` returns. It is a string that can also stop its server.

    The server stops by itself when Python ends, and at the end of a `with` block.

    Example:
        >>> with ts.explore(net, data=runs, quiet=True) as address:  # doctest: +SKIP
        ...     input(f"Open {address}, and press Enter when you are done.")
    """

    _close: Callable[[], object]
    _thread: threading.Thread

    def stop(self) -> None:
        """Stop the server, and free its port. Calling it again does nothing."""
        atexit.unregister(self.stop)
        with suppress(RuntimeError):  # its loop has ended
            self._close()
        self._thread.join()

    def wait(self) -> None:
        """Keep a script alive until Ctrl-C, and then stop the server."""
        with suppress(KeyboardInterrupt):
            self._thread.join()
        self.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _repr_html_(self) -> str:
        link = html.escape(f"{self}/")
        return f'tangentscope is at <a href="{link}" target="_blank">{link}</a>'


@spelled_out
def explore(
    model: ModelLike,
    problem: Problem | str | None = None,
    *,
    port: int = 0,
    browser: bool | None = None,
    quiet: bool = False,
    **keywords: Unpack[CardKeywords],
) -> PageAddress:
    """Open the page "Check a model" on a model and data that are already in Python.

    The server runs in a thread, listens on 127.0.0.1 only, and checks a copy of a torch model, so
    training may go on. Reload the page to check its newest weights. Any other model, and one that
    cannot be copied, is called itself: leave it alone while the page computes.

    Args:
        model: Anything that `assess` takes.
        problem: A `Problem`, or an equation's name. With no truth at all, the page asks for data.
        port: The port to listen on. The default is a free one.
        browser: Whether to open the address in a browser. By default a script on a desktop does,
            and a notebook shows a link.
        quiet: Do not print the address.
        **keywords: Those of `assess`, such as `data`, or `truth` and `states`.

    Returns:
        The address, as soon as the page answers there. Its `stop()` ends the server, and its
        `wait()` keeps a script alive until Ctrl-C.

    Example:
        >>> address = ts.explore(net, data=runs)  # doctest: +SKIP
        >>> address.stop()  # doctest: +SKIP
    """
    if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port < 2**16:
        raise RequestError(f"port is a whole number from 0 to 65535, got {port!r:.60}")
    objects = ScriptObjects(model, problem, keywords)
    script = InProcess(_described(objects), Checker(model_of, script=objects))
    # Another worker of a shared Redis would not have these objects.
    settings = Settings(redis_url=None)
    app, listener = create_app(settings, script=script), listen("127.0.0.1", port, "port")
    started: Future[asyncio.AbstractEventLoop] = Future()

    def serve() -> None:
        def ready() -> None:
            started.set_result(asyncio.get_running_loop())

        try:
            with listener:
                asyncio.run(run_app(app, settings, listener, ready))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
        finally:
            script.stop()

    address = PageAddress(f"http://127.0.0.1:{listener.getsockname()[1]}")
    address._thread = threading.Thread(target=serve, name="tangentscope", daemon=True)
    address._thread.start()
    loop = started.result()
    address._close = lambda: loop.call_soon_threadsafe(app.state.closing.set)
    atexit.register(address.stop)
    if not quiet:
        messages.print(f"tangentscope is at {address}")
    if browser or (browser is None and not quiet and _is_on_a_desktop()):
        webbrowser.open(address)
    return address


def _is_on_a_desktop() -> bool:
    """Whether a browser would open in a window. Over SSH, one might take over the terminal."""
    if "ipykernel" in sys.modules or "SSH_CONNECTION" in os.environ:
        return False
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})


def _described(objects: ScriptObjects) -> Script:
    """What the page calls these objects. Arguments that do not fit are refused here and now."""
    keywords: dict[str, Any] = {**objects.keywords, "model": objects.model}
    if objects.problem is None and not objects.keywords.keys() - {"device"}:
        metadata = model_of(objects.model, keywords.get("device") or "auto").metadata
        if not metadata.equation:
            return Script(model=metadata.name, data=None)
    call = Call.of(None, objects.problem, keywords)
    if call.given.has_own_geometries:
        raise RequestError(
            "the page cannot show cases that each have their own points; use `assess`, and its "
            "card's `to_html`"
        )
    surrogate, settings, _ = call.for_a_card(DRAWN_STATES)
    definition, metadata = surrogate.problem.definition, surrogate.model.metadata
    completed(settings, definition, metadata)
    cases = plural(definition.run_count, "run" if definition.horizon else "case")
    truth = f"the solver {definition.reference}" if definition.has_solver else "the data"
    return Script(model=metadata.name, data=f"{cases}, with {truth} as the truth")
