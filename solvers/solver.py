"""An operator that solves an equation, and knows how well it does."""

from abc import abstractmethod
from dataclasses import dataclass

from ..core.arrays import Matrix, State, States
from ..core.grid import Grid
from ..core.operator import Operator
from ..errors import RequestError

ACCURACY = 1e-6
# A search asks for this accuracy. Solvers then give up early on what is hard to resolve.
ROUGH = 1e-3
MAX_MATRIX_POINTS = 2048


@dataclass(frozen=True)
class Solution:
    """What `Equation.solve` returns: `Solution(states)`.

    Args:
        states: The solution for each state.
        error: An estimate of the relative distance from the continuous equation.
    """

    states: States
    error: float = 0.0


@dataclass(frozen=True)
class Linearization:
    """What `Equation.linearize` returns: `Linearization(state, jacobian)`.

    Args:
        state: The solution.
        jacobian: Its derivative, with a row for each output and a column for each input.
        error: An estimate of their relative distance from the continuous equation's.
    """

    state: State
    jacobian: Matrix
    error: float = 0.0


class Solver(Operator):
    """What `Equation.solver` returns. A subclass defines `solve` and `linearize`."""

    @abstractmethod
    def solve(self, states: States) -> Solution:
        """The output for each state, with an estimate of its error."""

    def on(self, device: str) -> "Solver":
        """This solver on `auto`, `cpu` or `cuda`. Only one that is written in torch moves."""
        return self

    def __call__(self, states: States) -> States:
        return self.solve(states).states


def check_matrix_grid(name: str, grid: Grid) -> None:
    if grid.size > MAX_MATRIX_POINTS:
        raise RequestError(
            f"the {name} solver forms its whole Jacobian, so it takes up to "
            f"{MAX_MATRIX_POINTS:,} points, got {grid.size:,}; use fewer, or your own `truth`"
        )
