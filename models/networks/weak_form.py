"""The encoder of a variable coefficient: ridge regression on weak-form rows of the prompt."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Matrix, States
from ...solvers import elliptic, fourier


def weak_form(
    sources: States, solutions: States, components: int, tests: int
) -> tuple[Matrix, Array]:
    """G and b of G z ≈ b, one row for each demo i and test function v_r.

    G[(i, r), k] = ⟨A_k u_i, v_r⟩ and b[(i, r)] = ⟨f_i − A_0 u_i, v_r⟩.
    """
    n = sources.shape[-1]
    test_functions = fourier.basis(n, (tests + 1) // 2)[:, :tests].T
    slopes = elliptic.difference(solutions)
    test_slopes = elliptic.difference(test_functions)
    shapes = elliptic.shapes(components, elliptic.midpoints(n))
    rows = (slopes[:, None] * test_slopes) @ shapes.T
    right_side = (sources - solutions) @ test_functions.T - slopes @ test_slopes.T
    return rows.reshape(-1, components), right_side.ravel()


def components_in(sources: States, solutions: States, tests: int) -> int:
    """The number of components that explains the prompt best, by Schwarz's criterion."""

    def score(components: int) -> float:
        rows, right_side = weak_form(sources, solutions, components, tests)
        misfit = rows @ Ridge.of(rows, 0).estimate(right_side) - right_side
        squares = np.sum(misfit**2) + 1e-20 * np.sum(sources**2) + 1e-300
        return float(len(rows) * np.log(squares) + components * np.log(len(rows)))

    most = max(2, min(elliptic.MAX_COMPONENTS, len(sources) * tests - 2))
    return min(range(2, most + 1, 2), key=score)


@dataclass(frozen=True)
class Ridge:
    """(GᵀG + λ)⁻¹ Gᵀ through G's singular values, so that λ = 0 and too few rows both work."""

    left: Matrix
    singular: Array
    right: Matrix
    # The share of each singular direction that the estimate keeps: s² / (s² + λ).
    kept: Array

    @classmethod
    def of(cls, rows: Matrix, ridge: float) -> "Ridge":
        left, singular, right = np.linalg.svd(rows, full_matrices=False)
        seen = singular > 1e-12 * singular[0]
        singular = singular[seen]
        return cls(left[:, seen], singular, right[seen], singular**2 / (singular**2 + ridge))

    def estimate(self, right_side: Array) -> Array:
        return np.asarray((right_side @ self.left * self.kept / self.singular) @ self.right)

    def bias(self, z: Array) -> Array:
        """−λ (GᵀG + λ)⁻¹ z."""
        return np.asarray((self.right @ z * self.kept) @ self.right - z)

    @property
    def leverage(self) -> Array:
        return np.asarray(self.left**2 @ self.kept)

    @property
    def spectrum(self) -> Array:
        """The eigenvalues of GᵀG, largest first."""
        return np.pad(self.singular**2, (0, self.right.shape[1] - len(self.singular)))
