"""The arguments that the file of the states or the data settles, whether it is open or stored."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.grid import Grid
from ..errors import RequestError
from ..formats import store
from ..formats.periodic import is_regular, on_periodic_grid
from ..formats.runs import Runs, stride_for
from ..formats.state import BaseState
from ..models.metadata import ModelMetadata
from .axes import ArrangedRuns

_BARE = re.compile(r"(array|arr_\d+)_\d+")


def with_file_fields(
    fields: Mapping[str, Any], metadata_of_model: Callable[[], ModelMetadata | None]
) -> dict[str, Any]:
    """The user's fields, and the file's for those that the user left out."""
    fields = dict(fields)
    known: dict[str, Any] = {}
    has_walls = False
    is_periodic = fields.get("equation") is not None and fields.get("truth") is None
    for name in ("base", "states", "data"):
        source = fields.get(name)
        if isinstance(source, ArrangedRuns) and source.file:
            known |= _of_one_field(source.file, metadata_of_model())
            has_walls = source.file.has_walls
        if isinstance(source, BaseState):
            if is_periodic and not source.space:
                fields[name] = source = _for_our_solver(source, name, fields.get("endpoint"))
                if source.endpoint is not None:
                    fields["endpoint"] = source.endpoint
            known["space"], has_walls = source.space, source.has_walls
        elif isinstance(source, Runs):
            known |= _of_open_runs(source, metadata_of_model())
            has_walls = source.has_walls
        elif isinstance(source, str) and store.is_id(source):
            stored, details = store.describe(source), store.details_of(source)
            if stored.runs and name != "data":
                raise RequestError(f"{source} holds whole runs; give it as `data`")
            known["space"], has_walls = details.get("space"), details.get("has_walls", False)
            if stored.runs:
                known |= _of_runs({**details, "length": stored.length}, metadata_of_model())
    # A mask, a sphere and a model that declares its space have a basis of their own.
    if has_walls and not (known.get("space") or fields.get("space")):
        model = metadata_of_model()
        known["basis"] = None if model and (model.bases or model.equation) else "cosine"
    return fields | {k: v for k, v in known.items() if v is not None and fields.get(k) is None}


def _for_our_solver(state: BaseState, name: str, endpoint: bool | None) -> BaseState:
    """The state on a periodic grid. A regular test set keeps its size, which is the model's."""
    if state.endpoint is None:
        state = replace(state, endpoint=endpoint)
    is_line = name == "base" and state.values.ndim == 1
    return (
        on_periodic_grid(state) if is_line or not all(map(is_regular, state.positions)) else state
    )


def _of_open_runs(runs: Runs, model: ModelMetadata | None) -> dict[str, Any]:
    facts = {
        name: getattr(runs, name)
        for name in ("channels", "channel_names", "time_step", "parameters")
    }
    space = runs.space
    if not isinstance(space, Grid) or space.mask is not None:
        facts["space"] = space
    elif runs.length or np.any(np.array(space.length) != 1):  # else 1 is a guess, and is noted
        facts["length"] = space.length
    return _of_runs(facts, model) | {"notes": runs.notes, "space": facts.get("space")}


def _of_one_field(runs: Runs, model: ModelMetadata | None) -> dict[str, Any]:
    """What the file of one field says about all the fields of a dict."""
    known = _of_open_runs(runs, model) | {"channels": None, "channel_names": None}
    return known | {"space": known["space"] and known["space"].with_channels(None)}


def _of_runs(facts: Mapping[str, Any], model: ModelMetadata | None) -> dict[str, Any]:
    known, step = {"channels": facts["channels"]}, facts["time_step"]
    names = list(facts.get("channel_names") or ())
    # The channels of a bare array have only its name and their numbers.
    if facts["channels"] and len(set(names)) == len(names) > 0 and not _BARE.fullmatch(names[0]):
        known["channel_names"] = tuple(name[:200] or "?" for name in names)
    if "space" not in facts and not (model and model.length):
        known["length"] = facts.get("length")
    if not (model and model.horizon):
        known["horizon"] = step
    elif step and not math.isclose(step, model.horizon, rel_tol=1e-3):
        stride = stride_for(model.horizon, step)
        remedy = f"keep one frame in {stride}: `read_runs(file).every({stride})`"
        raise RequestError(
            f"a step of this model is {model.horizon:g} long, and the frames of the data are "
            f"{step:g} apart; {remedy if stride else 'give the frames that match'}"
        )
    parameters = facts["parameters"]
    asked = [name for name in (model.arguments[1:] if model else ()) if name in parameters]
    return known | {"inputs": {name: np.array(parameters[name], float) for name in asked} or None}
