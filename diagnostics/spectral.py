"""Gains, projected maps, phases and their errors: matrix products on two Jacobians.

Results are nested dicts of arrays in the report's shape, with NaN for what is undefined.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..solvers import fourier
from ..solvers.arrays import Array, Matrix

Tree: TypeAlias = dict[str, Any]

# Float64 leaves this much where the exact answer is zero.
_ZERO = 1e-13
_NEGLIGIBLE_BLOCK = 1e-3
# Below this share of the largest true block, a block's angle is that of rounding noise.
_NO_ANGLE = 1e-7


def ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator > _ZERO, denominator, np.nan)


def relative_error(value: Array, reference: Array) -> float:
    return float(ratio(np.linalg.norm(value - reference), np.linalg.norm(reference)))


def project(jacobian: Matrix, modes: int) -> Matrix:
    basis = fourier.basis(len(jacobian), modes)
    return np.asarray(basis.T @ jacobian @ basis)


def off_block_part(projected: Matrix) -> Matrix:
    pair = np.arange(len(projected)) // 2
    return np.where(pair[:, None] == pair, 0, projected)


def compare(model: Matrix, true: Matrix, modes: int, max_mode: int) -> Tree:
    basis = fourier.basis(len(true), max(modes, max_mode))
    responses = np.stack([model, true]) @ basis
    all_gains = np.linalg.norm(responses, axis=1).reshape(2, -1, 2)  # side, mode, cos or sin
    gains = all_gains[:, :max_mode]
    squares = np.stack([gains[0] - gains[1], gains[1]]) ** 2
    accumulated = ratio(*np.sqrt(squares.cumsum(axis=1)))

    maps = basis[:, : 2 * modes].T @ responses[..., : 2 * modes]
    phase_error, block_error = _block_errors(maps, modes)
    pair_errors = np.linalg.norm(responses[0] - responses[1], axis=0).reshape(-1, 2)
    pair_sizes = np.linalg.norm(all_gains[1], axis=1)
    allowed = np.maximum(0.1 * pair_sizes, 0.01 * pair_sizes.max())
    distrust = ratio(np.linalg.norm(pair_errors, axis=1), allowed)

    def share(part: Callable[[Matrix], Matrix]) -> Tree:
        model_share, true_share = (ratio(np.linalg.norm(part(a)), np.linalg.norm(a)) for a in maps)
        return {"model": model_share, "true": true_share}

    return {
        "gains": {
            "model": _named(gains[0]),
            "true": _named(gains[1]),
            "error": _named(accumulated),
        },
        "map": {
            "model": maps[0],
            "true": maps[1],
            "error": ratio(np.abs(maps[0] - maps[1]), np.linalg.norm(maps[1])),
        },
        "phase": {"error": phase_error, "block_error": block_error},
        "metrics": {
            "gain_error": relative_error(all_gains[0, :modes], all_gains[1, :modes]),
            "map_error": relative_error(*maps),
            "phase_error": _mean_of_defined(np.abs(phase_error)),
            "block_error": _mean_of_defined(block_error),
            "trusted_modes": trusted_modes(distrust),
            "off_diagonal": share(lambda a: a - np.diag(np.diag(a))),
            "off_block": share(off_block_part),
        },
        "distrust": distrust,
    }


def trusted_modes(distrust: Array) -> int:
    """`distrust` is each pair's error over what it is allowed."""
    return int(np.cumprod(distrust < 1).sum())


def combine(trees: list[Any], reduce: Callable[[Array], Any]) -> Any:
    """Reduce over the trees, leaf by leaf, along the first axis."""
    if isinstance(trees[0], dict):
        return {key: combine([tree[key] for tree in trees], reduce) for key in trees[0]}
    return reduce(np.array(trees, dtype=float))


def mean(values: Array) -> Any:
    return values.mean(axis=0)


def deviation(values: Array) -> Any:
    return (values - values[0]).std(axis=0, ddof=1)  # exactly 0 where all are equal


def mean_angle(angles: Array) -> Any:
    """Errors near +π and −π are close to each other, and must not cancel."""
    return np.arctan2(mean(np.sin(angles)), mean(np.cos(angles)))


def _block_errors(maps: Array, modes: int) -> tuple[Array, Array]:
    blocks = np.einsum("skikj->skij", maps.reshape(2, modes, 2, modes, 2))
    sizes = np.linalg.norm(blocks[1], axis=(1, 2))
    counts = (sizes >= _NEGLIGIBLE_BLOCK * sizes.max()) & (sizes > _ZERO)
    block_error = ratio(np.linalg.norm(blocks[0] - blocks[1], axis=(1, 2)), sizes)
    turns = blocks[..., 0, 0] + blocks[..., 1, 1] + 1j * (blocks[..., 1, 0] - blocks[..., 0, 1])
    phase_error = np.angle(turns[0] * turns[1].conj())
    phase_error[phase_error == -np.pi] = np.pi
    has_angle = (np.abs(turns) > _NO_ANGLE * sizes.max()).all(axis=0)
    return np.where(counts & has_angle, phase_error, np.nan), np.where(counts, block_error, np.nan)


def _named(columns: Array) -> Tree:
    return {"cos": columns[:, 0], "sin": columns[:, 1]}


def _mean_of_defined(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan
