"""The spectral radius of a tangent: how fast its most unstable perturbation grows in one step."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .arrays import Array
from .operator import Tangent
from .tensors import beside, library_of, to_device, to_numpy

# A Krylov space has this many vectors, or fewer where they would hold too many values.
_KRYLOV, _LEAST_KRYLOV, _KRYLOV_VALUES = 80, 20, 2**25
_RESTARTS = 3
_TOLERANCE = 1e-3
# A radius under this decides nothing, so it is found only as exactly as one of this size.
_HARMLESS = 0.5
# Where the estimates decide nothing, every eigenvalue is computed for up to this many values.
DENSE_AS_A_LAST_RESORT = 1024


def most_pushes(size: int) -> int:
    """The most directions that the first estimate pushes, for states of this size."""
    return _RESTARTS * _krylov_vectors(size)


def _krylov_vectors(size: int) -> int:
    # In tens, since convergence is tested at every tenth.
    return int(np.clip(_KRYLOV_VALUES // size // 10 * 10, _LEAST_KRYLOV, _KRYLOV))


class Radius(NamedTuple):
    """An estimate, and the range that what was measured leaves open."""

    value: float
    lowest: float
    highest: float

    @classmethod
    def exact(cls, value: float) -> "Radius":
        return cls(value, value, value)

    def root(self, steps: int) -> "Radius":
        return Radius(*(each ** (1 / steps) for each in self))


class Growth:
    """Estimates of one tangent's spectral radius, from the cheapest to the most exact.

    `stored` is what `to_store` gave, for a tangent that cannot be asked again.
    """

    def __init__(
        self,
        tangent: Tangent,
        *,
        dense: bool,
        stored: Array | None = None,
        last_resort: bool = True,
    ) -> None:
        self._last_resort = last_resort
        self._tangent = tangent
        self._dense = dense
        self._size = tangent.output.size
        self._stored = None if dense else stored

    def to_store(self, limit: float) -> Array:
        """The first estimate, the one that is checked against `limit`, and the residual."""
        return np.array([*self.first, *self.checked(limit), self.residual])

    @cached_property
    def first(self) -> Radius:
        """The cheapest estimate. It can show that nothing grows; the opposite needs `checked`."""
        if self._stored is not None:
            return Radius(*self._stored[:3])
        if self._dense:
            value = self._tangent.largest_eigenvalue
            return Radius(value, 0.0 if self._tangent.derivation.uncertainty else value, value)
        return Radius(self._ritz.size, 0.0, self._ritz.size + self._ritz.residual)

    def checked(self, limit: float) -> Radius:
        """An estimate that lies wholly on one side of `limit`, if one can be had."""
        best = self.first
        if self._stored is not None:
            return best if best.highest <= limit else Radius(*self._stored[3:6])
        estimates = [self._by_its_condition, self._by_its_norm, self._by_all_eigenvalues]
        for estimate in estimates[-1:] if self._dense else estimates:
            if best.highest <= limit or best.lowest > limit:
                break
            best = estimate(best) or best
        return best

    def leading(self, guess: Array) -> tuple[float, Array]:
        """Arnoldi's estimate of the largest eigenvalue's size, and of its complex vector."""
        noise = 1e-3 * self._start / np.linalg.norm(self._start)
        ritz = self._restarted(self._push, guess.ravel() / (np.linalg.norm(guess) or 1) + noise)
        return ritz.size, ritz.vector

    @property
    def residual(self) -> float:
        """The residual of Arnoldi's eigenpair, or 0 where every eigenvalue was computed."""
        if self._stored is not None:
            return float(self._stored[6])
        return 0.0 if self._dense else self._ritz.residual

    def _push(self, vector: Array) -> Array:
        tangent = self._tangent.for_growth
        return tangent.push(vector.reshape(1, *tangent.input_shape)).ravel()

    def _pull(self, vector: Array) -> Array:
        tangent = self._tangent.for_growth
        return tangent.pull(vector.reshape(1, *tangent.output.shape)).ravel()

    def _restarted(self, apply: Callable[[Array], Array], start: Array) -> "_Ritz":
        for _ in range(_RESTARTS):
            ritz = _arnoldi(apply, to_device(start, self._tangent.for_growth.device))
            if ritz.residual <= _TOLERANCE * max(ritz.size, _HARMLESS):
                break
            start = ritz.real_vector
        return ritz

    @cached_property
    def _start(self) -> Array:
        return np.random.default_rng(0).standard_normal(self._size)

    @cached_property
    def _ritz(self) -> "_Ritz":
        return self._restarted(self._push, self._start)

    def _by_its_condition(self, _: Radius) -> Radius:
        return self._bounded(self._ritz, np.inf)

    def _bounded(self, ritz: "_Ritz", norm: float) -> Radius:
        """The range that a Ritz value leaves open: its residual times its condition number.

        A Jacobian that is far from normal, such as that of an inflow, has Ritz values with small
        residuals far outside its spectrum. Their left and right vectors barely overlap.
        """
        overlap = ritz.overlap
        if self._tangent.for_growth.has_reverse_mode and ritz.residual <= _TOLERANCE * ritz.size:
            left = self._restarted(self._pull, ritz.real_vector)
            agrees = abs(left.size - ritz.size) <= 3 * _TOLERANCE * ritz.size
            overlaps = abs(left.vector @ ritz.vector), abs(left.vector.conj() @ ritz.vector)
            overlap = max(overlaps) if agrees else 0.0
        elif ritz.residual > _TOLERANCE * ritz.size:
            overlap = 0.0
        error = (ritz.residual + self._tangent.derivation.noise) / max(overlap, 1e-300)
        error = error if overlap > _TOLERANCE else np.inf
        highest = min(ritz.size + ritz.residual, norm)
        return Radius(min(ritz.size, highest), min(max(ritz.size - error, 0.0), highest), highest)

    def _by_its_norm(self, before: Radius) -> Radius | None:
        """An estimate capped by the largest singular value, and restarted from its vector."""
        if not self._tangent.for_growth.has_reverse_mode:
            return None
        squared = self._restarted(lambda vector: self._pull(self._push(vector)), self._start)
        norm = float(np.sqrt(squared.size + squared.residual))
        again = self._bounded(self._restarted(self._push, squared.real_vector), norm)
        if again.lowest > before.lowest:
            return again._replace(highest=min(norm, max(again.highest, before.highest)))
        return Radius(*(min(each, norm) for each in before))

    def _by_all_eigenvalues(self, _: Radius) -> Radius | None:
        tangent = self._tangent
        if not (self._dense or (self._last_resort and self._size <= DENSE_AS_A_LAST_RESORT)):
            return None
        if not (noise := tangent.derivation.uncertainty):
            return Radius.exact(tangent.largest_eigenvalue)
        # Finite differences fill the zeros of a triangular Jacobian, which moves its eigenvalues.
        values, left, right = linalg.eig(tangent.dense(), left=True)
        overlaps = np.abs(np.sum(left.conj() * right, axis=0))
        sizes = np.abs(values)
        # In a Jordan block of length n, the noise has moved it n times as far as its slope says.
        lowest = float((sizes - len(sizes) * noise / np.maximum(overlaps, 1e-300)).max())
        return Radius(float(sizes.max()), max(lowest, 0.0), float(sizes.max()))


class _Ritz(NamedTuple):
    size: float
    residual: float
    vector: Array
    # Of the left and the right vector within the Krylov space: all that is known without pulls.
    overlap: float

    @property
    def real_vector(self) -> Array:
        return self.vector.real + self.vector.imag


def _arnoldi(apply: Callable[[Array], Array], start: Array) -> _Ritz:
    """The largest Ritz value of a linear map, with its residual, whether it has converged or not.

    ARPACK would give nothing on a shift, whose eigenvalues all have one size.
    """
    library, most = library_of(start), _krylov_vectors(len(start))
    vectors = library.empty((most + 1, len(start)), dtype=start.dtype, device=start.device)
    hessenberg = np.zeros((most + 1, most))
    vectors[0] = start / library.linalg.norm(start)
    for count in range(1, most + 1):
        known = vectors[:count]
        column = hessenberg[:, count - 1]
        new = apply(known[-1])
        size = float(library.linalg.norm(new))
        for _ in range(2):  # twice, to stay orthogonal in floating point
            overlaps = known @ new
            column[:count] += to_numpy(overlaps)
            new = new - overlaps @ known
        column[count] = float(library.linalg.norm(new))
        exhausted = column[count] <= 1e-10 * size
        if exhausted or count % 10 == 0:
            values, left, right = linalg.eig(hessenberg[:count, :count], left=True)
            top = np.abs(values).argmax()
            value = float(abs(values[top]))
            residual = float(column[count] * abs(right[-1, top]))
            # An early small residual may belong to a crowd of modes that hides one above it.
            if exhausted or (count >= 20 and residual <= _TOLERANCE * max(value, _HARMLESS) / 10):
                break
        vectors[count] = new / float(column[count])
    weights = np.array([right[:, top].real, right[:, top].imag])
    real, imaginary = to_numpy(beside(weights, known) @ known)
    vector = real + 1j * imaginary
    return _Ritz(value, residual, vector, float(abs(left[:, top].conj() @ right[:, top])))
