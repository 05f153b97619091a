"""The term that teaches tangents, which every kind of training here shares."""

from torch import Tensor

# The step of a one-sided difference over the state's size, by the bytes of a float. It balances
# rounding against curvature.
STEPS = {4: 3e-3, 8: 1e-6}


def mean_rms(errors: Tensor, leading: int = 1) -> Tensor:
    """The mean over the first `leading` axes of the RMS over the others."""
    rows = errors.flatten(0, leading - 1).flatten(1)
    mean: Tensor = rows.norm(dim=1).mean() / rows.shape[1] ** 0.5
    return mean


def tangent_term(
    moved: Tensor, output: Tensor | float, step: Tensor | float, response: Tensor, leading: int = 1
) -> Tensor:
    """The RMS of (J_model − J_true) d, from the outputs at a state and `step` along d from it.

    A difference costs one more forward pass, and works for any module.
    """
    return mean_rms((moved - output) / step - response, leading)
