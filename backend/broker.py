"""The job queue and its Redis, real or embedded. Only this module knows pydocket.

A job is a JSON string and returns nothing, so no result is ever pickled.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, Literal, Self, TypeAlias

from docket import Docket, Execution, ExecutionState, Worker
from redis.exceptions import OutOfMemoryError, RedisError, ResponseError

from .failures import Failure, RedisDown
from .settings import Settings

Lane: TypeAlias = Literal["audits", "studies"]
Handler: TypeAlias = Callable[[str], Awaitable[None]]

LANES: tuple[Lane, ...] = ("audits", "studies")
_ENDED = (ExecutionState.COMPLETED, ExecutionState.FAILED, ExecutionState.CANCELLED)
# A Redis that is frozen, or cut off without a reset, would otherwise hold requests for ever.
_PATIENCE = 5.0


def redis_key(*parts: str) -> str:
    return ":".join(("tangentscope", *parts))


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = settings.redis_url or f"memory://{uuid.uuid4().hex}"
        # A finished job's record is needed only until those who wait have seen it.
        kept = timedelta(seconds=10)
        self._dockets = {
            lane: Docket(f"tangentscope-{lane}", url, execution_ttl=kept) for lane in LANES
        }
        self._open = AsyncExitStack()
        self._handlers: dict[Lane, Handler] = {}
        for lane in LANES:
            self._register(lane)

    async def __aenter__(self) -> Self:
        for docket in self._dockets.values():
            await self._open.enter_async_context(docket)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.aclose()

    @asynccontextmanager
    async def redis(self, patience: float = _PATIENCE) -> AsyncIterator[Any]:
        """Whatever goes wrong with Redis inside this block is a 503."""
        try:
            async with asyncio.timeout(patience), self._dockets["audits"].redis() as client:
                yield client
        except OutOfMemoryError as error:
            raise Failure(503, "Redis is full; raise its maxmemory or lower the cache") from error
        except (RedisError, OSError) as error:
            raise RedisDown from error

    async def submit(self, lane: Lane, key: str, job: str) -> Execution:
        """A key that is queued or running is not queued again."""
        async with self.redis():
            return await self._dockets[lane].add("job", key=key)(job)

    async def ended(self, execution: Execution, seconds: float) -> bool:
        """Wait that long for a job to end. One that Redis has forgotten counts as ended."""
        async with self.redis(seconds + _PATIENCE) as redis:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), aclosing(execution.subscribe()) as events:
                    async for event in events:
                        if event["type"] == "state" and event["state"] in _ENDED:
                            return True
            return not await redis.exists(execution.docket.runs_key(execution.key))

    async def cancel(self, lane: Lane, key: str) -> None:
        async with self.redis():
            await self._dockets[lane].cancel(key)

    async def depth(self, lane: Lane) -> int:
        """Jobs that are queued or running."""
        async with self.redis() as redis:
            return int(await redis.xlen(self._dockets[lane].stream_key))

    async def unclaimed(self, lane: Lane) -> int:
        """Jobs that no worker has taken yet."""
        docket = self._dockets[lane]
        if depth := await self.depth(lane):
            async with self.redis() as redis:
                with suppress(ResponseError):  # no worker has made the group yet
                    taken = await redis.xpending(docket.stream_key, docket.worker_group_name)
                    depth -= taken["pending"]
        return depth

    async def serve(self, lane: Lane, name: str, handler: Handler) -> None:
        """Take this lane's jobs one at a time. When cancelled, finish the one in hand."""
        self._handlers[lane] = handler
        worker = Worker(
            self._dockets[lane],
            name=name,
            concurrency=1,
            redelivery_timeout=timedelta(seconds=self._settings.lease_seconds),
            reconnection_delay=timedelta(seconds=1),
            scheduling_resolution=timedelta(seconds=2),
            schedule_automatic_tasks=False,
        )
        async with worker:
            await worker.run_forever()

    def _register(self, lane: Lane) -> None:
        """A process that only submits jobs must know the task too."""

        async def job(payload: str) -> None:
            await self._handlers[lane](payload)

        self._dockets[lane].register(job)
