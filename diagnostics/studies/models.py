"""Several models on the same prompts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.grid import Grid
from ...errors import RequestError
from ...models.metadata import ModelMetadata
from ...solvers.fourier import highest_mode
from ...solvers.registry import get_equation
from ..problem.defaults import DEFAULT_DEMOS, defaults
from .scope import Scope
from .study import Points, Study
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, etas, metrics


def same_prompts(cards: Sequence[ModelMetadata], given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields to add to `given` so that these models all get one prompt."""
    shared: dict[str, Any] = {"bandwidth": max(card.bandwidth or 0 for card in cards) or None}
    if not given.get("prompt"):
        shared["demos"] = min(DEFAULT_DEMOS, *(card.max_demos for card in cards))
    for field in ("n", "horizon", "length", "channels"):
        shared[field] = next((v for card in cards if (v := getattr(card, field))), None)
    if len(grids := {card.n for card in cards if card.n}) > 1:
        # Each keeps its own grid, and the coarsest limits the demos and the map.
        highest = highest_mode(min(int(np.min(n)) for n in grids))
        smallest = Grid(min(grids, key=np.prod))
        shared |= {"n": None, "bandwidth": min(shared["bandwidth"] or highest, highest)}
        shared |= {name: defaults(None, None, smallest)[name] for name in ("modes", "max_mode")}
    usual = given.get("equation") and get_equation(given["equation"]).parameter.trained
    ranges = {card.trained_range or usual for card in cards if card.uses_prompt}
    if given.get("corruption") and given.get("corruption_kind") != "noise" and len(ranges) > 1:
        raise RequestError(
            "this corruption depends on the trained range, which differs between these models; "
            "use corruption_kind noise"
        )
    return {field: value for field, value in shared.items() if given.get(field) is None}


def _points(scope: Scope) -> Points:
    cards = scope.cards
    if len({card.name for card in cards}) < max(len(cards), 2):
        raise RequestError("the models study needs `models`: two or more different names")
    shared = same_prompts(cards, dict(scope.fixed))
    for card in cards:
        for point, fields in etas(scope, np.linspace(-0.25, 1.25, 7)):
            yield {"model": card.name} | point, fields | shared | {"card": card}


STUDY = Study(
    "Models on the same prompts",
    each_state(metrics),
    _points,
    error_plots("eta", *OPERATOR_ERRORS, by="model"),
    takes=("values", "models"),
)
