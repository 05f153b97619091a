"""u_t = ε² u_xx + u − u³: reaction grows low modes near zero, diffusion damps high ones."""

from ..core.arrays import Array, Spectrum
from .equation import POSITIVE, Parameter, Symmetry, fronts, sine
from .semilinear import SemilinearEquation


class AllenCahn(SemilinearEquation):
    name = "allen_cahn"
    title = "Allen–Cahn"
    formula = "uₜ = ε² uₓₓ + u − u³"
    parameter = Parameter(
        name="eps",
        meaning="interface width",
        default=0.05,
        trained=(0.02, 0.08),
        accepted=POSITIVE,
        explored=(0.005, 0.2),
    )
    horizon = 0.25
    base_states = {
        "near_zero": sine(0.15),
        "moderate": sine(0.55),
        "interface": fronts(0.75, 0.04),
    }
    symmetries = (Symmetry(sign=-1), Symmetry(reflect=True))
    preset = "narrow"

    def linear(self, q: Array, eta: float) -> Spectrum:
        return 1 - (eta * q) ** 2

    def nonlinear(self, u: Array, eta: float) -> Array:
        return -u * u * u

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        return -3 * u * u
