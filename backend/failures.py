"""Errors as HTTP statuses, in a form that crosses processes as JSON."""

from typing import Any

from ..errors import AmbiguousStateError, NotFoundError, StateTooLargeError, TangentscopeError


class Failure(TangentscopeError):
    """`extra` joins `detail` in the reply."""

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
        if isinstance(error, NotFoundError):
            return cls(404, str(error))
        if isinstance(error, TangentscopeError):
            return cls(413 if isinstance(error, StateTooLargeError) else 422, str(error))
        text = (str(error).splitlines() or [""])[0][:300]
        if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
            return cls(500, f"the job ran out of memory: {text}".rstrip(": "))
        return cls(500, f"the job raised {type(error).__name__}: {text}")


class RedisDown(Failure):
    def __init__(self) -> None:
        super().__init__(503, "Redis is not answering; the service recovers when it is back")
