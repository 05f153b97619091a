"""Fourth-order exponential integrators for v' = L v + M N(v), with L and M diagonal."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import factorial
from typing import Any

import numpy as np

from ..core.arrays import Spectrum

Nonlinear = Callable[[Spectrum], Spectrum]
Integrator = Callable[[Spectrum, Nonlinear], Spectrum]

_STEPS_PER_TABLE = 64
# Where the top mode turns further than this, resonances make Lawson's scheme unstable.
_MAX_LAWSON_RADIANS = 5e4


def integrator(
    linear: Spectrum, outer: Spectrum, time: float, steps: int, graded: bool
) -> Integrator:
    """The scheme that suits L, ready to be run many times."""
    if not linear.real.any() and np.abs(linear).max() * time < _MAX_LAWSON_RADIANS:
        return partial(lawson_rk4, linear, outer, time, steps)
    return etdrk4(linear, outer, time, steps, graded)


def etdrk4(
    linear: Spectrum,
    outer: Spectrum,
    time: float,
    steps: int,
    graded: bool,
    convert: Callable[[Spectrum], Any] = np.asarray,
) -> Callable[[Any, Any], Any]:
    """Krogstad's ETDRK4. Graded steps start short. `convert` gives weights the state's type."""
    lengths = time * np.diff(np.linspace(0, 1, steps + 1) ** (2 if graded else 1))

    @lru_cache(maxsize=2)
    def table(start: int) -> list[tuple[Spectrum, ...]]:
        """The weights of each of the next steps."""
        ones = (1,) * linear.ndim
        part = lengths[start : start + _STEPS_PER_TABLE].reshape(-1, *ones)
        if graded:
            return [tuple(row) for row in convert(_krogstad_weights(part, linear, outer))]
        [row] = convert(_krogstad_weights(part[:1], linear, outer))
        return [tuple(row)] * len(part)

    def run(v: Spectrum, nonlinear: Nonlinear) -> Spectrum:
        for start in range(0, steps, _STEPS_PER_TABLE):
            for half, full, a21, a32, a41, a43, b1, b23, b4 in table(start):
                n1 = nonlinear(v)
                stage = half * v + a21 * n1
                n2 = nonlinear(stage)
                n3 = nonlinear(stage + a32 * (n2 - n1))
                v = full * v
                n4 = nonlinear(v + a41 * n1 + a43 * n3)
                v += b1 * n1 + b23 * (n2 + n3) + b4 * n4
        return v

    return run


def lawson_rk4(
    linear: Spectrum, outer: Spectrum, time: float, steps: int, v: Spectrum, nonlinear: Nonlinear
) -> Spectrum:
    """RK4 in the frame that turns with L: pure dispersion then costs no steps of its own."""
    half = np.exp(linear * time / steps / 2)
    scaled = outer * time / steps
    for _ in range(steps):
        n1 = half * scaled * nonlinear(v)
        v = half * v
        n2 = scaled * nonlinear(v + 0.5 * n1)
        n3 = scaled * nonlinear(v + 0.5 * n2)
        n4 = scaled * nonlinear(half * (v + n3))
        v = half * (v + (n1 + 2 * (n2 + n3)) * (1 / 6)) + n4 * (1 / 6)
    return v


def _krogstad_weights(lengths: Spectrum, linear: Spectrum, outer: Spectrum) -> Spectrum:
    z = lengths * linear
    (half, full), (half1, phi1), (half2, phi2), (_, phi3) = _phi(np.stack([z / 2, z]))
    weights = [
        half1 / 2,
        half2,
        phi1 - 2 * phi2,
        2 * phi2,
        phi1 - 3 * phi2 + 4 * phi3,
        2 * phi2 - 4 * phi3,
        4 * phi3 - phi2,
    ]
    scaled = lengths * outer
    return np.stack([half, full, *(scaled * w for w in weights)], axis=1, dtype=complex)


def _phi(z: Spectrum) -> tuple[Spectrum, Spectrum, Spectrum, Spectrum]:
    """exp and φ1, φ2, φ3; by series near zero, where the recurrence cancels."""
    small = np.abs(z) < 0.1
    safe = np.where(small, 1, z)
    exp = np.exp(z)
    phi1 = (exp - 1) / safe
    phi2 = (phi1 - 1) / safe
    phi3 = (phi2 - 0.5) / safe
    near = z[small]
    series = np.polyval([1 / factorial(order) for order in range(10, 2, -1)], near)
    phi3[small] = series
    phi2[small] = 0.5 + near * series
    phi1[small] = 1 + near * phi2[small]
    return exp, phi1, phi2, phi3
