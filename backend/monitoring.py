"""Prometheus figures of one API process, and of the queue that all of them share."""

from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from .broker import LANES
from .failures import Failure
from .records import Records


class Monitor:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.latency = Histogram(
            "tangentscope_request_seconds", "Time to reply", ["route", "status"], registry=registry
        )
        self.lookups = Counter(
            "tangentscope_cache_lookups", "Cache hits and misses", ["result"], registry=registry
        )
        for result in ("hit", "miss"):
            self.lookups.labels(result)

    async def exposition(self, records: Records) -> bytes:
        """The text for Prometheus. While Redis is down its figures are left out."""
        shared = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"tangentscope_{name}", meaning, labels, registry=shared)

        up = gauge("redis_up", "Whether Redis answers")
        with suppress(Failure):
            depth = gauge("queue_depth", "Jobs queued or running", "lane")
            for lane in LANES:
                depth.labels(lane).set(await records.broker.depth(lane))
            gauge("workers", "Workers alive").set(len(await records.workers()))
            gauge("cache_bytes", "Size of the cache").set(await records.cache.size())
            computed = await records.count_computed()
            meaning = "Audits and study steps that workers have computed"
            Counter("tangentscope_computed", meaning, registry=shared).inc(computed)
            up.set(1)
        return generate_latest(self._registry) + generate_latest(shared)
