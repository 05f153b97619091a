"""The size of a given stack of values, as far as that is known without reading it."""

from typing import Any, NamedTuple

from ..errors import RequestError
from ..formats import store
from .arrays import UserArray, UserRuns


class Source(NamedTuple):
    """A stack of values. The shape of each is None if they are still to be drawn."""

    count: int  # type: ignore[assignment]
    shape: tuple[int, ...] | None
    is_complex: bool = False
    is_discrete: bool = False

    @classmethod
    def of(cls, value: Any, field: str, *, is_stack: bool = True) -> "Source":
        """For an array, the id of a stored one, a count, or the name or values of one state."""
        if isinstance(value, str):
            return cls._of_text(value, field, is_stack)
        if isinstance(value, tuple):
            return cls(1, (len(value),))
        if not isinstance(value, UserArray):
            return cls(value if isinstance(value, int) else 1, None)
        shape = tuple(value.values.shape)
        is_discrete = not isinstance(value, UserRuns) and value.is_discrete
        if is_stack and shape:
            return cls(shape[0], shape[1:], value.is_complex, is_discrete)
        return cls(1, shape, value.is_complex, is_discrete)

    @classmethod
    def _of_text(cls, text: str, field: str, is_stack: bool) -> "Source":
        if text.startswith("sha256:"):
            raise RequestError("a report holds only the hash of so large an array; give the array")
        if store.is_id(text):
            stored = store.describe(text)
            if stored.count and not is_stack:
                raise RequestError(
                    f"{text} is a stack of {stored.count} states; give it as `states`"
                )
            return cls(stored.count or 1, tuple(stored.shape))
        if not is_stack:
            return cls(1, None)
        kinds = "a count, an array" if field == "states" else "an array"
        reader = "read_runs" if field == "data" else "read_states"
        raise RequestError(
            f"{field} is {kinds} or a stored stack's id, got {text[:80]!r}; in Python, read a file "
            f"with {reader}"
        )
