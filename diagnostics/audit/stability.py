"""What two tangents do to perturbations that are not single columns of the basis."""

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
    model: Tangent,
    true: Tangent | None,
    direction: State,
    spaces: tuple[Space, Space] | None = None,
) -> Tree:
    """Both responses to a direction. With `spaces`, all three are then put in the user's units."""
    size = np.abs(direction).max() or 1.0  # the error does not depend on the direction's scale
    learned = model.push(direction[None] / size)[0]
    exact = true.push(direction[None] / size)[0] if true else learned * np.nan
    found = {"direction": direction, "model": learned * size, "true": exact * size}
    if spaces:
        domain, codomain = spaces
        for name, space in zip(found, (domain, codomain, codomain), strict=True):
            found[name] = space.filled(space.physical(found[name]), np.nan)
    return found | {"error": relative_error(learned, exact)}


def stability(comparison: Comparison) -> Tree:
    """The report's section `stability`. A large grid leaves most of it undefined."""
    probes, problem, unit = comparison.probes, comparison.problem, comparison.gain_unit
    domain, codomain = problem.domain, problem.codomain

    def worst(direction: Array) -> Tree:
        """Both responses to this direction at RMS 1, which with channels is in their scales."""
        direction = direction.reshape(domain.state_shape) * np.sign(
            direction.flat[np.abs(direction).argmax()]
        )
        size = np.sqrt(domain.size) / (1 if domain.channels else domain.scale[0])
        return response(comparison.model, comparison.true, size * direction, (domain, codomain))

    def mixture(errors: Matrix) -> Array:
        coefficients = np.zeros((1, len(probes.basis)))
        coefficients[0, probes.mapped.indices] = _strongest(errors)[1]
        return probes.basis.states(coefficients)

    undefined = {"model": None, "true": None}
    found: Tree = {
        "spectral_radius": {"model": comparison.radii[0].value, "true": comparison.radii[1].value},
        "singular_values": {"model": [], "true": []},
        "false_growth": None,
        "worst": None,
        "mean": {"gain": undefined, "leak": undefined},
    }
    if not (probes.dense and comparison.true):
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
    if problem.is_stepper and (not_amplified := inputs[:, squared_gains <= 1 + 1e-5]).size:
        found["false_growth"] = _strongest(model @ not_amplified)[0]
    if probes.is_square:
        constant = np.broadcast_to(
            np.sqrt(domain.weights / domain.size), domain.state_shape
        ).ravel()
        means = {"model": constant @ model, "true": constant @ true}
        found["mean"] = {
            "gain": {name: unit * row @ constant for name, row in means.items()},
            "leak": {name: unit * _apart_from(constant, row) for name, row in means.items()},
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
