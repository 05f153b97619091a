"""The API's side of a request: cache, else queue, then wait for a worker."""

import asyncio
import json
import re
import uuid
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field
from starlette.formparsers import MultiPartParser

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.record import Record
from ..diagnostics.studies.result import StudyResult
from ..diagnostics.work import PERCENT
from ..errors import NotFoundError, RequestError
from ..models.catalog import MAX_MODEL_BYTES
from ..problems.file_fields import with_file_fields
from ..rest.checks import SCRIPT, CheckRequest, CheckTask, Cured, FrameRequest, Script
from ..rest.requests import AuditRequest, StudyRequest
from . import uploads
from .child import Child, ChildDied
from .failures import Failure
from .monitoring import Monitor
from .records import Offers, Records, Work
from .settings import Settings
from .waiting import NO_WORKER, WaitingRoom

_READ_SECONDS = 120
# An upload is read whole anyway. Spooled to a full disk, it would be blamed for a bad form.
MultiPartParser.spool_max_size = 2 * MAX_MODEL_BYTES


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float = Field(description="From 0 to 1")
    steps_done: int
    steps: int
    request: dict[str, Any] = Field(description="The fields that it was started with")
    detail: str | None = Field(None, description="Why it failed, or why it is not moving")
    result: StudyResult | Assessment | Cured | None = None
    partial: StudyResult | None = Field(
        None, description="What a running study has measured so far"
    )


class Service:
    def __init__(self, records: Records, settings: Settings) -> None:
        self.records, self.broker, self.settings = records, records.broker, settings
        self.monitor = Monitor()
        self.upload_reader = Child(f"{__package__}.upload_reader", settings.upload_gib)
        self.waiting = WaitingRoom(records, settings)
        # Set when the server is told to stop, so that those who wait get an answer.
        self.closing = asyncio.Event()
        self.script: Script | None = None

    async def resolve(
        self, equation: str | None, fields: Mapping[str, Any]
    ) -> tuple[Record, Offers]:
        offers = await self.records.offers()
        request = AuditRequest.parse(equation, _completed(equation, fields, offers))
        truth = offers.truth(request.truth)
        return request.resolve(offers.metadata(request.equation, request.model), truth), offers

    async def result(
        self, kind: str, request: Record, offers: Offers, direction: Any = None
    ) -> tuple[bytes, dict[str, str]]:
        """The content, and the header that says where it came from."""
        work = Work.of(kind, request, request, direction)
        key = work.key(offers.hashes(work))
        content = await self.records.cache.get(key)
        source = "miss" if content is None else "hit"
        self.monitor.lookups.labels(source).inc()
        if content is None:
            content = await self.waiting.result(key, work, request)
        return content, {"X-Cache": source}

    async def read_upload(self, kind: str, fields: Mapping[str, Any], content: bytes) -> Any:
        try:
            call = self.upload_reader.call([kind, fields], content, seconds=_READ_SECONDS)
            return (await call)[0]
        except Failure as failure:
            if isinstance(failure, ChildDied) or failure.status == 504:
                raise RequestError(f"the file is damaged or too complex: {failure}") from None
            if failure.status in (413, 500) and "memory" in failure.detail:
                limit = f"{self.settings.upload_gib:g} GiB, set by TANGENTSCOPE_UPLOAD_GIB"
                raise Failure(
                    413, f"the file needs more memory than the reader has ({limit})"
                ) from None
            raise

    async def start_study(self, fields: Mapping[str, Any]) -> Job:
        offers = await self.records.offers()
        request = StudyRequest.of(whole := _completed(None, fields, offers))
        plan = await asyncio.to_thread(offers.plan, request)
        return await self._queued(fields, plan.units, {"request": whole})

    async def start_check(self, name: str, fields: Mapping[str, Any]) -> Job:
        """Queue a card or a cure of a user's model on uploaded data."""
        task = self._task(name, CheckRequest.of(fields))
        (await self.records.offers()).hashes(Work.of_check(task))  # refuses an unknown model
        return await self._queued({"study": name, **fields}, PERCENT, {"check": task.model_dump()})

    async def check_at_frame(self, name: str, fields: Mapping[str, Any]) -> bytes:
        work = Work.of_check(self._task(name, FrameRequest.of(fields)))
        key = work.key((await self.records.offers()).hashes(work))
        return await self.records.cache.get(key) or await self.waiting.result(key, work, None)

    def _task(self, name: Any, request: CheckRequest) -> CheckTask:
        request.check_whole()
        is_scripts = request.model == SCRIPT
        if is_scripts and not (self.script and (self.script.data or request.data != SCRIPT)):
            raise NotFoundError(
                "this server has no such objects of a script; run `ts.explore` again"
            )
        return CheckTask(
            task=name,
            request=FrameRequest(**dict(request)),
            names={each: uploads.describe(each).name for each in request.files},
            nonce=uuid.uuid4().hex if is_scripts or name == "stabilize" else "",
        )

    async def _queued(self, fields: Mapping[str, Any], units: int, job: dict[str, Any]) -> Job:
        await self.waiting.admit("studies", self.settings.max_queued_studies)
        study_id = uuid.uuid4().hex
        await self.records.update_study(
            study_id, status="queued", done=0, total=units, request=json.dumps(fields)
        )
        await self.broker.submit("studies", study_id, json.dumps({"id": study_id} | job))
        return await self.study(study_id)

    async def study(self, study_id: str) -> Job:
        record = await self.records.study(study_id) if re.fullmatch(r"\w{32}", study_id) else {}
        if "total" not in record:
            kept = (
                "for a week, if Redis stays up"
                if self.settings.redis_url
                else "until the server restarts"
            )
            raise NotFoundError(f"no job has the id {study_id[:80]!r}; jobs are kept {kept}")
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


def _completed(equation: str | None, fields: Mapping[str, Any], offers: Offers) -> dict[str, Any]:
    names = equation or fields.get("equation"), fields.get("model")
    return with_file_fields(
        fields, lambda: offers.metadata(*(None if each is None else str(each) for each in names))
    )
