"""The child process that reads uploads, so that a broken file cannot take the API down."""

import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import CheckpointError
from ..formats import store
from ..formats.formula import evaluate_formula
from ..formats.reader import read_state, read_states
from ..storage import home, writing
from .child import Answer, Message, answer_calls, limit_memory
from .failures import Failure
from .previews import preview

# After its length, a safetensors file begins with JSON. Flax writes a map whose keys are text.
_SAFETENSORS = re.compile(rb'.{8}\{"', re.DOTALL)
_FLAX = re.compile(rb"([\x81-\x8f]|\xde..)[\xa1-\xbf\xd9]", re.DOTALL)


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
    suffix = given.suffix.lower()
    if _SAFETENSORS.match(content):
        suffix = catalog.SUFFIX
    elif _FLAX.match(content):
        suffix = ".msgpack"
    elif suffix not in (catalog.SUFFIX, ".msgpack", *FOREIGN):
        raise CheckpointError(
            f"{given.name[:80]!r} is neither a safetensors checkpoint of tangentscope nor one of "
            "the paper's Flax checkpoints"
        )
    with ExitStack() as cleanup:
        with writing(home() / "upload"):
            folder = cleanup.enter_context(TemporaryDirectory(prefix=".upload", dir=home()))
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
