"""Throughput of two one-thread workers against one, on Redis.

Eight clients send 200 cold audits, and the figure is the median of three rounds. The clients, the
API and Redis share the cores with the workers.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

from tests.support.processes import Lab

from .timing import seconds

AUDITS, ROUNDS = 200, 3


def run():
    seeds = count()

    def audit(seed):
        http.get(f"/audit/burgers?seed={seed}&c={0.01 + seed * 1e-5}").raise_for_status()

    def rate():
        with ThreadPoolExecutor(8) as clients:
            list(clients.map(audit, list(islice(seeds, 20))))
            return AUDITS / seconds(lambda: list(clients.map(audit, list(islice(seeds, AUDITS)))))

    with Lab() as lab:
        lab.redis()
        http = lab.api().http
        lab.workers(1)
        rates = []
        for _ in range(ROUNDS):
            alone, [second] = rate(), lab.workers(1)
            rates.append((alone, rate()))
            second.stop()
    one, two = map(statistics.median, zip(*rates, strict=True))
    measured = f"{two:.0f} against {one:.0f} audits a second: {two / one:.2f}×"
    yield "Two one-thread workers, against one", measured, "1.6×", two / one >= 1.6
