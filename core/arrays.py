"""Array shapes shared by the whole package, and measures of size."""

import math
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Inexact

Eta: TypeAlias = float | tuple[float, ...]
Array: TypeAlias = Float[np.ndarray, "..."]
# A state has one to three axes in space, after an axis of channels if there is one.
State: TypeAlias = Float[np.ndarray, "*state"]
States: TypeAlias = Float[np.ndarray, " batch *state"]
Matrix: TypeAlias = Float[np.ndarray, "output input"]
Spectrum: TypeAlias = Inexact[np.ndarray, "... modes"]


def flat(states: States) -> Matrix:
    """One row for each state."""
    return states.reshape(len(states), math.prod(states.shape[1:]))


def norms(states: States) -> Array:
    return np.asarray(np.linalg.norm(flat(states), axis=1))


def rms(values: Array) -> float:
    return float(np.linalg.norm(values) / np.sqrt(values.size))


def ratio(numerator: Any, denominator: Any, zero: float = 1e-13) -> Any:
    """A quotient that is NaN where the denominator is under `zero`, the rounding of an exact 0."""
    return numerator / np.where(denominator > zero, denominator, np.nan)


def relative_distance(value: Array, reference: Array, floor: float = 1e-9) -> float:
    """‖value − reference‖ / max(‖reference‖, floor); infinite where either is not finite."""
    with np.errstate(all="ignore"):
        size = max(float(np.linalg.norm(reference)), floor, 1e-300)
        distance = float(np.linalg.norm(value - reference)) / size
    return distance if np.isfinite(distance) else np.inf
