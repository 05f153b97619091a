"""The worker: it takes jobs from the queue and has its child process compute them."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from ..diagnostics.work import PERCENT
from ..rest.checks import SCRIPT, CheckTask
from ..rest.requests import StudyRequest
from .child import Child, ChildDied
from .failures import Failure, RedisDown, RedisFull
from .in_process import InProcess
from .lanes import SLOW_SECONDS
from .records import PRESENCE_SECONDS, Offers, Presence, Records, Work
from .settings import Settings

_MAX_VICTIMS = 2
# On shutdown, a job in hand gets this long before it is handed back to the queue.
_FAREWELL_SECONDS = 2.0
# A job that nobody waits for may run this long, since stopping it costs the warm models.
_ABANDONED_SECONDS = 1.0


class _Leaving(Exception):
    """The job in hand is not done, but the worker is shutting down or nobody waits for it."""


class Worker:
    def __init__(
        self,
        records: Records,
        settings: Settings,
        models: Sequence[str] = (),
        plugins: Sequence[str] = (),
        truths: Sequence[str] = (),
        script: InProcess | None = None,
    ) -> None:
        self._records, self._broker, self._settings = records, records.broker, settings
        self._name = uuid.uuid4().hex
        setup = settings.model_dump(include={"device", "threads", "job_gib"}) | {
            "worker": self._name
        }
        code = {"models": list(models), "plugins": list(plugins), "truths": list(truths)}
        module = f"{__package__}.compute"
        self._child = Child(module, setup | code | {"quick": True})
        # For long audits and studies. It starts when the first of them comes.
        self._long_child = Child(module, setup | code | {"quick": False}, polite=True)
        self._script = script
        self._leave = asyncio.Event()

    @property
    def presence(self) -> Presence:
        return Presence.model_validate(self._child.greeting)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._child.start()
        with suppress(Failure):
            await self._records.announce(self._name, self.presence)
        quick, long = (partial(self._run_audit, each) for each in (self._child, self._long_child))
        tasks = [
            asyncio.create_task(self._broker.serve("audits", self._name, quick)),
            asyncio.create_task(self._broker.serve("long", self._name, long)),
            asyncio.create_task(self._broker.serve("studies", self._name, self._run_study)),
            asyncio.create_task(self._keep_announcing()),
            asyncio.create_task(self._keep_child_warm()),
        ]
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(_FAREWELL_SECONDS, self._leave.set)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_FAREWELL_SECONDS + 5)
            with suppress(Failure):
                await self._records.announce(self._name, None)
            await self._child.stop()
            await self._long_child.stop()

    async def _keep_announcing(self) -> None:
        while True:
            with suppress(Failure):
                await self._records.announce(self._name, self.presence)
            await asyncio.sleep(PRESENCE_SECONDS / 4)

    async def _keep_child_warm(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            try:
                await self._child.start()
            except Failure as failure:
                logging.getLogger(__name__).error("cannot restart: %s", failure)
                await asyncio.sleep(10)

    async def _run_audit(self, child: Child, payload: str) -> None:
        """Compute one job. If it leaves no outcome, whoever waits submits it again."""
        job = json.loads(payload)
        key, work = job["key"], Work(**job["work"])
        try:
            await self._records.set_outcome(key, None)
            if not await self._records.is_wanted(key):
                return
            async with self._holding(key):
                result = self._result(child, work, job["kind"])
                ending = {"key": (await self._unless_leaving(result, key))[0]}
        except (_Leaving, RedisDown, RedisFull):
            return
        except Exception as error:
            ending = Failure.of(error).to_dict()
        await self._records.set_outcome(key, ending)
        await self._broker.tell_ended(key)

    async def _run_study(self, payload: str) -> None:
        """Run a job of many steps. A second attempt finds the finished ones in the cache."""
        job = json.loads(payload)
        while not self._leave.is_set():
            try:
                await self._attempt_study(job["id"], job)
                return
            except (RedisDown, RedisFull):
                await asyncio.sleep(0.5)
            except _Leaving:
                break
        await self._broker.submit("studies", uuid.uuid4().hex, payload)

    async def _attempt_study(self, study_id: str, job: dict[str, Any]) -> None:
        try:
            async with self._holding(study_id):
                if "check" in job:
                    work = self._check(study_id, CheckTask(**job["check"]))
                else:
                    work = self._study(study_id, StudyRequest.of(job["request"]))
                await self._unless_leaving(work)
        except (RedisDown, RedisFull, _Leaving):
            raise
        except Exception as error:
            detail = Failure.of(error).detail
            await self._records.update_study(study_id, status="failed", detail=detail)

    async def _check(self, study_id: str, task: CheckTask) -> None:
        work, content = Work.of_check(task), b""
        units: int | None = 0
        try:
            while units is not None:
                if not await self._goes_on(study_id, units):
                    return
                _, content, units = await self._result(self._long_child, work)
        finally:
            if self._script:
                self._script.abandon()
        await self._records.study_results.put(study_id, content)
        await self._records.update_study(study_id, status="done", done=PERCENT)

    async def _goes_on(self, study_id: str, done: int) -> bool:
        """Note how far a job is, unless it has been cancelled or forgotten."""
        record = await self._records.study(study_id)
        if "total" not in record or "cancelled" in record:
            return False
        await self._records.update_study(study_id, status="running", done=done)
        return True

    async def _study(self, study_id: str, request: StudyRequest) -> None:
        records = self._records
        plan = await asyncio.to_thread(self._offers.plan, request)
        planned = {model.name: model.sha256 for model in plan.models}
        answers: list[bytes] = []
        done = 0

        async def publish(answers: list[bytes]) -> None:
            await records.study_results.put(study_id, await asyncio.to_thread(plan.result, answers))

        for step in plan.steps:
            work = Work.of("step", step.request, step)
            units: int | None = 0
            while units is not None:
                if not await self._goes_on(study_id, done + units):
                    return
                key, content, units = await self._result(self._long_child, work)
                if key != work.key([planned[work.model], *self._offers.hashes(work)[1:]]):
                    raise Failure(
                        409, f"model {work.model} changed during the study; start it again"
                    )
                if units is not None and content and not answers:
                    await publish([content])
            answers.append(content)
            done += step.units
            if step.settings and len(answers) < len(plan.steps):
                await publish(answers)
        await publish(answers)
        await records.update_study(study_id, status="done", done=done)

    async def _result(
        self, child: Child, work: Work, kind: str = ""
    ) -> tuple[str, bytes, int | None]:
        """The cache key, the content, and how far a study's step is if it is unfinished.

        The content is filed under the weights that really made it.
        """
        key = work.key(self._offers.hashes(work))
        if (content := await self._records.cache.get(key)) is not None:
            return key, content, None
        if self._script and work.model == SCRIPT:
            header, content = await self._script.answer(work)
            return await self._filed(key, content, header)
        if child is self._long_child:
            await child.start()
            # A factory may give other weights each time, and the announced ones must answer.
            if Offers([Presence(**child.greeting)]).hashes(work) != self._offers.hashes(work):
                child = self._child
        cores = {"shared": child is self._long_child or self._long_child.is_working}
        body, seconds = work.model_dump_json().encode(), self._settings.job_seconds
        try:
            header, content = await child.call(cores, body, seconds=seconds)
        except ChildDied:  # once may have been someone else's doing
            header, content = await child.call(cores, body, seconds=seconds)
        key = work.key(header["hashes"])
        if kind and ((slow := header["seconds"] > SLOW_SECONDS) or child is self._long_child):
            await self._records.note_pace(kind, slow=slow)
        return await self._filed(key, content, header)

    async def _filed(self, key: str, content: bytes, header: Any) -> tuple[str, bytes, int | None]:
        if "units" not in header:
            await self._records.cache.put(key, content)
            await self._records.count_computed(1)
        return key, content, header.get("units")

    @property
    def _offers(self) -> Offers:
        return Offers([self.presence])

    @asynccontextmanager
    async def _holding(self, job: str) -> AsyncIterator[None]:
        try:
            if await self._records.take(job, self._name) >= _MAX_VICTIMS:
                raise Failure(500, "two workers died while running this job; it is not tried again")
            yield
        finally:
            await self._records.let_go(job)

    async def _unless_leaving(self, work: Coroutine[Any, Any, Any], wanted: str = "") -> Any:
        """`wanted` is the key of a job that is dropped once nobody waits for it."""
        task, leave = asyncio.create_task(work), asyncio.create_task(self._leave.wait())
        try:
            while True:
                await asyncio.wait(
                    [task, leave], timeout=_ABANDONED_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if task.done():
                    return task.result()
                if leave.done() or (wanted and not await self._records.is_wanted(wanted)):
                    raise _Leaving
        finally:
            leave.cancel()
            if task.cancel():
                await asyncio.wait([task])
