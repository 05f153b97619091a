"""Requests that wait for a worker. Equal ones share a job, which lasts while someone waits."""

import asyncio
import json
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from ..diagnostics.record import Record
from .broker import Lane
from .failures import Failure
from .lanes import kind_of, lane_of
from .records import Records, Work
from .settings import Settings

_NO_WORKER_SECONDS = 2.0
_MAX_RESUBMISSIONS = 5
NO_WORKER = "no worker is running; start one with `tangentscope worker --redis URL`"


@dataclass
class _Shared:
    lane: Lane
    task: asyncio.Task[bytes]
    waiters: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class WaitingRoom:
    def __init__(self, records: Records, settings: Settings) -> None:
        self._records, self._broker, self._settings = records, records.broker, settings
        self._jobs: dict[str, _Shared] = {}

    def on_ended(self, key: str) -> None:
        if key in self._jobs:
            self._jobs[key].ended.set()

    async def result(self, key: str, work: Work, request: Record | None) -> bytes:
        """The work's result. Work that has no request to judge its cost by counts as long."""
        lane = await lane_of(request, self._records) if request else "long"
        if key not in self._jobs:
            # A burst arrives before any of it shows in the queue.
            waiting = sum(each.lane == lane for each in self._jobs.values())
            _check_room(lane, waiting, self._settings.max_queued_audits)
            kind = kind_of(request) if request else ""
            job = json.dumps({"key": key, "work": work.model_dump(), "kind": kind})
            task = asyncio.create_task(self._compute(lane, key, job))
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            self._jobs[key] = _Shared(lane, task)
        shared = self._jobs[key]
        shared.waiters += 1
        try:
            return await asyncio.shield(shared.task)
        finally:
            shared.waiters -= 1
            if not shared.waiters:
                del self._jobs[key]
                shared.task.cancel()

    async def admit(self, lane: Lane, limit: int) -> None:
        await self._require_worker()
        _check_room(lane, await self._broker.depth(lane), limit)

    async def _compute(self, lane: Lane, key: str, job: str) -> bytes:
        waiter, ended = uuid.uuid4().hex, self._jobs[key].ended
        await self.admit(lane, self._settings.max_queued_audits)
        patience = 3 * (self._settings.job_seconds + self._settings.lease_seconds) + 60
        try:
            async with asyncio.timeout(patience):
                for _ in range(1 + _MAX_RESUBMISSIONS):
                    await self._submit_and_wait(lane, key, job, waiter, ended)
                    # None if a worker that left handed it back, or if Redis has lost it.
                    outcome = await self._records.outcome(key) or {}
                    if "status" in outcome:
                        raise Failure(**outcome)
                    if outcome and (content := await self._records.cache.get(outcome["key"])):
                        return content
        except TimeoutError:
            raise Failure(
                504, f"no result after {patience:g} s; the workers are overloaded"
            ) from None
        except asyncio.CancelledError:
            with suppress(Failure):
                await self._records.want(key, waiter, still=False)
            raise
        raise Failure(503, "the job keeps ending with no result; see the workers' logs")

    async def _submit_and_wait(
        self, lane: Lane, key: str, job: str, waiter: str, ended: asyncio.Event
    ) -> None:
        """Wait for the job's end. It also looks once a second, since a notice can be lost."""
        ended.clear()
        await self._records.want(key, waiter)
        execution = await self._broker.submit(lane, key, job)
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), 1.0)
            if ended.is_set() or await self._broker.has_ended(execution):
                return
            await self._records.want(key, waiter)
            await self._require_worker()

    async def _require_worker(self) -> None:
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while not await self._records.workers():
            await self._records.check_writable()
            if time.monotonic() > deadline:
                raise Failure(503, NO_WORKER)
            await asyncio.sleep(0.2)


def _check_room(lane: Lane, depth: int, limit: int) -> None:
    if depth >= limit:
        what = "long audits" if lane == "long" else lane
        raise Failure(429, f"the queue is full ({limit} {what}); try again shortly")
