"""The exceptions that tangentscope raises on purpose."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class TangentscopeError(Exception):
    """Base of every error whose message is written for the user."""


class RequestError(TangentscopeError, ValueError):
    """A field or argument is not allowed."""

    @classmethod
    def of(cls, error: "ValidationError", fields: Iterable[str] = ()) -> "RequestError":
        """pydantic's complaints in one line; `fields` are the names that would be known."""
        problems: dict[str, str] = {}
        for problem in error.errors():
            field = str(problem["loc"][0])[:80] if problem["loc"] else ""
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                text = f"unknown field {field!r}"
            elif problem["type"] == "missing":
                text = f"{field} is missing"
            else:
                text = f"{field}: {cause}, got {problem['input']!r:.60}" if field else cause
            problems.setdefault(field, text)
        message = "; ".join(list(problems.values())[:5])
        if any(text.startswith("unknown field") for text in problems.values()):
            message += f"; the fields are {', '.join(fields)}"
        return cls(message)


class NotFoundError(RequestError):
    """No equation, model, state or job has that name."""


class NotHeldError(RequestError):
    """A reference does not hold the answer that is asked of it."""


class SavedFileError(TangentscopeError, ValueError):
    """A saved result or reference is cut, foreign, too large or of a newer format."""


class CheckpointError(TangentscopeError, ValueError):
    """A checkpoint is cut, foreign or of a newer format."""


class ModelError(TangentscopeError):
    """A model or a user's solver cannot be called, differentiated or trained as it is."""


class NotFiniteError(ModelError):
    """An output holds NaN or infinity. A run of many steps reports that as its result."""


class SolverError(TangentscopeError):
    """The reference solver found no finite solution."""


class StateError(TangentscopeError, ValueError):
    """A file or formula does not hold one real periodic function."""


class StateTooLargeError(StateError):
    """A file, or what it declares or unpacks to, is over a limit."""


class AmbiguousStateError(StateError):
    """A file can be read in several ways; `option` set to one of `choices` settles it."""

    def __init__(self, message: str, option: str, choices: list[str]) -> None:
        super().__init__(message)
        self.option = option
        self.choices = choices


class StorageError(TangentscopeError, OSError):
    """A file cannot be written. `reason` says why without naming the place."""

    def __init__(self, place: object, reason: str) -> None:
        super().__init__(f"cannot write {place}: {reason}")
        self.place = place
        self.reason = reason
