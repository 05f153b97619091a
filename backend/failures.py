"""Errors as HTTP statuses, in a form that crosses processes as JSON."""

from typing import Any

from ..core.memory import is_out_of_memory
from ..errors import (
    AmbiguousStateError,
    NotFoundError,
    StateTooLargeError,
    StorageError,
    TangentscopeError,
)


class Failure(TangentscopeError):
    """An error with its HTTP status. `extra` joins `detail` in the reply."""

    def __init__(self, status: int, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.status, self.detail, self.extra = status, detail, extra

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, "detail": self.detail, **self.extra}

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, Failure):
            return error
        if isinstance(error, AmbiguousStateError):
            return cls(422, str(error), option=error.option, choices=error.choices)
        if isinstance(error, StorageError):
            return cls(507, f"the server cannot write to its TANGENTSCOPE_HOME: {error.reason}")
        if isinstance(error, NotFoundError):
            return cls(404, str(error))
        if isinstance(error, TangentscopeError):
            return cls(413 if isinstance(error, StateTooLargeError) else 422, str(error))
        text = (str(error).splitlines() or [""])[0][:300]
        if isinstance(error, OSError) and error.filename:  # a server's paths are not for clients
            text = str(error.strerror)
        if is_out_of_memory(error):
            return cls(500, f"the job ran out of memory: {text}".rstrip(": "))
        return cls(500, f"the job raised {type(error).__name__}: {text}")


class RedisDown(Failure):
    def __init__(self) -> None:
        super().__init__(503, "Redis is not answering; the service recovers when it is back")


class RedisFull(Failure):
    def __init__(self) -> None:
        super().__init__(503, "Redis is full; raise its maxmemory or lower TANGENTSCOPE_CACHE_MIB")


class RedisTooOld(Failure):
    def __init__(self, version: str, oldest: str) -> None:
        super().__init__(503, f"Redis is at version {version}; the queue needs {oldest} or later")
