"""Spectral audits of neural PDE solvers. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_NAMES = {
    "diagnostics.library": (
        "audit jvp jacobians evaluate study errors_over_eta gains_over_eta errors_over_corruption "
        "errors_over_demos compare_models compare_preconditioners task_diversity"
    ),
    "diagnostics.report": "Report",
    "diagnostics.request": "AuditRequest",
    "errors": (
        "TangentscopeError RequestError NotFoundError CheckpointError ModelError SolverError "
        "StateError AmbiguousStateError"
    ),
    "formats.reader": "read_state",
    "models.checkpoint": "load_weights",
    "models.loading": "load_model",
    "models.wrappers": "ContextModel FixedOperator",
    "plots.overview": "plot",
    "solvers.equation": "Equation Parameter Symmetry",
    "solvers.registry": "get_equation register_equation",
    "solvers.semilinear": "SemilinearEquation",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from .diagnostics.library import audit as audit
    from .diagnostics.library import compare_models as compare_models
    from .diagnostics.library import compare_preconditioners as compare_preconditioners
    from .diagnostics.library import errors_over_corruption as errors_over_corruption
    from .diagnostics.library import errors_over_demos as errors_over_demos
    from .diagnostics.library import errors_over_eta as errors_over_eta
    from .diagnostics.library import evaluate as evaluate
    from .diagnostics.library import gains_over_eta as gains_over_eta
    from .diagnostics.library import jacobians as jacobians
    from .diagnostics.library import jvp as jvp
    from .diagnostics.library import study as study
    from .diagnostics.library import task_diversity as task_diversity
    from .diagnostics.report import Report as Report
    from .diagnostics.request import AuditRequest as AuditRequest
    from .errors import AmbiguousStateError as AmbiguousStateError
    from .errors import CheckpointError as CheckpointError
    from .errors import ModelError as ModelError
    from .errors import NotFoundError as NotFoundError
    from .errors import RequestError as RequestError
    from .errors import SolverError as SolverError
    from .errors import StateError as StateError
    from .errors import TangentscopeError as TangentscopeError
    from .formats.reader import read_state as read_state
    from .models.checkpoint import load_weights as load_weights
    from .models.loading import load_model as load_model
    from .models.wrappers import ContextModel as ContextModel
    from .models.wrappers import FixedOperator as FixedOperator
    from .plots.overview import plot as plot
    from .solvers.equation import Equation as Equation
    from .solvers.equation import Parameter as Parameter
    from .solvers.equation import Symmetry as Symmetry
    from .solvers.registry import get_equation as get_equation
    from .solvers.registry import register_equation as register_equation
    from .solvers.semilinear import SemilinearEquation as SemilinearEquation
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tangentscope' has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
