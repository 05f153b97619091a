"""Studies by name."""

from . import (
    adjoint,
    corruption,
    demos,
    diversity,
    eta,
    gains,
    lyapunov,
    models,
    parameter_sensitivity,
    preconditioners,
    rollout,
)
from .study import Study

SWEEPS: dict[str, Study] = {
    "eta": eta.STUDY,
    "gains": gains.STUDY,
    "corruption": corruption.STUDY,
    "demos": demos.STUDY,
    "models": models.STUDY,
    "preconditioners": preconditioners.STUDY,
    "diversity": diversity.STUDY,
    "parameter_sensitivity": parameter_sensitivity.STUDY,
}
STUDIES = SWEEPS | {"rollout": rollout.STUDY, "lyapunov": lyapunov.STUDY, "adjoint": adjoint.STUDY}
