"""The child process that reads uploads, so that a broken file cannot take the API down."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..core.grid import Grid
from ..errors import CheckpointError, StateError, StateTooLargeError
from ..formats import store
from ..formats.domain import domain_of
from ..formats.formula import evaluate_formula
from ..formats.periodic import is_regular
from ..formats.reader import read_state, read_states
from ..formats.runs import read_runs
from ..formats.state import MAX_VALUES, BaseState
from ..problems.field_types import space_to_json
from ..rest.checks import DataOptions
from ..storage import scratch_folder, writing
from . import uploads
from .child import Answer, Message, answer_calls, limit_memory
from .failures import Failure
from .previews import check_grid, preview

# After its length, a safetensors file begins with JSON. Flax writes a map whose keys are text.
_SAFETENSORS = re.compile(rb'.{8}\{"', re.DOTALL)
_FLAX = re.compile(rb"([\x81-\x8f]|\xde..)[\xa1-\xbf\xd9]", re.DOTALL)


def _read(header: tuple[str, dict[str, Any]], content: bytes) -> Message:
    kind, fields = header
    readers = {"model": _model, "state": _state, "data": _data, "sample": _sample}
    return readers[kind](fields, content), b""


def _data(fields: dict[str, Any], _: bytes) -> dict[str, Any]:
    from .checks.data_sets import DataSet

    return DataSet.open(fields["id"], DataOptions(**fields["options"])).summary().to_dict()


def _sample(_fields: dict[str, Any], _: bytes) -> list[dict[str, Any]]:
    from .checks.sample import sample_files

    added = [uploads.add(name, content) for name, content in sample_files().items()]
    return [upload.model_dump(mode="json") for upload in added]


def _model(fields: dict[str, Any], content: bytes) -> str:
    from ..models import catalog
    from ..models.header import FOREIGN
    from ..models.loading import import_checkpoint

    given = Path(fields["file"])
    name = catalog.check_name(fields["name"] or name_for(given))
    if name in catalog.paths():
        raise Failure(409, f"a model called {name!r} exists; choose another name")
    suffix = given.suffix.lower()
    if suffix == ".onnx":
        fields |= {"equation": None, "bandwidth": None}
    elif _SAFETENSORS.match(content):
        suffix = catalog.SUFFIX
    elif _FLAX.match(content):
        suffix = ".msgpack"
    elif suffix not in (catalog.SUFFIX, ".msgpack", *FOREIGN):
        raise CheckpointError(
            f"{given.name[:80]!r} is neither a safetensors checkpoint of tangentscope nor one of "
            "the paper's Flax checkpoints"
        )
    with scratch_folder() as folder:
        with writing(path := folder / (name + suffix)):
            path.write_bytes(content)
        import_checkpoint(path, name, fields["equation"], fields["bandwidth"], force=False)
    return name


def name_for(file: Path) -> str:
    """A model's name from its file's, as `my-model-v2` from `my model (v2).safetensors`."""
    words = re.findall(r"[A-Za-z0-9_.-]+", file.stem)
    return "-".join(words).lstrip("_.-")[:64] or "model"


def _state(fields: dict[str, Any], content: bytes) -> dict[str, Any]:
    name, formula, grid = fields.pop("name"), fields.pop("formula"), fields.pop("grid")
    step = fields.pop("step")
    stack, runs, keep = fields.pop("stack"), fields.pop("runs"), fields.pop("store")
    details: dict[str, Any] = {}
    if formula is not None:
        state = evaluate_formula(formula, fields["dimensions"] or 1)
    elif runs:
        state, details = _runs(content, fields, step)
    else:
        state = (read_states if stack else read_state)(content, **fields)
    details |= _grid_details(state)
    if state.space:
        details["space"] = space_to_json(state.space, whole=True)
    check_grid(grid)
    stored = (store.save if keep else store.record)(
        state, name, stack=bool(stack or runs), **details
    )
    return preview(stored, state.values, details, state, grid).model_dump(mode="json")


def _grid_details(state: BaseState) -> dict[str, Any]:
    """What an audit needs to know of the grid besides the values."""
    details: dict[str, Any] = {"has_walls": True} if state.has_walls else {}
    if not all(map(is_regular, state.positions)):
        details["positions"] = [x if x is None else x.tolist() for x in state.positions]
    is_line = state.values.ndim == len(state.positions) == 1
    if is_line and domain_of(state.values, state.positions[0], state.endpoint).repeats_first_point:
        details["endpoint"] = True
    return details


def _runs(
    content: bytes, fields: dict[str, Any], step: float | None
) -> tuple[BaseState, dict[str, Any]]:
    options = ("variable", "layout", "dimensions", "channels", "endpoint")
    runs = read_runs(content, **{name: fields[name] for name in options}).for_a_step_of(step)
    if (size := math.prod(runs.shape)) > MAX_VALUES:
        raise StateTooLargeError(f"the runs hold {size:,} values; the limit is {MAX_VALUES:,}")
    if runs.dtype.kind == "c":
        raise StateError("the runs are complex, and an upload must be real; read them in Python")
    details = {
        "time_step": runs.time_step,
        "channels": runs.channels,
        "channel_names": runs.channel_names,
        "parameters": {k: v.tolist() for k, v in runs.parameters.items() if np.isfinite(v).all()},
    }
    is_plain = isinstance(runs.space, Grid) and runs.mask is None
    space = None if is_plain else runs.space
    return BaseState(runs[:], runs.notes, runs.length, (), space, has_walls=runs.has_walls), details


def _set_up(gibibytes: float) -> tuple[None, Answer]:
    limit_memory(gibibytes)
    return None, _read


if __name__ == "__main__":
    answer_calls(_set_up)
