"""A cold Burgers audit over HTTP, side by side with the first release."""

import statistics
import subprocess
import sys
from pathlib import Path

from tests.support.processes import Lab

from .timing import seconds

RELEASE, REPEATS = "a34a250", 200


def both_servers(lab, *options):
    """One of today's code, and one of the release."""
    (old := lab.folder / "old" / "tangentscope").mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent)
    subprocess.run(["tar", "x", "-C", old], input=archive, check=True)
    now = lab.serve(*options)
    lab.environment["PYTHONPATH"] = str(old.parent)
    before = lab.serve(*options)
    if "tangent_error" in before.http.get("/audit/burgers?seed=999").json()["metrics"]:
        sys.exit("the release was not the code that answered")
    return now, before


def run():
    with Lab() as lab:
        now, before = (server.http for server in both_servers(lab, "--no-dashboard"))
        times = {now: [], before: []}
        for index in range(REPEATS):
            target = f"/audit/burgers?c={0.005 * 10 ** (index / REPEATS)}&seed={index}"
            for http in [now, before][:: 1 if index % 2 else -1]:
                times[http].append(seconds(http.get, target))
    new, released = map(statistics.median, times.values())
    measured = f"{1000 * new:.0f} ms against {1000 * released:.0f} ms: {new / released:.2f}×"
    yield f"Cold Burgers audit, against `{RELEASE}`", measured, "1× or less", new <= released
