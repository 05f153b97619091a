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

from .failures import RedisDown, RedisFull, RedisTooOld
from .settings import Settings

Lane: TypeAlias = Literal["audits", "long", "studies"]
Handler: TypeAlias = Callable[[str], Awaitable[None]]

LANES: tuple[Lane, ...] = ("audits", "long", "studies")
_ENDED = (ExecutionState.COMPLETED, ExecutionState.FAILED, ExecutionState.CANCELLED)
# A Redis that is frozen, or cut off without a reset, would otherwise hold requests for ever.
_PATIENCE = 5.0
# Well under the 100 connections at which redis-py's pool refuses. Further calls wait their turn.
_CONNECTIONS = 32
# What pydocket needs. On an older Redis it takes jobs in, and never delivers them.
OLDEST_REDIS = "6.2"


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
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._open = AsyncExitStack()
        self._handlers: dict[Lane, Handler] = {}
        self._version_is_checked = False
        for lane in LANES:
            self._register(lane)

    async def __aenter__(self) -> Self:
        """A Redis that is too old is refused. One that is not there yet is waited for."""
        async with AsyncExitStack() as opening:
            for docket in self._dockets.values():
                await opening.enter_async_context(docket)
            with suppress(RedisDown, RedisFull):
                async with self.redis():
                    pass
            self._open = opening.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.aclose()

    @asynccontextmanager
    async def redis(self) -> AsyncIterator[Any]:
        """A client. Whatever goes wrong with Redis inside this block is a 503."""
        try:
            async with (
                self._turns,
                asyncio.timeout(_PATIENCE),
                self._dockets["audits"].redis() as client,
            ):
                if self._settings.redis_url and not self._version_is_checked:
                    await _check_version(client)
                    self._version_is_checked = True
                yield client
        except OutOfMemoryError as error:
            raise RedisFull from error
        except (RedisError, OSError) as error:
            self._version_is_checked = False  # another Redis may come back in its place
            # Inside a script or a transaction, the refusal has no class of its own.
            raise (RedisFull if "maxmemory" in str(error) else RedisDown) from error

    async def submit(self, lane: Lane, key: str, job: str) -> Execution:
        """Queue a job, unless one with this key is queued or running."""
        async with self.redis():
            return await self._dockets[lane].add("job", key=key)(job)

    async def has_ended(self, execution: Execution) -> bool:
        """Whether a job has ended. One that Redis has forgotten has."""
        async with self.redis() as redis:
            state = await redis.hget(execution.docket.runs_key(execution.key), "state")
        return state is None or ExecutionState(state.decode()) in _ENDED

    async def tell_ended(self, key: str) -> None:
        async with self.redis() as redis:
            await redis.publish(redis_key("ended"), key)

    async def listen(self, on_ended: Callable[[str], None]) -> None:
        """Pass on the key of each job that ends, by one subscription for the whole process."""
        while True:
            with suppress(RedisError, OSError):
                async with (
                    self._dockets["audits"].redis() as redis,
                    aclosing(redis.pubsub()) as news,
                ):
                    await news.subscribe(redis_key("ended"))
                    while True:
                        message = await news.get_message(ignore_subscribe_messages=True, timeout=1)
                        if message:
                            on_ended(message["data"].decode())
            await asyncio.sleep(0.5)

    async def cancel(self, lane: Lane, key: str) -> None:
        async with self.redis():
            await self._dockets[lane].cancel(key)

    async def depth(self, lane: Lane) -> int:
        """Jobs that are queued or running."""
        async with self.redis() as redis:
            return int(await redis.xlen(self._dockets[lane].stream_key))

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
        """Name the lane's task, which a process that only submits jobs must know too."""

        async def job(payload: str) -> None:
            await self._handlers[lane](payload)

        self._dockets[lane].register(job)


async def _check_version(client: Any) -> None:
    with suppress(ResponseError, KeyError):  # a hosted Redis may keep its version to itself
        version = str((await client.info("server"))["redis_version"])
        found, oldest = ([*map(int, text.split(".")[:2])] for text in (version, OLDEST_REDIS))
        if found < oldest:
            raise RedisTooOld(version, OLDEST_REDIS)
