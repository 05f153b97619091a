"""Several models on the same prompts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.grid import Grid
from ...errors import RequestError
from ...models.metadata import ModelMetadata
from ...problems.defaults import DEFAULT_DEMOS, defaults
from ...solvers.fourier import highest_mode
from ...solvers.registry import get_equation
from .study import Scope, Study, Sweep
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, etas, metrics


def same_prompts(models: Sequence[ModelMetadata], given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields to add to `given` so that these models all get one prompt."""
    shared: dict[str, Any] = {"bandwidth": max(model.bandwidth or 0 for model in models) or None}
    if not given.get("prompt"):
        shared["demos"] = min(DEFAULT_DEMOS, *(model.max_demos for model in models))
    for field in ("n", "horizon", "length", "channels"):
        shared[field] = next((v for model in models if (v := getattr(model, field))), None)
    if len(grids := {model.n for model in models if model.n}) > 1:
        # Each keeps its own grid, and the coarsest limits the demos and the map.
        highest = highest_mode(min(int(np.min(n)) for n in grids))
        smallest = Grid(min(grids, key=np.prod))
        shared |= {"n": None, "bandwidth": min(shared["bandwidth"] or highest, highest)}
        shared |= {name: defaults(None, None, smallest)[name] for name in ("modes", "max_mode")}
    usual = given.get("equation") and get_equation(given["equation"]).parameter.trained
    ranges = {model.trained_range or usual for model in models if model.uses_prompt}
    if given.get("corruption") and given.get("corruption_kind") != "noise" and len(ranges) > 1:
        raise RequestError(
            "this corruption depends on the trained range, which differs between these models; "
            "use corruption_kind noise"
        )
    return {field: value for field, value in shared.items() if given.get(field) is None}


def _sweep(scope: Scope) -> Sweep:
    models = scope.models
    if len({model.name for model in models}) < max(len(models), 2):
        raise RequestError("the models study needs `models`: two or more different names")
    shared = same_prompts(models, dict(scope.fixed.definition) | dict(scope.fixed.prompting))
    for model in models:
        for point, fields in etas(scope, np.linspace(-0.25, 1.25, 7)):
            yield {"model": model.name} | point, fields | shared | {"model": model}


STUDY = Study(
    "Models on the same prompts",
    each_state(metrics),
    _sweep,
    error_plots("eta", *OPERATOR_ERRORS, by="model"),
    takes=("values", "models"),
)
