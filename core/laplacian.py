"""The smoothest functions on any set of points that have neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from ..errors import RequestError
from .arrays import Array, Matrix

MAX_POINTS = 2**20
_DENSE = 600


class Edges(NamedTuple):
    """Pairs of points by their flat index, and how strongly each pair is tied."""

    first: Array
    second: Array
    strength: Array

    @classmethod
    def along(cls, shape: tuple[int, ...], axis: int, strength: Array, *, wraps: bool) -> "Edges":
        """The edges between each point of an array and the next one along an axis."""
        index = np.arange(np.prod(shape)).reshape(shape)
        count = shape[axis] if wraps else shape[axis] - 1
        kept = np.indices(shape, sparse=True)[axis] < count
        parts = index, np.roll(index, -1, axis), np.broadcast_to(strength, shape)
        return cls(*(part[np.broadcast_to(kept, shape)] for part in parts))

    @classmethod
    def joined(cls, *edges: "Edges") -> "Edges":
        return cls(*map(np.concatenate, zip(*edges, strict=True)))


def lowest_eigenvectors(edges: Edges, weights: Array, count: int) -> Matrix:
    """Orthonormal rows in standard coordinates, the constant first, with no flux at a wall."""
    weights = weights.ravel()
    counted = np.flatnonzero(weights)
    if len(counted) > MAX_POINTS:
        raise RequestError(
            f"the laplacian basis takes up to {MAX_POINTS:,} points, got {len(counted):,}; "
            "use the pod basis"
        )
    size = len(weights)
    ties = sparse.csr_array((edges.strength, (edges.first, edges.second)), shape=(size, size))
    ties = (ties + ties.T)[counted][:, counted]
    roots = np.sqrt(weights[counted])
    laplacian = sparse.diags_array(ties.sum(axis=1)) - ties
    laplacian = sparse.diags_array(1 / roots) @ laplacian @ sparse.diags_array(1 / roots)
    vectors = _constant_first(_lowest(laplacian, min(count, len(counted))), roots)
    rows = np.zeros((len(vectors), len(weights)))
    rows[:, counted] = vectors
    return rows


def _lowest(laplacian: sparse.sparray, count: int) -> Matrix:
    size = laplacian.shape[0]
    if size <= max(_DENSE, 3 * count):
        return linalg.eigh(laplacian.toarray(), subset_by_index=(0, count - 1))[1].T
    # Near the first eigenvalues in size, so that the shifted matrix is well conditioned.
    shift = np.median(laplacian.diagonal()) / size or 1.0
    shifted = (laplacian + shift * sparse.eye_array(size)).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(laplacian.shape, factors.solve, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    values, vectors = eigsh(laplacian, count, sigma=-shift, OPinv=inverse, v0=start, tol=1e-9)
    return vectors.T[np.argsort(values)]


def _constant_first(vectors: Matrix, roots: Array) -> Matrix:
    """The vectors, reflected so that the first is the constant.

    A domain in several pieces has several flat vectors, and any mixture of them is one too.
    """
    constant = roots / np.linalg.norm(roots)
    mirror = vectors @ constant
    mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
    vectors = vectors - np.outer(2 * mirror / (mirror @ mirror), mirror @ vectors)
    vectors[0] = constant
    return vectors
