"""What the API and the workers tell each other through Redis, all of it as JSON or bytes."""

import hashlib
import inspect
import json
import socket
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field

from .. import __version__
from ..diagnostics.record import Record
from ..errors import NotFoundError, RequestError
from ..models import catalog
from ..models.metadata import ModelMetadata
from ..problems.predictions import SAVED
from ..rest.checks import SCRIPT, CheckTask
from ..rest.jobs import JobPlan
from ..rest.requests import StudyRequest, whole_json
from ..solvers.equation import NUMERICS_VERSION
from ..solvers.registry import get_equation
from .broker import Broker, redis_key
from .cache import Cache
from .settings import Settings

T = TypeVar("T")

PRESENCE_SECONDS = 4
_OUTCOME_SECONDS = 30
_WANTED_SECONDS = 10
_SLOW_SECONDS = 3600
_STUDY_SECONDS = 7 * 24 * 3600


class Work(BaseModel):
    """One call of the computing process. `payload` is a record, a step or a check's task."""

    kind: Literal["audit", "jacobians", "jvp", "step", "check"]
    equation: str | None
    model: str
    payload: str
    truth: str | None = None
    direction: Any = None

    @classmethod
    def of(cls, kind: Any, request: Record, payload: BaseModel, direction: Any = None) -> Self:
        names = request.model_dump(include={"equation", "model", "truth"})
        return cls(kind=kind, payload=whole_json(payload), direction=direction, **names)

    @classmethod
    def of_check(cls, task: CheckTask) -> Self:
        """Its `model` is empty if the model is an uploaded file, whose id is in the payload."""
        model = task.request.model or ""
        return cls(kind="check", equation=None, model=model, payload=task.model_dump_json())

    def key(self, hashes: Sequence[str]) -> str:
        """A hash of all that the result depends on. `hashes` come from `Offers.hashes`."""
        kind: type = type(self.equation and get_equation(self.equation))
        code = self.equation and _source_digest(kind)
        parts = [
            self.kind,
            self.payload,
            self.direction,
            hashes,
            code,
            NUMERICS_VERSION,
            __version__,
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@cache
def _source_digest(equation: type) -> str:
    """An equation's file can be edited with no change of our version."""
    try:
        source = inspect.getsource(inspect.getmodule(equation) or equation)
    except (OSError, TypeError):
        source = equation.__qualname__
    return hashlib.sha256(source.encode()).hexdigest()


def find_truth(name: str | None, offered: Mapping[str, T]) -> T | None:
    if name is not None and name not in offered:
        raise NotFoundError(
            f"unknown truth {name[:80]!r}; code never arrives over HTTP, so offer it with `serve "
            f"--truth name=module:function` (on offer: {', '.join(offered) or 'none'})"
        )
    return None if name is None else offered[name]


class Presence(BaseModel):
    device: str
    host: str = Field(default_factory=socket.gethostname)
    models: list[ModelMetadata]
    truths: list[ModelMetadata] = []
    # For each equation of a plugin, the hash of the user's source files.
    equations: dict[str, str] = {}


class Offers:
    """The models and the solvers that some workers hold as code."""

    def __init__(self, workers: Sequence[Presence]) -> None:
        self.models = {each.name: each for worker in workers for each in worker.models}
        self.truths = {each.name: each for worker in workers for each in worker.truths}
        self._equations = {k: v for worker in workers for k, v in worker.equations.items()}

    def metadata(self, equation: str | None, name: str | None) -> ModelMetadata:
        """A model's metadata. Only names are looked up, never paths."""
        default = equation and get_equation(equation).name
        if name == SAVED.name:
            return SAVED
        if name == "":
            raise RequestError("model is empty; leave it out, or give a name from /models")
        if not (name := name or default):
            raise RequestError(
                "give `model`, a name from /models: there is no equation to choose it"
            )
        return self.models.get(name) or catalog.metadata_of_file(catalog.find(name, self.models))

    def truth(self, name: str | None) -> ModelMetadata | None:
        return find_truth(name, self.truths)

    def hashes(self, work: Work) -> list[str]:
        if work.kind == "check" and work.model in ("", SCRIPT):
            return self.hashes_of([], None)
        models = self.metadata(work.equation, work.model), self.truth(work.truth)
        return self.hashes_of([each for each in models if each], work.equation)

    def hashes_of(self, models: Sequence[ModelMetadata], equation: str | None) -> list[str]:
        """The hashes of these functions and of a plugin's equation, the model's first."""
        return [*(each.sha256 for each in models), self._equations.get(equation or "", "")]

    def plan(self, request: StudyRequest) -> JobPlan:
        return JobPlan(request, partial(self.metadata, request.equation), self.truth)


class Records:
    def __init__(self, broker: Broker, settings: Settings) -> None:
        self.broker = broker
        self.cache = Cache(broker, "cache", settings.cache_mib)
        # Apart from the cache, so that a busy slider cannot push out a finished study.
        self.study_results = Cache(broker, "study-results", settings.cache_mib / 4)

    async def announce(self, worker: str, presence: Presence | None) -> None:
        """Mark a worker as alive for a few seconds, or with None withdraw it."""
        key = redis_key("worker", worker)
        async with self.broker.redis() as redis:
            if presence:
                await redis.expire(key, PRESENCE_SECONDS)  # which even a full Redis does
                await redis.set(key, presence.model_dump_json(), ex=PRESENCE_SECONDS)
                await redis.sadd(redis_key("workers"), key)
            else:
                await redis.delete(key)

    async def workers(self) -> list[Presence]:
        async with self.broker.redis() as redis:
            keys = sorted(await redis.smembers(redis_key("workers")))
            found = await redis.mget(*keys) if keys else []
            if gone := [key for key, text in zip(keys, found, strict=True) if not text]:
                await redis.srem(redis_key("workers"), *gone)
        return [Presence.model_validate_json(text) for text in found if text]

    async def check_writable(self) -> None:
        async with self.broker.redis() as redis:
            await redis.set(redis_key("probe"), "1", ex=1)

    async def offers(self) -> Offers:
        return Offers(await self.workers())

    async def set_outcome(self, key: str, outcome: dict[str, Any] | None) -> None:
        async with self.broker.redis() as redis:
            await redis.set(redis_key("outcome", key), json.dumps(outcome), ex=_OUTCOME_SECONDS)

    async def outcome(self, key: str) -> Any:
        async with self.broker.redis() as redis:
            return json.loads(await redis.get(redis_key("outcome", key)) or "null")

    async def want(self, key: str, waiter: str, *, still: bool = True) -> None:
        """Mark a job as awaited. The mark lapses, in case the waiting process dies."""
        async with self.broker.redis() as redis:
            await (redis.sadd if still else redis.srem)(redis_key("wanted", key), waiter)
            await redis.expire(redis_key("wanted", key), _WANTED_SECONDS)

    async def is_wanted(self, key: str) -> bool:
        async with self.broker.redis() as redis:
            return bool(await redis.smembers(redis_key("wanted", key)))

    async def note_pace(self, kind: str, *, slow: bool) -> None:
        async with self.broker.redis() as redis:
            key = redis_key("slow", kind)
            await (redis.set(key, "1", ex=_SLOW_SECONDS) if slow else redis.delete(key))

    async def is_slow(self, kind: str) -> bool:
        async with self.broker.redis() as redis:
            return bool(await redis.exists(redis_key("slow", kind)))

    async def take(self, job: str, worker: str) -> int:
        """Note who holds a job. Returns how many other workers took it and never let go."""
        key = redis_key("holders", job)
        async with self.broker.redis() as redis:
            await redis.sadd(key, worker)
            await redis.expire(key, 24 * 3600)
            return len(await redis.smembers(key)) - 1

    async def let_go(self, job: str) -> None:
        async with self.broker.redis() as redis:
            await redis.delete(redis_key("holders", job))

    async def update_study(self, study_id: str, **fields: str | int) -> None:
        key = redis_key("study", study_id)
        async with self.broker.redis() as redis:
            await redis.hset(key, mapping={name: str(value) for name, value in fields.items()})
            await redis.expire(key, _STUDY_SECONDS)

    async def study(self, study_id: str) -> dict[str, str]:
        async with self.broker.redis() as redis:
            found = await redis.hgetall(redis_key("study", study_id))
        return {name.decode(): value.decode() for name, value in found.items()}

    async def count_computed(self, increase: int = 0) -> int:
        async with self.broker.redis() as redis:
            return int(await redis.hincrby(redis_key("counts"), "computed", increase))
