"""An equation that a user wrote as `solve` and `linearize`, with one checked against the other."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import State, States, relative_distance
from ..core.differences import Differences
from ..core.grid import Grid
from ..core.operator import Derivation, MatrixTangent, Tangent
from ..errors import SolverError
from .solver import Linearization, Solution, Solver, check_matrix_grid

SOLVER_LADDER = 10.0 ** -np.arange(2, 8)
# Less than this is a solver's inaccuracy, and is reported; more is a mistake, and is refused.
_MISTAKE = 1e-2


class CheckedSolver(Solver):
    def __init__(
        self,
        grid: Grid,
        name: str,
        solve: Callable[[States], Solution],
        linearize: Callable[[State], Linearization],
    ) -> None:
        check_matrix_grid(name, grid)
        super().__init__(grid)
        self._name = name
        self._solve = solve
        self._linearize = linearize

    def solve(self, states: States) -> Solution:
        solution = self._solve(states.copy())
        solved = self._array(solution.states, states.shape, "the states of solve")
        return Solution(solved, solution.error)

    def linearize(self, state: State) -> Tangent:
        found = self._linearize(state.copy())
        output = self._array(found.state, state.shape, "the state of linearize")
        jacobian = self._array(found.jacobian, (state.size,) * 2, "the Jacobian of linearize")
        apart = relative_distance(output, self(state[None])[0], 1e-9 * np.abs(state).max())
        if apart > _MISTAKE:
            raise SolverError(
                f"{self._name}.linearize gives a state that is {apart:.0%} from that of "
                f"{self._name}.solve; both must apply the same operator"
            )
        differences = Differences.at(self, state, ladder=SOLVER_LADDER)
        error = differences.disagreement(MatrixTangent(output, jacobian))
        allowed = 4 * differences.uncertainty
        if error > allowed + _MISTAKE:
            cause = "check its derivation"
            if differences.disagreement(MatrixTangent(output, jacobian.T)) < allowed + _MISTAKE:
                cause = "it is transposed: rows must be outputs, and columns inputs"
            raise SolverError(
                f"the Jacobian of {self._name}.linearize is {error:.0%} from finite differences "
                f"of {self._name}.solve; {cause}"
            )
        derivation = Derivation(
            solver_error=max(found.error, apart, error if error > allowed else 0),
            check_error=error,
            check_uncertainty=differences.uncertainty,
        )
        return MatrixTangent(output, jacobian, derivation)

    def _array(self, values: States, shape: tuple[int, ...], what: str) -> States:
        array = np.asarray(values, dtype=float)
        if array.shape != shape:
            raise SolverError(
                f"{self._name}: {what} must have the shape {shape}, got {array.shape}"
            )
        if not np.isfinite(array).all():
            raise SolverError(f"{self._name}: there is NaN or infinity in {what}")
        return array
