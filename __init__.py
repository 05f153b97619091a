"""Spectral audits of neural PDE solvers. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_NAMES = {
    "api.assessing": "assess",
    "api.audits": "audit evaluate jacobians jvp",
    "api.callback": "AuditCallback",
    "api.monitoring": "monitor",
    "api.references": "load reference",
    "api.repairs": "repair",
    "api.results": "compare plot",
    "api.stabilizing": "load_stabilized stabilize",
    "api.studies": "adjoint lyapunov parameter_sensitivity rollout",
    "api.any_study": "study",
    "api.sweeps": (
        "compare_models compare_preconditioners errors_over_corruption errors_over_demos "
        "errors_over_eta gains_over_eta task_diversity"
    ),
    "api.symmetrizing": "symmetrize",
    "api.training": "train",
    "api.training_audit": "TrainingAudit",
    "cli.exploring": "PageAddress explore",
    "core.basis": "Basis",
    "core.grid": "Grid Numbers",
    "core.mesh": "Mesh",
    "core.space": "Space",
    "core.sphere": "Sphere",
    "core.operator": "MatrixTangent Operator Tangent",
    "cures.repair.result": "Repair",
    "cures.stabilize.result": "Stabilization",
    "cures.symmetrize.result": "Symmetrization",
    "cures.tangents.loss": "TangentLoss",
    "diagnostics.assessment.card": "Assessment",
    "diagnostics.monitoring.monitor": "Monitor",
    "diagnostics.monitoring.result": "MonitoredRun",
    "problems.references.reference": "Reference",
    "diagnostics.report": "Report",
    "problems.problem": "Problem",
    "rest.requests": "AuditRequest",
    "diagnostics.studies.result": "StudyResult",
    "errors": (
        "AmbiguousStateError CheckpointError ModelError NotFoundError RequestError SolverError "
        "NotHeldError SavedFileError StateError StorageError TangentscopeError"
    ),
    "formats.mesh_cases": "MeshCases read_meshes",
    "formats.meshes": "read_mesh",
    "formats.reader": "read_state read_states",
    "formats.runs": "Runs read_runs",
    "models.external.wrappers": "ContextModel FixedOperator",
    "models.loading": "load_model",
    "models.state_dicts": "load_weights",
    "solvers.equation": "Equation Parameter Symmetry",
    "solvers.fourier": "random_states",
    "solvers.registry": "get_equation register_equation",
    "solvers.semilinear": "SemilinearEquation",
    "solvers.solver": "Linearization Solution Solver",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from .api.any_study import study as study
    from .api.assessing import assess as assess
    from .api.audits import audit as audit
    from .api.audits import evaluate as evaluate
    from .api.audits import jacobians as jacobians
    from .api.audits import jvp as jvp
    from .api.callback import AuditCallback as AuditCallback
    from .api.monitoring import monitor as monitor
    from .api.references import load as load
    from .api.references import reference as reference
    from .api.repairs import repair as repair
    from .api.results import compare as compare
    from .api.results import plot as plot
    from .api.stabilizing import load_stabilized as load_stabilized
    from .api.stabilizing import stabilize as stabilize
    from .api.studies import adjoint as adjoint
    from .api.studies import lyapunov as lyapunov
    from .api.studies import parameter_sensitivity as parameter_sensitivity
    from .api.studies import rollout as rollout
    from .api.sweeps import compare_models as compare_models
    from .api.sweeps import compare_preconditioners as compare_preconditioners
    from .api.sweeps import errors_over_corruption as errors_over_corruption
    from .api.sweeps import errors_over_demos as errors_over_demos
    from .api.sweeps import errors_over_eta as errors_over_eta
    from .api.sweeps import gains_over_eta as gains_over_eta
    from .api.sweeps import task_diversity as task_diversity
    from .api.symmetrizing import symmetrize as symmetrize
    from .api.training import train as train
    from .api.training_audit import TrainingAudit as TrainingAudit
    from .cli.exploring import PageAddress as PageAddress
    from .cli.exploring import explore as explore
    from .core.basis import Basis as Basis
    from .core.grid import Grid as Grid
    from .core.grid import Numbers as Numbers
    from .core.mesh import Mesh as Mesh
    from .core.operator import MatrixTangent as MatrixTangent
    from .core.operator import Operator as Operator
    from .core.operator import Tangent as Tangent
    from .core.space import Space as Space
    from .core.sphere import Sphere as Sphere
    from .cures.repair.result import Repair as Repair
    from .cures.stabilize.result import Stabilization as Stabilization
    from .cures.symmetrize.result import Symmetrization as Symmetrization
    from .cures.tangents.loss import TangentLoss as TangentLoss
    from .diagnostics.assessment.card import Assessment as Assessment
    from .diagnostics.monitoring.monitor import Monitor as Monitor
    from .diagnostics.monitoring.result import MonitoredRun as MonitoredRun
    from .diagnostics.report import Report as Report
    from .diagnostics.studies.result import StudyResult as StudyResult
    from .errors import AmbiguousStateError as AmbiguousStateError
    from .errors import CheckpointError as CheckpointError
    from .errors import ModelError as ModelError
    from .errors import NotFoundError as NotFoundError
    from .errors import NotHeldError as NotHeldError
    from .errors import RequestError as RequestError
    from .errors import SavedFileError as SavedFileError
    from .errors import SolverError as SolverError
    from .errors import StateError as StateError
    from .errors import StorageError as StorageError
    from .errors import TangentscopeError as TangentscopeError
    from .formats.mesh_cases import MeshCases as MeshCases
    from .formats.mesh_cases import read_meshes as read_meshes
    from .formats.meshes import read_mesh as read_mesh
    from .formats.reader import read_state as read_state
    from .formats.reader import read_states as read_states
    from .formats.runs import Runs as Runs
    from .formats.runs import read_runs as read_runs
    from .models.external.wrappers import ContextModel as ContextModel
    from .models.external.wrappers import FixedOperator as FixedOperator
    from .models.loading import load_model as load_model
    from .models.state_dicts import load_weights as load_weights
    from .problems.problem import Problem as Problem
    from .problems.references.reference import Reference as Reference
    from .rest.requests import AuditRequest as AuditRequest
    from .solvers.equation import Equation as Equation
    from .solvers.equation import Parameter as Parameter
    from .solvers.equation import Symmetry as Symmetry
    from .solvers.fourier import random_states as random_states
    from .solvers.registry import get_equation as get_equation
    from .solvers.registry import register_equation as register_equation
    from .solvers.semilinear import SemilinearEquation as SemilinearEquation
    from .solvers.solver import Linearization as Linearization
    from .solvers.solver import Solution as Solution
    from .solvers.solver import Solver as Solver
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tangentscope' has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
