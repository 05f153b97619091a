"""What two tangents do to perturbations that are not single columns of the basis."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh

from ...core.arrays import Array, Matrix, State
from ...core.operator import Tangent
from ...core.trees import Tree
from .comparison import Comparison
from .spectral import relative_error

_LEADING = 10


def response(model: Tangent, true: Tangent, direction: State, unit: Array) -> Tree:
    """Both responses to a direction. All three are multiplied by `unit`."""
    size = np.abs(direction).max() or 1.0  # the error does not depend on the direction's scale
    learned, exact = (side.push(direction[None] / size)[0] for side in (model, true))
    return {
        "direction": direction * unit,
        "model": learned * size * unit,
        "true": exact * size * unit,
        "error": relative_error(learned, exact),
    }


def stability(comparison: Comparison, unit: Array) -> Tree:
    """What needs a whole Jacobian is left undefined on a large grid."""
    probes, shape = comparison.probes, comparison.truth.state.shape
    sides = {"model": comparison.model, "true": comparison.true}

    def both(measure: Callable[[Tangent], Any]) -> Tree:
        return {name: measure(side) for name, side in sides.items()}

    def worst(direction: Array) -> Tree:
        sign = np.sign(direction.flat[np.abs(direction).argmax()])
        direction = sign * np.sqrt(direction.size) * direction.reshape(shape)
        return response(comparison.model, comparison.true, direction, unit)

    def mixture(errors: Matrix) -> Array:
        coefficients = np.zeros((1, len(probes.basis)))
        coefficients[0, probes.mapped.indices] = _strongest(errors)[1]
        return probes.basis.states(coefficients)

    found = {
        "spectral_radius": {
            "model": comparison.radius.value,
            "true": comparison.truth.radius.value,
        },
        "singular_values": both(lambda _: []),
        "false_growth": None,
        "worst": None,
        "mean": {"gain": both(lambda _: None), "leak": both(lambda _: None)},
    }
    if not probes.dense:
        return found | {"worst_in_map": worst(mixture(comparison.maps[0] - comparison.maps[1]))}
    model, true = comparison.model.dense(), comparison.true.dense()
    columns = probes.basis.columns(probes.mapped.indices).reshape(len(probes.mapped), -1)
    squared_gains, inputs = np.linalg.eigh(true.T @ true)
    not_amplified = inputs[:, squared_gains <= 1 + 1e-5]
    return found | {
        "singular_values": {
            "model": np.sqrt(np.linalg.eigvalsh(model.T @ model)[::-1][:_LEADING].clip(0)),
            "true": np.sqrt(squared_gains[::-1][:_LEADING].clip(0)),
        },
        "false_growth": _strongest(model @ not_amplified)[0] if not_amplified.size else None,
        "worst": worst(_strongest(model - true)[1]),
        "worst_in_map": worst(mixture((model - true) @ columns.T)),
        "mean": {
            "gain": both(lambda side: side.dense().sum(axis=0).mean()),
            "leak": both(lambda side: side.dense().sum(axis=0).std()),
        },
    }


def _strongest(matrix: Matrix) -> tuple[float, State]:
    """The largest singular value and its unit input."""
    last = matrix.shape[1] - 1
    squared, inputs = eigh(matrix.T @ matrix, subset_by_index=(last, last))
    if not squared.size:  # LAPACK's subset driver can come back empty on repeated eigenvalues
        squared, inputs = np.linalg.eigh(matrix.T @ matrix)
    return float(np.sqrt(max(squared[-1], 0))), inputs[:, -1]
