"""The derivative of a pointwise function for which no formula was given."""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..core.arrays import Array

Pointwise: TypeAlias = Callable[[Array], Array]

_IMAGINARY_STEP = 1e-100


def numerical_slopes(function: Pointwise) -> list[Pointwise]:
    """Ways to find f′, the best first. Each is wrong for some functions, so the caller checks."""

    def complex_step(u: Array) -> Array:
        """Exact at any scale for an analytic function, and wrong for abs or max."""
        return np.asarray(np.imag(function(u + 1j * _IMAGINARY_STEP)) / _IMAGINARY_STEP)

    def central(u: Array) -> Array:
        step = 1e-6 * (np.abs(u).max() or 1e-3)
        return np.asarray((function(u + step) - function(u - step)) / (2 * step))

    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            complex_step(np.full((1, 1, 4), 0.5))
    except Exception:  # a user's function may refuse complex numbers in any way
        return [central]
    return [complex_step, central]
