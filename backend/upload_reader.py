"""The child process that reads uploads, so that a broken file cannot take the API down."""

from typing import Any

from ..formats import store
from ..formats.formula import evaluate_formula
from ..formats.reader import read_state, read_states
from .child import Answer, Message, answer_calls, limit_memory
from .previews import preview


def _read(fields: dict[str, Any], content: bytes) -> Message:
    name, formula, stack, keep = (fields.pop(key) for key in ("name", "formula", "stack", "store"))
    if formula is None:
        state = (read_states if stack else read_state)(content, **fields)
    else:
        state = evaluate_formula(formula, fields["dimensions"] or 1)
    stored = (store.save if keep else store.record)(state, name, stack=bool(stack))
    return preview(stored, state.values, state.file_points).model_dump(mode="json"), b""


def _set_up(gibibytes: float) -> tuple[None, Answer]:
    limit_memory(gibibytes)
    return None, _read


if __name__ == "__main__":
    answer_calls(_set_up)
