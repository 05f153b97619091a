"""The child process that reads uploads, so that a broken file cannot take the API down."""

from typing import Any

from ..formats import store
from ..formats.formula import evaluate_formula
from ..formats.reader import read_state
from .child import Message, answer_calls


def _read(fields: dict[str, Any], content: bytes) -> Message:
    name, formula = fields.pop("name"), fields.pop("formula")
    state = read_state(content, **fields) if formula is None else evaluate_formula(formula)
    return store.save(state, name).id, b""


if __name__ == "__main__":
    answer_calls(lambda _: (None, _read))
