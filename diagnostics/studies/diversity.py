"""How hard z is to identify, over its number of components and the demos' bandwidth."""

import numpy as np

from ...errors import RequestError
from .scope import Scope
from .study import Points, Study
from .sweeps import each_state, error_plots, metrics

SLIGHT_NOISE = {"corruption": 0.01, "corruption_kind": "noise"}


def _points(scope: Scope) -> Points:
    """Without noise every K is recovered exactly, so the default corruption is 1% of it."""
    given = scope.fixed.model_fields_set
    noise = {name: value for name, value in SLIGHT_NOISE.items() if name not in given}
    for bandwidth in scope.request.bandwidths or [1, 4, 16]:
        for size in scope.request.values or [2, 4, 8, 12, 16]:
            if size not in range(1, 65):
                raise RequestError(f"the diversity study's values are sizes K, got {size:g}")
            z = np.random.default_rng(scope.fixed.seed).uniform(-1, 1, int(size))
            point = {"bandwidth": bandwidth, "components": int(size)}
            yield point, noise | {"bandwidth": bandwidth, "eta": z}


STUDY = Study(
    "Task diversity",
    each_state(metrics),
    _points,
    error_plots(
        "components",
        "z_error",
        "encoder_error",
        "condition",
        x_label="components K",
        by="bandwidth",
    ),
    takes=("values", "bandwidths"),
    needs_decoder=True,
)
