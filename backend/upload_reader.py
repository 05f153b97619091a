"""The child process that reads uploads, so that a broken file cannot take the API down."""

from typing import Any

from ..formats import store
from ..formats.formula import evaluate_formula
from ..formats.reader import read_state, read_states
from .child import Message, answer_calls


def _read(fields: dict[str, Any], content: bytes) -> Message:
    name, formula, stack = (fields.pop(key) for key in ("name", "formula", "stack"))
    if formula is None:
        state = (read_states if stack else read_state)(content, **fields)
    else:
        state = evaluate_formula(formula, fields["dimensions"])
    return store.save(state, name, stack=bool(stack)).id, b""


if __name__ == "__main__":
    answer_calls(lambda _: (None, _read))
