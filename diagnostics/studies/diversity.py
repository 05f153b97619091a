"""How hard z is to identify, over its number of components and the demos' bandwidth."""

import numpy as np

from ...errors import RequestError
from .study import Scope, Study, Sweep
from .sweeps import each_state, error_plots, metrics

SLIGHT_NOISE = {"corruption": 0.01, "corruption_kind": "noise"}


def _sweep(scope: Scope) -> Sweep:
    """Each size K at each bandwidth. Without noise all are recovered exactly, so 1% is added."""
    given = scope.fixed.prompting.model_fields_set
    noise = {name: value for name, value in SLIGHT_NOISE.items() if name not in given}
    for bandwidth in scope.settings.bandwidths or [1, 4, 16]:
        for size in scope.settings.values or [2, 4, 8, 12, 16]:
            if size not in range(1, 65):
                raise RequestError(f"the diversity study's values are sizes K, got {size:g}")
            z = np.random.default_rng(scope.fixed.prompting.seed).uniform(-1, 1, int(size))
            point = {"bandwidth": bandwidth, "components": int(size)}
            yield point, noise | {"bandwidth": bandwidth, "eta": z}


STUDY = Study(
    "Task diversity",
    each_state(metrics),
    _sweep,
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
