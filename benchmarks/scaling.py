"""Ten times the work: how the time and the memory grow.

Each figure is the median of five cold runs, with the service's resident memory after each size.
"""

from functools import partial
from itertools import count

import numpy as np

from tests.support.processes import Lab, finished

from .timing import mebibytes, median_seconds


def run():
    seeds = count(0, 1000)

    def contexts(size):
        http.get(f"/audit/burgers?contexts={size}&seed={next(seeds)}").raise_for_status()

    def sweep(size):
        seed = next(seeds)
        values = np.geomspace(0.005 + seed * 1e-10, 0.05, size).tolist()
        fields = {"study": "eta", "equation": "burgers", "contexts": 1, "seed": seed}
        job = http.post("/jobs", json=fields | {"values": values}).json()
        assert finished(http, job)["status"] == "done"

    with Lab() as lab:
        server = lab.serve("--no-dashboard")
        http = server.http
        for what, work, size in (("contexts", contexts, 10), ("sweep points", sweep, 20)):
            readings = [
                (median_seconds(partial(work, n), 5), mebibytes(server)) for n in (size, 10 * size)
            ]
            (few, before), (many, after) = readings
            yield (
                f"{10 * size} {what}, against {size}",
                f"{many / few:.1f}× the time; {after:.0f} MiB against {before:.0f}",
                "11×, flat memory",
                many / few <= 11 and after < 1.1 * before,
            )
