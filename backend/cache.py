"""A byte-bounded cache in Redis. It evicts only its own entries, so jobs are never at risk."""

import time
from contextlib import suppress

from .broker import Broker, redis_key
from .failures import RedisFull

# What Redis spends on an entry's keys and bookkeeping.
_OVERHEAD = 400

# One script, so that the byte count stays right when several workers write at once.
_PUT = """
local entries, sizes, ages = KEYS[1], KEYS[2], KEYS[3]
local key, size, limit = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local old = tonumber(redis.call('HGET', sizes, key) or '0')
local total = tonumber(redis.call('HINCRBY', sizes, 'total', size - old))
redis.call('ZREM', ages, key)
while total > limit do
    local oldest = redis.call('ZRANGEBYSCORE', ages, '-inf', '+inf', 'LIMIT', 0, 1)[1]
    if not oldest then break end
    local freed = tonumber(redis.call('HGET', sizes, oldest) or '0')
    total = tonumber(redis.call('HINCRBY', sizes, 'total', 0 - freed))
    redis.call('HDEL', entries, oldest)
    redis.call('HDEL', sizes, oldest)
    redis.call('ZREM', ages, oldest)
end
redis.call('HSET', entries, key, ARGV[5])
redis.call('HSET', sizes, key, size)
redis.call('ZADD', ages, ARGV[4], key)
"""


class Cache:
    """A cache from which the entry used longest ago goes first. The newest always stays."""

    def __init__(self, broker: Broker, name: str, mebibytes: float) -> None:
        self._broker, self._limit = broker, int(mebibytes * 2**20)
        self._keys = [redis_key(name, part) for part in ("entries", "sizes", "ages")]
        self._entries, self._sizes, self._ages = self._keys

    async def get(self, key: str) -> bytes | None:
        async with self._broker.redis() as redis:
            content: bytes | None = await redis.hget(self._entries, key)
        if content is not None:
            with suppress(RedisFull):  # a full Redis still serves what it has
                async with self._broker.redis() as redis:
                    await redis.zadd(self._ages, {key: time.time()}, xx=True)
        return content

    async def put(self, key: str, content: bytes) -> None:
        numbers = (len(content) + _OVERHEAD, self._limit, time.time())
        async with self._broker.redis() as redis:
            await redis.eval(_PUT, len(self._keys), *self._keys, key, *map(str, numbers), content)

    async def size(self) -> int:
        async with self._broker.redis() as redis:
            return int(await redis.hget(self._sizes, "total") or 0)
