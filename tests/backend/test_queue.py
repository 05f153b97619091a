"""The cache and the queue, on the embedded store and on Redis."""

import asyncio
from contextlib import ExitStack
from socket import create_connection
from urllib.parse import urlencode

import psutil
import pytest
from processes import Lab, finished, metric, until
from puppet import Gate

from tangentscope.backend.broker import Broker
from tangentscope.backend.cache import Cache
from tangentscope.backend.settings import Settings
from tangentscope.models import catalog
from tangentscope.storage import write_atomically

AUDITS = 'queue_depth{lane="audits"}'


@pytest.fixture(scope="module", params=["embedded", "redis"])
def service(request, start_service):
    with Lab(cache_mib=0.5, max_queued_audits=3, max_queued_studies=2) as lab:
        yield lab, start_service(lab, request.param).http


def study(http, *speeds):
    fields = {"study": "eta", "equation": "advection", "model": "puppet", "contexts": 1}
    return http.post("/jobs", json=fields | {"values": speeds})


def test_identical_requests_compute_once(service, later):
    lab, http = service
    gate, computed = Gate(lab.folder, -0.1), metric(http, "computed_total")
    misses = metric(http, 'cache_lookups_total{result="miss"}')
    replies = [later(http.post, "/audit/advection", json=gate.fields) for _ in range(8)]
    until(lambda: metric(http, 'cache_lookups_total{result="miss"}') == misses + 8)
    gate.open()
    assert len({reply.result().raise_for_status().content for reply in replies}) == 1
    assert metric(http, "computed_total") == computed + 1


def test_a_changed_checkpoint_never_serves_an_old_result(service):
    lab, http = service
    for source in ("burgers", "burgers-corrupted", "burgers"):
        content = (catalog.BUNDLED / f"{source}.safetensors").read_bytes()
        write_atomically(lab.folder / "models" / "mine.safetensors", content)
        mine, same = (http.get(f"/audit/burgers?model={name}").json() for name in ("mine", source))
        assert (mine["metrics"], mine["model"]["sha256"]) == (
            same["metrics"],
            same["model"]["sha256"],
        )


def test_the_cache_is_bounded_and_drops_the_oldest(service):
    _, http = service
    for seed in range(8):
        http.get(f"/audit/burgers?seed={seed}")
    assert 0 < metric(http, "cache_bytes") <= 2**19
    assert [http.get(f"/audit/burgers?seed={s}").headers["X-Cache"] for s in (7, 0)] == [
        "hit",
        "miss",
    ]


def test_an_audit_waits_neither_for_a_study_nor_for_a_long_audit(service, later):
    lab, http = service
    first, second, long = (Gate(lab.folder, speed) for speed in (-0.2, -0.3, -0.35))
    job = study(http, -0.2, -0.3).json()
    until(first.holder)
    assert http.get("/audit/burgers?c=0.0123").status_code == 200
    first.open()
    until(second.holder)
    assert http.get(f"/jobs/{job['id']}").json()["progress"] == 0.5
    second.open()
    assert finished(http, job)["status"] == "done"

    reply = later(http.post, "/audit/advection", json=long.fields | {"states": 6})
    until(long.holder)
    assert http.get("/audit/burgers?c=0.0122").status_code == 200
    long.open()
    assert reply.result().status_code == 200


def test_work_that_nobody_waits_for_is_dropped(service):
    lab, http = service
    running, queued = Gate(lab.folder, -20.0), Gate(lab.folder, -40.0)
    with ExitStack() as clients:
        for gate in (running, queued):
            client = clients.enter_context(create_connection(("127.0.0.1", http.base_url.port)))
            client.sendall(f"GET /audit/advection?{urlencode(gate.fields)} HTTP/1.1\r\n".encode())
            client.sendall(b"Host: localhost\r\n\r\n")
            computing = until(running.holder)
        until(lambda: metric(http, AUDITS) == 2)
    assert http.get("/audit/burgers?c=0.0121").status_code == 200
    assert (psutil.pid_exists(computing), queued.holder()) == (False, False)


def test_cancelling_a_study_stops_its_computation(service):
    lab, http = service
    first, second = Gate(lab.folder, -0.4), Gate(lab.folder, -0.5)
    job = study(http, -0.4, -0.5).json()
    computing = until(first.holder)
    assert http.delete(f"/jobs/{job['id']}").json()["status"] == "cancelled"
    until(lambda: not psutil.pid_exists(computing))
    first.open()
    assert http.get("/audit/burgers?c=0.0124").status_code == 200
    assert (second.holder(), finished(http, job)["status"]) == (False, "cancelled")


def test_full_queues_answer_429(service, later):
    lab, http = service
    gate, held_study = Gate(lab.folder, -5.0), Gate(lab.folder, -0.7)
    held = [later(http.post, "/audit/advection", json=gate.fields | {"seed": s}) for s in range(3)]
    until(lambda: metric(http, AUDITS) == 3 and gate.holder())
    jobs = [study(http, -0.7) for _ in range(3)]
    for refused in (http.get("/audit/burgers?c=0.0125"), jobs.pop()):
        assert (refused.status_code, "Retry-After" in refused.headers) == (429, True)
    gate.open()
    held_study.open()
    assert [reply.result().status_code for reply in held] == [200] * 3
    assert [finished(http, job.json())["status"] for job in jobs] == ["done"] * 2


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_filling_the_cache_leaves_a_queued_job(store, request):
    async def fill_then_serve(url):
        async with Broker(Settings(redis_url=url)) as broker:
            await broker.submit("audits", "key", "payload")
            cache, handled = Cache(broker, "cache", 1), asyncio.Queue()
            for index in range(200):
                await cache.put(str(index), bytes(100_000))
            assert (await cache.get("0"), len(await cache.get("199"))) == (None, 100_000)
            serving = asyncio.create_task(broker.serve("audits", "worker", handled.put))
            assert await asyncio.wait_for(handled.get(), 60) == "payload"
            serving.cancel()
            await asyncio.wait([serving])

    with Lab() as lab:
        if store == "redis":
            request.getfixturevalue("needs_redis")
            lab.redis("--maxmemory", "8mb")
        asyncio.run(fill_then_serve(lab.redis_url if store == "redis" else None))
