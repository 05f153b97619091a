"""The API's side of a request: cache, else queue, then wait for a worker."""

import asyncio
import json
import re
import time
import uuid
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..diagnostics.request import AuditRequest, ResolvedRequest
from ..diagnostics.studies.request import StudyRequest, StudyResult
from ..errors import NotFoundError
from .broker import Lane
from .child import Child
from .failures import Failure
from .monitoring import Monitor
from .records import Offers, Records, Work
from .settings import Settings

_NO_WORKER_SECONDS = 2.0
_MAX_RESUBMISSIONS = 5
NO_WORKER = "no worker is running; start one with `tangentscope worker --redis URL`"


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float = Field(description="From 0 to 1")
    steps_done: int
    steps: int
    request: dict[str, Any] = Field(description="The fields that it was started with")
    detail: str | None = Field(None, description="Why it failed, or why it is not moving")
    result: StudyResult | None = None
    partial: StudyResult | None = Field(
        None, description="What a running study has measured so far"
    )


class Service:
    def __init__(self, records: Records, settings: Settings) -> None:
        self.records, self.broker, self.settings = records, records.broker, settings
        self.monitor = Monitor()
        self.upload_reader = Child(f"{__package__}.upload_reader", settings.upload_gib)
        self._computing: dict[str, asyncio.Task[bytes]] = {}

    async def resolve(
        self, equation: str | None, fields: Mapping[str, Any]
    ) -> tuple[ResolvedRequest, Offers]:
        request, offers = AuditRequest.parse(equation, fields), await self.records.offers()
        truth = offers.truth(request.truth)
        return request.resolve(offers.card(request.equation, request.model), truth), offers

    async def result(
        self, kind: str, request: ResolvedRequest, offers: Offers, direction: Any = None
    ) -> tuple[bytes, dict[str, str]]:
        """The content, and the header that says where it came from."""
        work = Work.of(kind, request, request, direction)
        key = work.key(offers.hashes(work))
        content = await self.records.cache.get(key)
        source = "miss" if content is None else "hit"
        self.monitor.lookups.labels(source).inc()
        if content is None:
            if key not in self._computing:
                # A burst arrives before any of it shows in the queue.
                _check_room("audits", len(self._computing), self.settings.max_queued_audits)
                task = self._computing[key] = asyncio.create_task(self._compute(key, work))
                task.add_done_callback(lambda _: self._computing.pop(key))
                task.add_done_callback(lambda _: task.cancelled() or task.exception())
            content = await asyncio.shield(self._computing[key])
        return content, {"X-Cache": source}

    async def start_study(self, fields: Mapping[str, Any]) -> Job:
        request, offers = StudyRequest.parse(fields), await self.records.offers()
        plan = await asyncio.to_thread(offers.plan, request)
        await self._admit("studies", self.settings.max_queued_studies)
        study_id = uuid.uuid4().hex
        await self.records.update_study(
            study_id, status="queued", done=0, total=plan.ticks, request=json.dumps(fields)
        )
        await self.broker.submit(
            "studies", study_id, json.dumps({"id": study_id, "request": fields})
        )
        return await self.study(study_id)

    async def study(self, study_id: str) -> Job:
        record = await self.records.study(study_id) if re.fullmatch(r"\w{32}", study_id) else {}
        if "total" not in record:
            raise NotFoundError(f"no job has the id {study_id[:80]!r}; jobs are kept for a week")
        done, total = int(record["done"]), int(record["total"])
        job = {"id": study_id, "progress": done / total, "steps_done": done, "steps": total}
        job |= {"status": "cancelled" if "cancelled" in record else record["status"]}
        job["request"] = json.loads(record["request"])
        if job["status"] == "done":
            if (content := await self.records.study_results.get(study_id)) is None:
                raise NotFoundError("this job's result has made room for newer ones; run it again")
            job["result"] = json.loads(content)
        elif job["status"] == "failed":
            job["detail"] = record["detail"]
        elif job["status"] != "cancelled" and not await self.records.workers():
            job["detail"] = NO_WORKER
        elif job["status"] == "running" and (
            so_far := await self.records.study_results.get(study_id)
        ):
            job["partial"] = json.loads(so_far)
        return Job.model_validate(job)

    async def cancel_study(self, study_id: str) -> Job:
        if (await self.study(study_id)).status in ("queued", "running"):
            # A field of its own, which a worker's next status cannot overwrite.
            await self.records.update_study(study_id, cancelled=1)
            await self.broker.cancel("studies", study_id)
        return await self.study(study_id)

    async def _compute(self, key: str, work: Work) -> bytes:
        job = json.dumps({"key": key, "work": work.model_dump()})
        patience = 3 * (self.settings.job_seconds + self.settings.lease_seconds) + 60
        deadline = time.monotonic() + patience
        await self._admit("audits", self.settings.max_queued_audits)
        execution = await self.broker.submit("audits", key, job)
        for_nothing = 0
        while time.monotonic() < deadline:
            if not await self.broker.ended(execution, 1.0):
                await self._require_worker()
                continue
            if outcome := await self.records.outcome(key):
                if "status" in outcome:
                    raise Failure(**outcome)
                if (content := await self.records.cache.get(outcome["key"])) is not None:
                    return content
            # Handed back by a worker that left, forgotten by Redis, or evicted before we read it.
            if (for_nothing := for_nothing + 1) > _MAX_RESUBMISSIONS:
                raise Failure(503, "the job keeps ending with no result; see the workers' logs")
            execution = await self.broker.submit("audits", key, job)
        raise Failure(504, f"no result after {patience:g} s; the workers are overloaded")

    async def _admit(self, lane: Lane, limit: int) -> None:
        await self._require_worker()
        _check_room(lane, await self.broker.depth(lane), limit)

    async def _require_worker(self) -> None:
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while not await self.records.workers():
            if time.monotonic() > deadline:
                raise Failure(503, NO_WORKER)
            await asyncio.sleep(0.2)


def _check_room(lane: Lane, depth: int, limit: int) -> None:
    if depth >= limit:
        raise Failure(429, f"the queue is full ({limit} {lane}); try again shortly")
