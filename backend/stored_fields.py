"""The fields of a request that its stored states or runs settle."""

import math
from collections.abc import Mapping
from typing import Any

from ..errors import RequestError
from ..formats import store
from ..models.card import ModelCard
from .records import Offers


def with_stored_fields(
    equation: str | None, fields: Mapping[str, Any], offers: Offers
) -> dict[str, Any]:
    """The user's own fields win."""
    known: dict[str, Any] = {}
    for name in ("base", "states", "data"):
        if not (isinstance(source := fields.get(name), str) and store.is_id(source)):
            continue
        stored, details = store.describe(source), store.details_of(source)
        if stored.runs and name != "data":
            raise RequestError(f"{source} holds whole runs; give it as `data`")
        known |= {"space": details.get("space")}
        if stored.runs:
            names = equation or fields.get("equation"), fields.get("model")
            card = offers.card(*(None if each is None else str(each) for each in names))
            known |= _of_runs(stored, details, card)
    return {**fields} | {k: v for k, v in known.items() if v is not None and fields.get(k) is None}


def _of_runs(stored: store.StoredState, details: dict[str, Any], card: ModelCard) -> dict[str, Any]:
    known, step = {"channels": details["channels"]}, details["time_step"]
    if "space" not in details and not card.length:
        known["length"] = stored.length
    if not card.horizon:
        known["horizon"] = step
    elif step and not math.isclose(step, card.horizon, rel_tol=1e-3):
        raise RequestError(
            f"a step of this model is {card.horizon:g} long, and the frames of {stored.id} are "
            f"{step:g} apart; upload the frames that match"
        )
    parameters = details["parameters"]
    asked = [name for name in card.arguments[1:] if name in parameters]
    return known | {"inputs": {name: parameters[name] for name in asked} or None}
