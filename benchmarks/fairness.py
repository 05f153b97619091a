"""A default audit on an idle service, beside a long one, and after abandoned ones.

Each figure is the median of 30 cold audits on the embedded service, with both cores.
"""

import socket
import time
from contextlib import ExitStack
from itertools import count

from tests.support.processes import Lab

from .timing import median_seconds, seconds

LONG = "/audit/kdv?eta=1e-3&contexts=100&demos=64&bandwidth=49"


def asking(server, target):
    client = socket.create_connection(("127.0.0.1", server.http.base_url.port))
    client.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return client


def run():
    def cold():
        server.http.get(f"/audit/burgers?c={0.02 + 1e-6 * next(changes)}").raise_for_status()

    changes = count(1)
    with Lab() as lab:
        del lab.environment["TANGENTSCOPE_THREADS"], lab.environment["OMP_NUM_THREADS"]
        server = lab.serve("--no-dashboard")
        idle = median_seconds(cold, 30)
        with asking(server, LONG):
            time.sleep(10)
            beside = median_seconds(cold, 30)
        time.sleep(4)
        with ExitStack() as clients:
            for seed in range(20):
                clients.enter_context(asking(server, f"/audit/kdv?contexts=5&seed={100 * seed}"))
            time.sleep(0.3)
        after = seconds(cold)
    measured = f"{1000 * beside:.0f} ms against {1000 * idle:.0f} ms: {beside / idle:.1f}×"
    yield "A default audit beside a long one, against idle", measured, "3×", beside <= 3 * idle
    yield "The next audit after 20 clients hung up", f"{after:.2f} s", "", None
