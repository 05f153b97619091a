"""32 clients making 2,500 mixed requests of an API, a Redis and two workers.

They ask for cold and cached audits, 2-D audits, test sets, rollouts, JVPs, listings and formulas,
and some requests are bad. An error is any unexpected status. Memory is that of all the service's
processes, with a cache of 32 MiB.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.processes import Lab

from .timing import mebibytes

CLIENTS, REQUESTS, PARTS = 32, 2500, 5


def request(index):
    """A method, a target, its body and the status that it must get."""
    draw = random.Random(index)
    equation = draw.choice(["burgers", "advection", "allen_cahn", "elliptic"])
    rollout = {"study": "rollout", "equation": "burgers", "steps": 10, "seed": index}
    kinds = [
        (35, "GET", f"/audit/{equation}?seed={index}", {}, 200),
        (35, "GET", f"/audit/{equation}?seed={draw.randrange(5)}", {}, 200),
        (10, "POST", f"/jvp/{equation}", {"json": {"direction": [index] * 100}}, 200),
        (10, "GET", draw.choice(["/models", "/equations", "/readyz", "/metrics"]), {}, 200),
        (1, "GET", f"/audit/navier_stokes?modes=2&seed={index % 10}", {}, 200),
        (1, "GET", f"/audit/advection?states=8&seed={index}", {}, 200),
        (0.5, "POST", "/jobs", {"json": rollout}, 202),
        (5, "GET", "/audit/burgers?c=-9", {}, 422),
        (5, "POST", "/states", {"data": {"formula": f"sin(2*pi*x)/{draw.randrange(1, 9)}"}}, 200),
    ]
    return draw.choices(kinds, [kind[0] for kind in kinds])[0][1:]


def run():
    def wrong(index):
        method, target, body, status = request(index)
        return http.request(method, target, **body).status_code != status

    with Lab(cache_mib=32) as lab, ThreadPoolExecutor(CLIENTS) as clients:
        processes = [lab.redis(), api := lab.api(), *lab.workers(2)]
        limits = httpx.Limits(max_keepalive_connections=CLIENTS, keepalive_expiry=2)
        http = lab.enter_context(httpx.Client(base_url=api.url, limits=limits, timeout=120))
        errors, memory, start = 0, [], time.perf_counter()
        for part in range(PARTS):  # the first part fills the cache
            errors += sum(clients.map(wrong, range(part, REQUESTS, PARTS)))
            memory.append(mebibytes(*processes))
        rate = REQUESTS / (time.perf_counter() - start)
    yield (
        f"{CLIENTS} clients, {REQUESTS:,} mixed requests",
        f"{errors} errors, {rate:.0f} a second; MiB after each fifth: "
        + ", ".join(f"{reading:.0f}" for reading in memory),
        "no error, no growth",
        errors == 0 and memory[-1] < 1.02 * memory[1],
    )
