"""The spectral radius of a tangent: how fast its most unstable perturbation grows in one step."""

from typing import NamedTuple

import numpy as np

from .arrays import Array
from .operator import Tangent

_KRYLOV, _RESTARTS = 80, 3
_TOLERANCE = 1e-3


class Radius(NamedTuple):
    value: float
    # The residual of Arnoldi's eigenpair, or 0 where every eigenvalue was computed.
    uncertainty: float = 0.0


def spectral_radius(tangent: Tangent, *, dense: bool) -> Radius:
    if dense:
        return Radius(tangent.largest_eigenvalue)
    start = np.random.default_rng(0).standard_normal(tangent.output.size)
    for _ in range(_RESTARTS):
        radius, start = _arnoldi(tangent.for_growth, start)
        if radius.uncertainty <= _TOLERANCE * radius.value:
            break
    return radius


def _arnoldi(tangent: Tangent, start: Array) -> tuple[Radius, Array]:
    """The estimate, and a vector to go on from.

    ARPACK gives nothing when it does not converge, as on a shift, whose eigenvalues all have
    one size. This gives what it has, with its residual.
    """
    vectors = np.empty((_KRYLOV + 1, len(start)))
    hessenberg = np.zeros((_KRYLOV + 1, _KRYLOV))
    vectors[0] = start / np.linalg.norm(start)
    for count in range(1, _KRYLOV + 1):
        known, column = vectors[:count], hessenberg[:, count - 1]
        new = tangent.push(known[-1].reshape(1, *tangent.input_shape)).ravel()
        size = np.linalg.norm(new)
        for _ in range(2):  # twice, to stay orthogonal in floating point
            overlaps = known @ new
            column[:count] += overlaps
            new = new - overlaps @ known
        column[count] = np.linalg.norm(new)
        exhausted = column[count] <= 1e-10 * size
        if exhausted or count % 10 == 0:
            values, ritz = np.linalg.eig(hessenberg[:count, :count])
            top = np.abs(values).argmax()
            radius = Radius(float(abs(values[top])), float(column[count] * abs(ritz[-1, top])))
            # An early small residual may belong to a crowd of modes that hides one above it.
            if exhausted or (count >= 20 and radius.uncertainty <= _TOLERANCE * radius.value / 10):
                break
        vectors[count] = new / column[count]
    return radius, (ritz[:, top].real + ritz[:, top].imag) @ known
