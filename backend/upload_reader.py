"""The child process that reads uploads, so that a broken file cannot take the API down."""

import tempfile
from pathlib import Path
from typing import Any

from ..formats import store
from ..formats.formula import evaluate_formula
from ..formats.reader import read_state, read_states
from .child import Answer, Message, answer_calls, limit_memory
from .failures import Failure
from .previews import preview


def _read(header: tuple[str, dict[str, Any]], content: bytes) -> Message:
    kind, fields = header
    return (_model if kind == "model" else _state)(fields, content), b""


def _model(fields: dict[str, Any], content: bytes) -> str:
    from ..models import catalog
    from ..models.header import FOREIGN
    from ..models.loading import import_checkpoint

    given = Path(fields["file"])
    name = catalog.check_name(fields["name"] or given.stem)
    if name in catalog.paths():
        raise Failure(409, f"a model called {name!r} exists; choose another name")
    # After its length, a safetensors file begins with JSON.
    suffix = catalog.SUFFIX if content[8:10] == b'{"' else given.suffix
    if suffix not in (catalog.SUFFIX, *FOREIGN):
        suffix = ".msgpack"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name + suffix)).write_bytes(content)
        import_checkpoint(path, name, fields["equation"], fields["bandwidth"], force=False)
    return name


def _state(fields: dict[str, Any], content: bytes) -> dict[str, Any]:
    name, formula, stack, keep = (fields.pop(key) for key in ("name", "formula", "stack", "store"))
    if formula is None:
        state = (read_states if stack else read_state)(content, **fields)
    else:
        state = evaluate_formula(formula, fields["dimensions"] or 1)
    stored = (store.save if keep else store.record)(state, name, stack=bool(stack))
    return preview(stored, state.values, state.file_points).model_dump(mode="json")


def _set_up(gibibytes: float) -> tuple[None, Answer]:
    limit_memory(gibibytes)
    return None, _read


if __name__ == "__main__":
    answer_calls(_set_up)
