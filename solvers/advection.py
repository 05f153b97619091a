"""u_t + c u_x = 0: a shift, applied exactly as a phase in each mode."""

import numpy as np

from . import fourier
from .arrays import State, States
from .equation import ACCURACY, Equation, Linearization, Parameter, Solution, Symmetry, sine


class Advection(Equation[float]):
    name = "advection"
    title = "Advection"
    formula = "uₜ + c uₓ = 0"
    parameter = Parameter(
        name="c", meaning="speed", default=0.8, trained=(0.5, 1.0), accepted=(-2.0, 2.0)
    )
    horizon = 0.5
    base_states = {"smooth": sine(0.7)}
    symmetries = (Symmetry(sign=-1),)

    def solve(
        self, states: States, eta: float, horizon: float, *, accuracy: float = ACCURACY
    ) -> Solution:
        return Solution(fourier.shift(states, eta * horizon))

    def linearize(self, state: State, eta: float, horizon: float) -> Linearization:
        jacobian = fourier.shift(np.eye(len(state)), eta * horizon).T
        return Linearization(jacobian @ state, jacobian)
