"""Holding Ctrl-C back until a long run can stop without losing its work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C, or a scheduler's SIGTERM, sets the event. A second one acts as usual."""
    asked = threading.Event()
    with ExitStack() as handlers:

        def ask(*_: object) -> None:
            asked.set()
            handlers.close()

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                    handlers.callback(signal.signal, number, signal.signal(number, ask))
        yield asked
