"""The truth of a problem, from its definition."""

from ..core.arrays import Eta
from ..core.operator import Operator
from ..models.architectures import Options
from ..models.model import Model
from ..models.prompts import NO_PROMPT
from ..models.signature import Signature
from ..solvers.registry import get_equation
from .arrays import values_of
from .definition import CompleteDefinition
from .equation_operator import EquationOperator
from .truth import RecordedOutputs, RecordedRuns, SolverTruth, TrueTangents, Truth


def truth_of(
    definition: CompleteDefinition, solver: Model | None, device: str, *, keeps: bool
) -> Truth | None:
    """A solver if there is one, or else the data. A model's own exponents need neither."""
    if definition.has_solver:
        tangents = tangents_of(definition, solver, device)
        return SolverTruth(tangents, definition.base_seed, keeps_runs=keeps)
    if definition.data is not None:
        return RecordedRuns()
    if definition.outputs is not None:
        return RecordedOutputs(values_of(definition.outputs))
    return None


def tangents_of(definition: CompleteDefinition, solver: Model | None, device: str) -> TrueTangents:
    """The user's solver, or else the equation's, which runs on `device`."""

    def operator(signature: Signature, eta: Eta | None) -> Operator:
        if solver:
            return solver.mapping(signature, NO_PROMPT, Options(), eta_for(solver, definition, eta))
        assert definition.equation and eta is not None
        equation = get_equation(definition.equation)
        return EquationOperator(equation, definition.grid, eta, definition.horizon, device)

    return TrueTangents(operator, definition.eta)


def eta_for(function: Model, definition: CompleteDefinition, eta: Eta | None) -> Eta | None:
    """η, unless this is a user's function that does not ask for it."""
    metadata = function.metadata
    is_users = metadata.source == "code" and metadata.architecture == "fixed_operator"
    asks = metadata.receives_eta(definition.named_inputs, has_state=definition.has_state)
    return eta if asks or not is_users else None
