"""What two Jacobians do to perturbations that are not single Fourier modes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh

from ..solvers import fourier
from ..solvers.arrays import Matrix, State
from .report import Response, Stability, plain
from .spectral import relative_error

_LEADING = 10


def response(model: Matrix, true: Matrix, direction: State) -> Response:
    learned, exact = model @ direction, true @ direction
    size = np.abs(direction).max() or 1.0  # the error does not depend on the direction's scale
    error = relative_error(learned / size, exact / size)
    return Response(
        **plain({"direction": direction, "model": learned, "true": exact, "error": error})
    )


def stability(model: Matrix, true: Matrix, modes: int) -> Stability:
    n, basis = len(true), fourier.basis(len(true), modes)

    def both(measure: Callable[[Matrix], Any]) -> dict[str, Any]:
        return {"model": measure(model), "true": measure(true)}

    def worst(direction: State) -> Response:
        sign = np.sign(direction[np.abs(direction).argmax()])
        return response(model, true, sign * np.sqrt(n) * direction)

    squared_gains, inputs = np.linalg.eigh(true.T @ true)
    not_amplified = inputs[:, squared_gains <= 1 + 1e-5]
    false_growth = _strongest(model @ not_amplified)[0] if not_amplified.size else np.nan
    return Stability(
        **plain(
            {
                "singular_values": both(lambda j: np.linalg.svdvals(j)[:_LEADING]),
                "spectral_radius": both(spectral_radius),
                "false_growth": false_growth,
                "worst": worst(_strongest(model - true)[1]),
                "worst_in_map": worst(basis @ _strongest((model - true) @ basis)[1]),
                "mean": {
                    "gain": both(lambda j: j.sum(axis=0).mean()),
                    "leak": both(lambda j: j.sum(axis=0).std()),
                },
            }
        )
    )


def spectral_radius(matrix: Matrix) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def _strongest(matrix: Matrix) -> tuple[float, State]:
    """The largest singular value and its unit input."""
    last = matrix.shape[1] - 1
    squared, inputs = eigh(matrix.T @ matrix, subset_by_index=(last, last))
    if not squared.size:  # LAPACK's subset driver can come back empty on repeated eigenvalues
        squared, inputs = np.linalg.eigh(matrix.T @ matrix)
    return float(np.sqrt(max(squared[-1], 0))), inputs[:, -1]
