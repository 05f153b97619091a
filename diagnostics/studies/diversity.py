"""How hard z is to identify, over its number of components and the demos' bandwidth."""

from typing import TYPE_CHECKING

import numpy as np

from ...errors import RequestError
from .study import Points, Study
from .sweeps import each_state, error_plots, metrics

if TYPE_CHECKING:
    from .plan import Plan

SLIGHT_NOISE = {"corruption": 0.01, "corruption_kind": "noise"}


def _points(plan: "Plan") -> Points:
    """Without noise every K is recovered exactly, so the default corruption is 1% of it."""
    given = plan.fixed.model_fields_set
    noise = {name: value for name, value in SLIGHT_NOISE.items() if name not in given}
    for bandwidth in plan.request.bandwidths or [1, 4, 16]:
        for size in plan.request.values or [2, 4, 8, 12, 16]:
            if size not in range(1, 65):
                raise RequestError(f"the diversity study's values are sizes K, got {size:g}")
            z = np.random.default_rng(plan.fixed.seed).uniform(-1, 1, int(size))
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
