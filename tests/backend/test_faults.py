import asyncio
import signal
import sys
import time

import httpx
import psutil
import puppet
import pytest
import redis
from processes import Lab, finished, until
from puppet import Gate

from tangentscope.backend.records import PRESENCE_SECONDS


def gone(processes):
    return not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("store", "ending"), [("embedded", signal.SIGINT), ("redis", signal.SIGTERM)]
)
def test_a_bad_job_fails_alone_and_a_signal_ends_cleanly(start_service, store, ending, later):
    causes = {
        puppet.RAISES: "the puppet fell over",
        puppet.HANGS: "ran out of time",
        puppet.CRASHES: "was killed",
    }
    if store == "embedded":
        causes[puppet.RUINS_GPU] = "CUDA error"
    if sys.platform == "linux":
        causes[puppet.EATS_MEMORY] = "MemoryError"
    with Lab(job_seconds=3, job_gib=4) as lab:
        server = start_service(lab, store)
        for speed, cause in causes.items():
            reply = server.http.get(f"/audit/advection?model=puppet&c={speed}")
            assert reply.is_error
            assert cause in reply.json()["detail"]
        fields = {"study": "demos", "equation": "advection", "model": "puppet", "c": puppet.RAISES}
        job = finished(server.http, server.http.post("/jobs", json=fields).json())
        assert (job["status"], "fell over" in job["detail"]) == ("failed", True)
        assert (
            server.http.get("/audit/advection?model=puppet").json()["metrics"]["map_error"] < 1e-8
        )

        family, before = server.family(), server.output
        gate = Gate(lab.folder, -0.1)
        waiting = later(server.http.post, "/audit/advection", json=gate.fields)
        until(gate.holder)
        assert (server.stop(ending), server.output) == (0, before)
        assert (waiting.result().status_code, "shutting down" in waiting.result().text) == (
            503,
            True,
        )
        until(lambda: gone(family))


@pytest.fixture
def lab(needs_redis):
    with Lab(lease_seconds=2) as lab:
        yield lab


def test_another_worker_finishes_the_job_of_one_that_is_killed_or_told_to_stop(lab, later):
    lab.redis()
    http = lab.api().http
    workers = {worker.popen.pid: worker for worker in lab.workers(3, *puppet.OPTION)}

    def stop_the_holder(gate, how):
        holder = psutil.Process(until(gate.holder))
        code = workers[holder.ppid()].stop(how)
        until(lambda: gone([holder]))
        gate.open()
        return code

    gate = Gate(lab.folder, -0.1)
    reply = later(http.post, "/audit/advection", json=gate.fields)
    stop_the_holder(gate, signal.SIGKILL)
    assert reply.result().json()["metrics"]["map_error"] < 1e-8

    fields = {"study": "eta", "equation": "advection", "model": "puppet", "values": [0.7, -0.2]}
    job = http.post("/jobs", json=fields).json()
    assert stop_the_holder(Gate(lab.folder, -0.2), signal.SIGTERM) == 0
    assert len(finished(http, job)["result"]["rows"]) == 2


def test_a_job_that_kills_two_workers_is_not_given_to_a_third(lab):
    lab.redis()
    http, workers = lab.api().http, lab.workers(3, *puppet.OPTION)
    reply = http.get(f"/audit/advection?model=puppet&c={puppet.KILLS_WORKER}")
    assert "two workers died" in reply.json()["detail"]
    assert [worker.popen.poll() for worker in workers].count(None) == 1
    assert http.get("/audit/burgers").status_code == 200


def test_no_worker_and_no_redis_are_503_and_both_mend_by_themselves(lab):
    def unavailable(cause):
        for path in ("/audit/burgers?c=0.03", "/readyz"):
            reply = http.get(path)
            assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
            assert cause in reply.json()["detail"]
        assert http.get("/healthz").status_code == 200

    http = lab.api().http
    unavailable("Redis is not answering")
    store = lab.redis()
    unavailable("no worker")
    lab.workers(1)
    assert http.get("/audit/burgers").status_code == 200
    store.stop(signal.SIGKILL)
    unavailable("Redis is not answering")
    lab.redis()
    until(lambda: http.get("/audit/burgers?c=0.03").status_code == 200, pause=0.5)


def test_a_burst_is_answered_and_a_full_redis_says_so_and_serves_its_cache(lab):
    async def burst():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=http.base_url, limits=limits, timeout=120) as client:
            requests = (client.get(f"/audit/advection?model=puppet&seed={s}") for s in range(200))
            return {reply.status_code for reply in await asyncio.gather(*requests)}

    lab.redis()
    http = lab.api().http
    lab.workers(1, *puppet.OPTION)
    assert asyncio.run(burst()) == {200}

    with redis.Redis.from_url(lab.redis_url) as store:
        store.config_set("maxmemory", 1)
        time.sleep(PRESENCE_SECONDS + 1)
        assert http.get("/audit/advection?model=puppet&seed=1").headers["X-Cache"] == "hit"
        for path in ("/audit/burgers", "/readyz"):
            assert "Redis is full" in http.get(path).json()["detail"]
        store.config_set("maxmemory", 0)
    assert http.get("/audit/burgers").status_code == 200
