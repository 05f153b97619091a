"""What a request gives of its test set, as far as that is known without reading it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from ...core.operator import STATE
from ...errors import RequestError
from ...formats import store
from .user_arrays import UserArray, UserRuns

Fields: TypeAlias = Mapping[str, Any]

# How many frames of a data set an audit looks at, unless `states` says otherwise.
AUDITED_FRAMES = 16


class Source(NamedTuple):
    """A stack of values. The shape of each is None if they are still to be made."""

    count: int  # type: ignore[assignment]
    shape: tuple[int, ...] | None
    is_complex: bool = False
    is_discrete: bool = False

    @classmethod
    def of(cls, value: Any, field: str, *, is_stack: bool = True) -> "Source":
        if isinstance(value, str) and value.startswith("sha256:"):
            raise RequestError("a report holds only the hash of so large an array; give the array")
        if isinstance(value, str) and store.is_id(value):
            stored = store.describe(value)
            if stored.count and not is_stack:
                raise RequestError(
                    f"{value} is a stack of {stored.count} states; give it as `states`"
                )
            return cls(stored.count or 1, tuple(stored.shape))
        if is_stack and isinstance(value, str):
            or_count = "a count, " * (field == "states")
            reader = "read_runs" if field == "data" else "read_states"
            raise RequestError(
                f"{field} is {or_count}an array or a stored stack's id, got {value[:80]!r}; in "
                f"Python, read a file with {reader}"
            )
        if isinstance(value, tuple):
            return cls(1, (len(value),))
        if isinstance(value, UserArray):
            shape, is_runs = tuple(value.values.shape), isinstance(value, UserRuns)
            count, each = (shape[0], shape[1:]) if is_stack and shape else (1, shape)
            return cls(count, each, value.is_complex, not is_runs and value.is_discrete)
        return cls(value if isinstance(value, int) else 1, None)


def named_inputs(fields: Fields) -> dict[str, Any]:
    return inputs if isinstance(inputs := fields.get("inputs"), dict) else {}


def has_state(fields: Fields) -> bool:
    """Only a map of named inputs has no argument that goes by position."""
    given = any(fields.get(name) is not None for name in ("base", "states", "data"))
    return given or not named_inputs(fields)


def differentiated_inputs(fields: Fields) -> list[str]:
    """Integers and booleans are held fixed, unless there is nothing else to vary."""
    inputs = named_inputs(fields)
    if len(inputs) == 1 and not has_state(fields):
        return [*inputs]
    return [name for name, value in inputs.items() if not Source.of(value, name).is_discrete]


def main_argument(fields: Fields) -> str:
    """The one that `n`, `channels` and `modes` describe: the state, or else the first field."""
    if has_state(fields):
        return STATE
    if not (names := differentiated_inputs(fields)):
        raise RequestError(
            "every input holds integers or booleans, which are held fixed; give one as floats"
        )
    inputs = named_inputs(fields)
    return next((name for name in names if Source.of(inputs[name], name).shape), names[0])


def runs_and_frames(fields: Fields) -> tuple[int, int]:
    runs = Source.of(fields["data"], "data")
    assert runs.shape
    return runs.count, runs.shape[0]


def main_source(fields: Fields) -> Source:
    if fields.get("data") is not None:
        runs = Source.of(fields["data"], "data")
        if not runs.shape or len(runs.shape) < 2:
            raise RequestError("data must be runs, of shape (runs, frames, …); these are states")
        count = fields.get("states") or min(AUDITED_FRAMES, runs.count * (runs.shape[0] - 1))
        return runs._replace(count=count, shape=runs.shape[1:])
    if (name := main_argument(fields)) != STATE:
        inputs = {key: Source.of(value, key) for key, value in named_inputs(fields).items()}
        return inputs[name]._replace(count=max(each.count for each in inputs.values()))
    if fields.get("states") is not None:
        return Source.of(fields["states"], "states")
    return Source.of(fields.get("base"), "base", is_stack=False)
