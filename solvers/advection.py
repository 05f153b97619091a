"""u_t + c u_x = 0: a shift, applied exactly as a phase in each mode."""

from ..core.arrays import State, States
from ..core.grid import Grid
from ..core.operator import Derivation, Tangent
from ..errors import RequestError
from . import fourier
from .equation import LARGEST, Equation, Parameter, Symmetry, sine
from .solver import Solution, Solver

# Past this many cells in one step, float64 no longer holds the finest mode's phase to 1e-6.
_MAX_CELLS = 1e9


class Advection(Equation[float]):
    name = "advection"
    title = "Advection"
    formula = "uₜ + c uₓ = 0"
    parameter = Parameter(
        name="c",
        meaning="speed",
        default=0.8,
        trained=(0.5, 1.0),
        accepted=(-LARGEST, LARGEST),
        explored=(-2.0, 2.0),
    )
    horizon = 0.5
    base_states = {"smooth": sine(0.7)}
    symmetries = (Symmetry(sign=-1),)

    def solver(self, grid: Grid, eta: float, horizon: float, accuracy: float) -> Solver:
        return _Shift(grid, eta * horizon / grid.length[0])


class _Shift(Solver):
    """A shift by this share of the domain's length."""

    def __init__(self, grid: Grid, share: float) -> None:
        cells = abs(share) * grid.size
        if cells > _MAX_CELLS:
            raise RequestError(
                f"the state would cross {cells:.2g} cells in one step (c T n / L), and the limit "
                f"is {_MAX_CELLS:g}; check the units of c, horizon and length"
            )
        super().__init__(grid)
        self._share = share

    def solve(self, states: States) -> Solution:
        return Solution(fourier.shift(states, self._share))

    def linearize(self, state: State) -> Tangent:
        return _ShiftTangent(state, self._share)


class _ShiftTangent(Tangent):
    def __init__(self, state: State, share: float) -> None:
        super().__init__(fourier.shift(state, share), Derivation(solver_error=0.0))
        self._share = share

    def apply(self, directions: States) -> States:
        return fourier.shift(directions, self._share)

    def apply_transpose(self, directions: States) -> States:
        return fourier.shift(directions, -self._share)
