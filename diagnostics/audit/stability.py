"""What two tangents do to perturbations that are not single columns of the basis."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import eigh

from ...core.arrays import Array, Matrix, State
from ...core.operator import Tangent
from ...core.space import Space
from ...core.trees import Tree
from .comparison import Comparison
from .spectral import relative_error

_LEADING = 10


def response(
    model: Tangent, true: Tangent, direction: State, spaces: tuple[Space, Space] | None = None
) -> Tree:
    """Both responses to a direction. With `spaces`, all three are then put in the user's units."""
    size = np.abs(direction).max() or 1.0  # the error does not depend on the direction's scale
    learned, exact = (side.push(direction[None] / size)[0] for side in (model, true))
    found = {"direction": direction, "model": learned * size, "true": exact * size}
    for name, space in zip(
        found, (spaces[0], spaces[1], spaces[1]) if spaces else (), strict=False
    ):
        found[name] = space.filled(space.physical(found[name]), np.nan)
    return found | {"error": relative_error(learned, exact)}


def stability(comparison: Comparison) -> Tree:
    """What needs a whole Jacobian is left undefined on a large grid."""
    probes, setup, unit = comparison.probes, comparison.setup, comparison.gain_unit
    domain, codomain, is_known = setup.domain, setup.codomain, comparison.true.is_known

    def both(measure: Callable[[Tangent], Any]) -> Tree:
        return {"model": measure(comparison.model), "true": measure(comparison.true)}

    def worst(direction: Array) -> Tree:
        """Of RMS 1: in the user's units, or with channels in units of their scales."""
        direction = direction.reshape(domain.state_shape) * np.sign(
            direction.flat[np.abs(direction).argmax()]
        )
        size = np.sqrt(domain.size) / (1 if domain.channels else domain.scale[0])
        return response(comparison.model, comparison.true, size * direction, (domain, codomain))

    def mixture(errors: Matrix) -> Array:
        coefficients = np.zeros((1, len(probes.basis)))
        coefficients[0, probes.mapped.indices] = _strongest(errors)[1]
        return probes.basis.states(coefficients)

    found: Tree = {
        "spectral_radius": dict(
            zip(("model", "true"), (r.value for r in comparison.radii), strict=True)
        ),
        "singular_values": both(lambda _: []),
        "false_growth": None,
        "worst": None,
        "mean": {"gain": both(lambda _: None), "leak": both(lambda _: None)},
    }
    if not (probes.dense and is_known):
        # With no truth, it is the mixture that the model amplifies most.
        errors = comparison.maps.model - np.nan_to_num(comparison.maps.true)
        return found | {"worst_in_map": worst(mixture(errors))}
    model, true = comparison.model.dense(), comparison.true.dense()
    columns = probes.basis.columns(probes.mapped.indices).reshape(len(probes.mapped), -1)
    squared_gains, inputs = np.linalg.eigh(true.T @ true)
    leading = min(_LEADING, *true.shape)
    found |= {
        "singular_values": {
            "model": unit * np.sqrt(np.linalg.eigvalsh(model.T @ model)[::-1][:leading].clip(0)),
            "true": unit * np.sqrt(squared_gains[::-1][:leading].clip(0)),
        },
        "worst": worst(_strongest(model - true)[1]),
        "worst_in_map": worst(mixture((model - true) @ columns.T)),
    }
    if setup.is_stepper and (not_amplified := inputs[:, squared_gains <= 1 + 1e-5]).size:
        found["false_growth"] = _strongest(model @ not_amplified)[0]
    if probes.is_square:
        constant = np.broadcast_to(
            np.sqrt(domain.weights / domain.size), domain.state_shape
        ).ravel()
        found["mean"] = {
            "gain": both(lambda side: unit * constant @ side.dense() @ constant),
            "leak": both(lambda side: unit * _apart_from(constant, constant @ side.dense())),
        }
    return found


def _apart_from(unit_vector: Array, vector: Array) -> float:
    return float(np.linalg.norm(vector - (vector @ unit_vector) * unit_vector))


def _strongest(matrix: Matrix) -> tuple[float, State]:
    """The largest singular value and its unit input."""
    last = matrix.shape[1] - 1
    squared, inputs = eigh(matrix.T @ matrix, subset_by_index=(last, last))
    if not squared.size:  # LAPACK's subset driver can come back empty on repeated eigenvalues
        squared, inputs = np.linalg.eigh(matrix.T @ matrix)
    return float(np.sqrt(max(squared[-1], 0))), inputs[:, -1]
