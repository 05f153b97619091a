"""u_t = (u³ − u − η² u_xx)_xx: a band of modes grows, and the mean is kept.

About u = 0 the modes below 1/(2πη) grow: 10 to 5 of them over the trained range, the
fastest by exp(T/4η²) = 1.7 to 1.15. So the band and its edge both lie within 16 modes.
"""

from ..core.arrays import Array, Spectrum
from .equation import POSITIVE, Parameter, Symmetry, fronts, sine
from .semilinear import SemilinearEquation


class CahnHilliard(SemilinearEquation):
    name = "cahn_hilliard"
    title = "Cahn–Hilliard"
    formula = "uₜ = (u³ − u − η² uₓₓ)ₓₓ"
    parameter = Parameter(
        name="eta",
        meaning="interface width",
        default=0.02,
        trained=(0.015, 0.03),
        accepted=POSITIVE,
        explored=(0.008, 0.06),
    )
    horizon = 5e-4
    base_states = {"near_zero": sine(0.15), "moderate": sine(0.55), "interface": fronts(0.75, 0.2)}
    # Keeps random states between the phases u = ±1, and much of each where modes grow.
    amplitude = 0.3
    symmetries = (Symmetry(sign=-1), Symmetry(reflect=True))
    preset = "narrow"

    def linear(self, q: Array, eta: float) -> Spectrum:
        return q**2 - eta**2 * q**4

    def nonlinear(self, u: Array, eta: float) -> Array:
        return u * u * u

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        return 3 * u * u

    def outer(self, q: Array, eta: float) -> Spectrum:
        return -(q**2)
