import asyncio
import os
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

from tangentscope.backend.broker import Broker
from tangentscope.backend.child import Child
from tangentscope.backend.failures import Failure
from tangentscope.backend.records import PRESENCE_SECONDS
from tangentscope.backend.settings import Settings
from tangentscope.cli.main import main


def gone(processes):
    return not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("store", "ending"), [("embedded", signal.SIGINT), ("redis", signal.SIGTERM)]
)
def test_a_bad_job_fails_alone_and_a_signal_ends_cleanly(start_service, store, ending, later):
    causes = {puppet.RAISES: "the puppet fell over"}
    if store == "embedded":  # each of these costs a new child, which knows nothing of the store
        causes |= {puppet.HANGS: "ran out of time", puppet.RUINS_GPU: "CUDA error"}
        causes |= {puppet.EATS_MEMORY: "MemoryError"} if sys.platform == "linux" else {}
    else:
        causes |= {puppet.CRASHES: "was killed"}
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


class Cluster:
    """An API around a Redis and some workers, which a test may stop or kill."""

    def __init__(self, lab):
        self.lab, self.http = lab, lab.api().http
        self.redis, self._workers = None, []

    def with_redis(self):
        if not self.redis or self.redis.popen.poll() is not None:
            self.redis = self.lab.redis()

    def with_workers(self, count):
        """Those that an earlier test has left alive are used again."""
        alive = [worker for worker in self._workers if worker.popen.poll() is None]
        for worker in alive[count:]:
            worker.stop()
        self._workers = alive[:count] + self.lab.workers(count - len(alive), *puppet.OPTION)
        return self._workers


@pytest.fixture(scope="module")
def cluster(needs_redis):
    with Lab(lease_seconds=2) as lab:
        yield Cluster(lab)


def test_no_worker_and_no_redis_are_503_and_both_mend_by_themselves(cluster):
    def unavailable(cause):
        for path in ("/audit/burgers?c=0.03", "/readyz"):
            reply = http.get(path)
            assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
            assert cause in reply.json()["detail"]
        assert http.get("/healthz").status_code == 200

    http = cluster.http
    cluster.with_workers(0)
    if cluster.redis:
        cluster.redis.stop()
    unavailable("Redis is not answering")
    cluster.with_redis()
    unavailable("no worker")
    cluster.with_workers(1)
    assert http.get("/audit/burgers").status_code == 200
    cluster.redis.stop(signal.SIGKILL)
    unavailable("Redis is not answering")
    cluster.with_redis()
    until(lambda: http.get("/audit/burgers?c=0.03").status_code == 200, pause=0.5)


def test_another_worker_finishes_the_job_of_one_that_is_killed_or_told_to_stop(cluster, later):
    cluster.with_redis()
    lab, http = cluster.lab, cluster.http
    workers = {worker.popen.pid: worker for worker in cluster.with_workers(3)}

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


def test_a_job_that_kills_two_workers_is_not_given_to_a_third(cluster):
    cluster.with_redis()
    http, workers = cluster.http, cluster.with_workers(3)
    reply = http.get(f"/audit/advection?model=puppet&c={puppet.KILLS_WORKER}")
    assert "two workers died" in reply.json()["detail"]
    assert [worker.popen.poll() for worker in workers].count(None) == 1
    assert http.get("/audit/burgers?c=0.031").status_code == 200


def test_a_burst_is_answered_and_a_full_redis_says_so_and_serves_its_cache(cluster):
    async def burst():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=http.base_url, limits=limits, timeout=120) as client:
            requests = (client.get(f"/audit/advection?model=puppet&seed={s}") for s in range(200))
            return {reply.status_code for reply in await asyncio.gather(*requests)}

    cluster.with_redis()
    cluster.with_workers(1)
    http = cluster.http
    assert asyncio.run(burst()) == {200}

    with redis.Redis.from_url(cluster.lab.redis_url) as store:
        store.config_set("maxmemory", 1)
        time.sleep(PRESENCE_SECONDS + 1)
        assert http.get("/audit/advection?model=puppet&seed=1").headers["X-Cache"] == "hit"
        for path in ("/audit/burgers?c=0.032", "/readyz"):
            assert "Redis is full" in http.get(path).json()["detail"]
        store.config_set("maxmemory", 0)
    assert http.get("/audit/burgers?c=0.032").status_code == 200


def test_an_old_redis_is_refused_at_the_start_and_if_it_comes_up_later(
    needs_redis, monkeypatch, capsys
):
    async def start_first():
        async with Broker(Settings(redis_url=lab.redis_url)) as broker:
            lab.redis()
            await broker.depth("audits")

    monkeypatch.setattr("tangentscope.backend.broker.OLDEST_REDIS", "99.2")
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # the tests keep their own Ctrl-C
    with Lab() as lab:
        with pytest.raises(Failure, match="needs 99.2 or later") as refused:
            asyncio.run(start_first())
        assert refused.value.status == 503
        for command in (["serve", "--no-dashboard", "--port", "0"], ["worker"]):
            assert main([*command, "--redis", lab.redis_url]) == 2
            assert capsys.readouterr().err.strip() == f"Error: {refused.value}"


@pytest.mark.skipif(sys.platform != "linux", reason="only there has each thread its own priority")
def test_a_polite_child_is_nicer_than_its_parent_however_nice_that_is(later):
    async def nicenesses():
        own, others = os.nice(1), {*psutil.Process().children()}
        await (child := Child("tangentscope.backend.upload_reader", polite=True)).start()
        [found] = [each.nice() for each in {*psutil.Process().children()} - others]
        await child.stop()
        return own, found

    own, found = later(asyncio.run, nicenesses()).result()
    assert found == min(own + 4, 19)
