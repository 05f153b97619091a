"""Gains, projected maps, phases and their errors, from two tangents' responses to a basis.

Results are nested dicts of arrays in the report's shape, with NaN for what is undefined.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Matrix, norms, ratio
from ...core.basis import Basis
from ...core.trees import Tree

_NEGLIGIBLE_BLOCK = 1e-3
# Below this share of the largest true block, a block's angle is that of rounding noise.
_NO_ANGLE = 1e-7


def relative_error(value: Array, reference: Array) -> float:
    return float(ratio(np.linalg.norm(value - reference), np.linalg.norm(reference)))


@dataclass(frozen=True)
class Columns:
    """The columns with 0 < |k| ≤ radius. A block is a wave's cosine and sine, or one column."""

    basis: Basis
    radius: int

    @cached_property
    def indices(self) -> Array:
        return self.basis.up_to(self.radius)

    def __len__(self) -> int:
        return len(self.indices)

    def __getattr__(self, name: str) -> Array:
        """`shells`, `waves`, `channel` and `is_sine` of these columns."""
        return np.asarray(getattr(self.basis, name)[self.indices])

    @property
    def block(self) -> int:
        return 2 if self.basis.has_phase else 1

    @cached_property
    def same_wave(self) -> Matrix:
        return np.asarray((self.waves[:, None] == self.waves).all(axis=2))

    def by_shell(self, values: Array, among: Any = True) -> Array:
        """The sum over each of the shells 1 to radius."""
        return np.bincount(self.shells, np.where(among, values, 0), self.radius + 1)[1:]


def gains(columns: Columns, model: Array, true: Array) -> Tree:
    """A shell's gain is the RMS over its columns."""
    curves: Tree = {"model": {}, "true": {}, "error": {}}
    for name, among in (("cos", ~columns.is_sine), ("sin", columns.is_sine)):
        count = columns.by_shell(np.ones(len(columns)), among)
        squares = [columns.by_shell(part**2, among) for part in (model, true, model - true)]
        curves["model"][name], curves["true"][name] = np.sqrt(ratio(np.array(squares[:2]), count))
        errors, sizes = (np.sqrt(part.cumsum()) for part in (squares[2], squares[1]))
        curves["error"][name] = ratio(errors, sizes, 1e-13 * np.max(true))
    return curves


def error_over_tolerance(columns: Columns, errors: Array, true: Array) -> Array:
    """Each shell's error over what it is allowed: 10% of its response, or 1% of the largest."""
    count = np.maximum(columns.by_shell(np.ones(len(columns))), 1)
    error, size = (np.sqrt(columns.by_shell(part**2) / count) for part in (errors, true))
    return np.asarray(ratio(error, np.maximum(0.1 * size, 0.01 * size.max())))


def trusted_modes(error_over_tolerance: Array) -> int:
    return int(np.cumprod(error_over_tolerance < 1).sum())


def amplitudes(columns: Columns, weights: Array) -> Array:
    """The data's RMS amplitude in each shell, over the largest."""
    count = columns.by_shell(np.ones(len(columns)))
    return np.asarray(np.sqrt(ratio(columns.by_shell(weights[columns.indices] ** 2), count)))


@dataclass(frozen=True)
class Blocks:
    """For each wave, how the two maps take it to itself."""

    true_size: Array
    error: Array
    angle: Array

    @classmethod
    def undefined(cls, columns: Columns) -> "Blocks":
        """For a map between different spaces, where no wave has its like in the output."""
        return cls(*np.full((3, len(columns) // columns.block), np.nan))

    @classmethod
    def of(cls, columns: Columns, maps: Sequence[Matrix]) -> "Blocks":
        width = columns.block
        count = len(columns) // width
        blocks = np.einsum("skikj->skij", np.reshape(maps, (2, count, width, count, width)))
        sizes = norms(blocks[1])
        counts = (sizes >= _NEGLIGIBLE_BLOCK * sizes.max()) & (sizes > 1e-13)
        error = np.where(counts, ratio(norms(blocks[0] - blocks[1]), sizes), np.nan)
        if width == 1:
            return cls(sizes, error, np.full(count, np.nan))
        turns = blocks[..., 0, 0] + blocks[..., 1, 1] + 1j * (blocks[..., 1, 0] - blocks[..., 0, 1])
        angle = np.angle(turns[0] * turns[1].conj())
        angle[angle == -np.pi] = np.pi
        has_angle = (np.abs(turns) > _NO_ANGLE * sizes.max()).all(axis=0)
        return cls(sizes, error, np.where(counts & has_angle, angle, np.nan))

    def over_shells(self, columns: Columns, values: Array) -> Array:
        """A shell's one value with its sign, or the RMS of several, weighted by the true blocks."""
        each = np.repeat(values, columns.block)
        weights, defined = np.repeat(self.true_size**2, columns.block), ~np.isnan(each)
        total = columns.by_shell(weights, defined)
        if np.bincount(columns.shells).max() == columns.block:
            return np.where(total > 0, columns.by_shell(each, defined) / columns.block, np.nan)
        return np.asarray(np.sqrt(ratio(columns.by_shell(weights * each**2, defined), total, 0)))


def map_metrics(columns: Columns, maps: Sequence[Matrix], blocks: Blocks, is_square: bool) -> Tree:
    def share(kept: Matrix) -> Tree:
        if not is_square:
            return {"model": np.nan, "true": np.nan}
        model, true = (ratio(np.linalg.norm(a[kept]), np.linalg.norm(a)) for a in maps)
        return {"model": model, "true": true}

    return {
        "phase_error": mean_of_defined(np.abs(blocks.angle)),
        "block_error": mean_of_defined(blocks.error),
        "off_diagonal": share(~np.eye(len(columns), dtype=bool)),
        "off_block": share(~columns.same_wave),
    }


def channel_blocks(rows: Columns, columns: Columns, maps: Sequence[Matrix]) -> Tree:
    """The size of the map from each channel (a column) to each channel (a row)."""
    into, out_of = (np.eye(each.basis.grid.channels or 1)[each.channel] for each in (rows, columns))
    learned, exact = maps
    model, true, error = (
        np.sqrt(into.T @ a**2 @ out_of) for a in (learned, exact, learned - exact)
    )
    per_column = np.sqrt(np.maximum(out_of.sum(axis=0), 1))
    return {
        "model": model / per_column,
        "true": true / per_column,
        "error": ratio(error, np.linalg.norm(exact)),
    }


def mean_of_defined(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan
