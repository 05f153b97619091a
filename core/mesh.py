"""The nodes of a mesh of triangles or tetrahedra."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..errors import RequestError
from .arrays import Array
from .laplacian import Edges
from .space import Space, as_numbers

# Cells are assembled this many at a time, which bounds the memory.
_CELLS_AT_ONCE = 2**16


class Mesh(Space):
    """Fields on the nodes of a mesh. A node weighs as much as its share of the cells around it.

    Args:
        points: The nodes' positions, of shape (nodes, 2) or (nodes, 3).
        cells: Each cell's nodes, counted from 0: three for a triangle, four for a tetrahedron.
            Triangles in three dimensions make a surface.
        channels: How many fields a state holds on its first axis, if it has such an axis.
        mask: True where a node counts. A node that is in no cell never does.

    Notes:
        A cell that has no size or is inverted is refused by its number. The `laplacian` basis has
        no flux through the walls, and takes up to 2²⁰ points.

    Example:
        >>> square = ts.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]])
        >>> square.cell_sizes().round(3)
        array([0.333, 0.167, 0.333, 0.167])
    """

    kind = "mesh"

    def __init__(
        self,
        points: ArrayLike,
        cells: ArrayLike,
        channels: int | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        self.nodes = _checked_nodes(as_numbers(points, "points"), np.shape(cells))
        self.cells = _checked_cells(as_numbers(cells, "cells"), self.nodes)
        super().__init__((len(self.nodes),), channels, mask)
        self._check_cell_sizes()
        # Shared with every copy that differs only in its channels.
        self._assembled: list[tuple[Array, sparse.sparray]] = []
        used = np.isin(np.arange(len(self.nodes)), self.cells)
        if not used.all():
            self.mask = used if self.mask is None else used & self.mask
            if not self.mask.any():
                raise RequestError("the mask leaves no node that is in a cell")

    def geometry(self) -> dict[str, Any]:
        return {"points": self.nodes, "cells": self.cells}

    def cell_sizes(self) -> Array:
        """The lumped mass matrix."""
        return self._matrices[0]

    def edges(self) -> Edges:
        above = sparse.triu(self._matrices[1], 1, format="coo")
        return Edges(above.row, above.col, -above.data)

    @property
    def _matrices(self) -> tuple[Array, sparse.sparray]:
        if not self._assembled:
            self._assembled.append(self._assemble())
        return self._assembled[0]

    def _assemble(self) -> tuple[Array, sparse.sparray]:
        """The lumped mass and the stiffness of linear elements."""
        import skfem  # it is slow to import
        from skfem.models.poisson import laplace, unit_load

        size = len(self.nodes)
        kind: Any = skfem.MeshTri if self.cells.shape[1] == 3 else skfem.MeshTet
        mass = np.zeros(size)
        stiffness = sparse.csr_array((size, size))
        for start in range(0, len(self.cells), _CELLS_AT_ONCE):
            cells = self.cells[start : start + _CELLS_AT_ONCE]
            # Each cell is assembled apart, in its own plane, so that a surface is no special case.
            apart = np.arange(cells.size).reshape(cells.shape)
            positions = _flattened(self.nodes[cells]).reshape(cells.size, -1)
            mesh = kind(positions.T.copy(), apart.T.copy(), validate=False)
            basis = skfem.Basis(mesh, mesh.elem(), intorder=1)
            glue = sparse.csr_array(
                (np.ones(cells.size), (cells.ravel(), apart.ravel())), shape=(size, cells.size)
            )
            mass += glue @ unit_load.assemble(basis)
            stiffness += glue @ laplace.assemble(basis) @ glue.T
        return mass, stiffness

    def _check_cell_sizes(self) -> None:
        corners = self.nodes[self.cells]
        sides = _flattened(corners)[:, 1:] if self._is_surface else corners[:, 1:] - corners[:, :1]
        volumes = np.linalg.det(sides)
        flat = ~(np.abs(volumes) > 1e-12 * np.linalg.norm(sides, axis=2).prod(axis=1))
        if flat.any():
            cell = int(flat.argmax())
            raise RequestError(f"cell {cell} (nodes {self.cells[cell].tolist()}) has no size")
        if not self._is_surface and (folded := _inverted(self.cells, volumes)) is not None:
            raise RequestError(
                f"cell {folded} (nodes {self.cells[folded].tolist()}) is inverted: it lies on top "
                "of its neighbour"
            )

    @property
    def _is_surface(self) -> bool:
        return self.nodes.shape[1] == self.cells.shape[1]

    def __repr__(self) -> str:
        return self.describe(f"<{len(self.nodes):,} nodes>", f"<{len(self.cells):,} cells>")


def _flattened(corners: Array) -> Array:
    """Each cell's corners about its first one, in axes that lie within the cell."""
    moved = corners - corners[:, :1]
    if corners.shape[1] > corners.shape[2]:
        return moved
    return moved @ np.linalg.qr(moved[:, 1:].swapaxes(1, 2)).Q


def _inverted(cells: Array, volumes: Array) -> int | None:
    """A cell that is on the same side of a face as its neighbour, if there is one.

    The order of a cell's nodes is no guide, since many mesh makers sort them.
    """
    order = np.argsort(cells, axis=1)
    corners = cells.shape[1]
    signs = np.sign(volumes) * np.rint(np.linalg.det(np.eye(corners)[order]))
    ordered = np.take_along_axis(cells, order, axis=1)
    faces = np.concatenate([np.delete(ordered, each, axis=1) for each in range(corners)])
    side = np.concatenate([signs * (-1) ** each for each in range(corners)])
    by_face = np.lexsort((side, *faces.T))
    same = ~np.diff(faces[by_face], axis=0).any(axis=1) & (np.diff(side[by_face]) == 0)
    overlapping = np.r_[by_face[:-1][same], by_face[1:][same]] % len(cells)
    return int(np.bincount(overlapping).argmax()) if overlapping.size else None


def _checked_nodes(nodes: Array, cells_shape: tuple[int, ...]) -> Array:
    if nodes.ndim != 2 or nodes.shape[1] not in (2, 3):
        hint = "; transpose it" if nodes.ndim == 2 and len(nodes) in (2, 3) else ""
        raise RequestError(f"points must have the shape (nodes, 2 or 3), got {nodes.shape}{hint}")
    # Mesh files give a plane mesh a third coordinate that never changes.
    is_plane = nodes.shape[1] == 3 and cells_shape[-1:] == (3,) and not np.ptp(nodes[:, 2])
    return nodes[:, :2] if is_plane else nodes


def _checked_cells(cells: Array, nodes: Array) -> Array:
    if cells.ndim != 2 or not 3 <= cells.shape[1] <= nodes.shape[1] + 1 or not len(cells):
        hint = "; transpose it" if cells.ndim == 2 and len(cells) in (3, 4) else ""
        raise RequestError(
            "cells must have the shape (cells, 3) for triangles, or (cells, 4) for tetrahedra in "
            f"three dimensions; got {cells.shape}{hint}"
        )
    wrong = (cells % 1 != 0) | (cells < 0) | (cells >= len(nodes))
    if wrong.any():
        cell = int(wrong.any(axis=1).argmax())
        raise RequestError(
            f"cell {cell} names the node {cells[wrong][0]:g}, and the nodes are counted from 0 "
            f"to {len(nodes) - 1}"
        )
    return cells.astype(np.int64)
