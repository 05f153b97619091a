"""The fields of a request that its data's file settles, whether that is open or stored."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...core.grid import Grid
from ...errors import RequestError
from ...formats import store
from ...formats.runs import Runs
from ...formats.state import BaseState
from ...models.card import ModelCard


def with_file_fields(
    fields: Mapping[str, Any], card_of_model: Callable[[], ModelCard | None]
) -> dict[str, Any]:
    """The user's own fields win."""
    known: dict[str, Any] = {}
    for name in ("base", "states", "data"):
        source = fields.get(name)
        if isinstance(source, BaseState):
            known["space"] = source.space
        elif isinstance(source, Runs):
            known |= _of_open_runs(source, card_of_model())
        elif isinstance(source, str) and store.is_id(source):
            stored, details = store.describe(source), store.details_of(source)
            if stored.runs and name != "data":
                raise RequestError(f"{source} holds whole runs; give it as `data`")
            known["space"] = details.get("space")
            if stored.runs:
                known |= _of_runs({**details, "length": stored.length}, card_of_model())
    return {**fields} | {k: v for k, v in known.items() if v is not None and fields.get(k) is None}


def _of_open_runs(runs: Runs, card: ModelCard | None) -> dict[str, Any]:
    facts = {name: getattr(runs, name) for name in ("channels", "time_step", "parameters")}
    space = runs.space
    if not isinstance(space, Grid) or space.mask is not None:
        facts["space"] = space
    elif runs.length or np.any(np.array(space.length) != 1):  # else 1 is a guess, and is noted
        facts["length"] = space.length
    notes = [note for note in runs.notes if "give length=" not in note]  # it is given here
    return _of_runs(facts, card) | {"notes": notes, "space": facts.get("space")}


def _of_runs(facts: Mapping[str, Any], card: ModelCard | None) -> dict[str, Any]:
    known, step = {"channels": facts["channels"]}, facts["time_step"]
    if "space" not in facts and not (card and card.length):
        known["length"] = facts.get("length")
    if not (card and card.horizon):
        known["horizon"] = step
    elif step and not math.isclose(step, card.horizon, rel_tol=1e-3):
        raise RequestError(
            f"a step of this model is {card.horizon:g} long, and the frames of the data are "
            f"{step:g} apart; give the frames that match, as in `runs[:, ::2]`"
        )
    parameters = facts["parameters"]
    asked = [name for name in (card.arguments[1:] if card else ()) if name in parameters]
    return known | {"inputs": {name: np.array(parameters[name], float) for name in asked} or None}
