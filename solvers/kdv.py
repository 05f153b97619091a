"""u_t + u u_x + η u_xxx = 0: each mode travels at its own speed.

Over the trained range, mode 16 turns by η T (32π)³ = 1 to 5 radians and mode 4 hardly at
all: dispersion shows within 16 modes, and under one turn it identifies η.
"""

import numpy as np

from ..core.arrays import Array, Spectrum, State
from .equation import POSITIVE, Parameter, fronts, sine
from .semilinear import SemilinearEquation


def _soliton(x: State) -> State:
    """The solitary wave of height 2 at the default η, less its mean."""
    wave = 2 / np.cosh(np.sqrt(2 / (12 * 3e-4)) * (x - 0.5)) ** 2
    return np.asarray(wave - wave.mean())


class KortewegDeVries(SemilinearEquation):
    name = "kdv"
    title = "Korteweg–de Vries"
    formula = "uₜ + u uₓ + η uₓₓₓ = 0"
    parameter = Parameter(
        name="eta",
        meaning="dispersion",
        default=3e-4,
        trained=(1e-4, 5e-4),
        accepted=POSITIVE,
        explored=(2e-5, 1e-3),
    )
    horizon = 0.01
    base_states = {"smooth": sine(0.7), "steep": fronts(0.7, 0.22), "soliton": _soliton}
    preset = "narrow"

    def linear(self, q: Array, eta: float) -> Spectrum:
        return 1j * eta * q**3

    def nonlinear(self, u: Array, eta: float) -> Array:
        return u * u / 2

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        return u

    def outer(self, q: Array, eta: float) -> Spectrum:
        return -1j * q
