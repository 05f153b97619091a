"""A mesh and the fields on its nodes, from any file that meshio reads."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import meshio
import numpy as np

from ..core.mesh import Mesh
from ..errors import RequestError, StateError
from .variables import listed

# The corners of the triangles or tetrahedra that fill each kind of cell.
_SIMPLICES = {
    "triangle": [[0, 1, 2]],
    "triangle6": [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]],
    "quad": [[0, 1, 2], [0, 2, 3]],
    "tetra": [[0, 1, 2, 3]],
    "pyramid": [[0, 1, 2, 4], [0, 2, 3, 4]],
    "wedge": [[0, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5]],
    "hexahedron": [
        [0, 1, 2, 6],
        [0, 2, 3, 6],
        [0, 3, 7, 6],
        [0, 7, 4, 6],
        [0, 4, 5, 6],
        [0, 5, 1, 6],
    ],
}


class MeshWithFields(Mesh):
    """The `Mesh` of a file, with what else the file holds.

    Attributes:
        fields: The fields on the nodes by name, each of the shape (nodes,) or (components, nodes).
        parameters: The file's single numbers by name, such as those of VTK's `FieldData`.
        cell_fields: The names of the fields that are given on the cells, which are not read.
        notes: What was decided in reading.
    """

    fields: dict[str, np.ndarray]
    parameters: dict[str, float]
    cell_fields: tuple[str, ...]
    notes: tuple[str, ...]


def read_mesh(path: str | Path, *, file_format: str | None = None) -> MeshWithFields:
    """Read a mesh from a file of Gmsh, VTK, XDMF, Abaqus or another format of meshio.

    Args:
        path: The file.
        file_format: meshio's name of its format, if the suffix does not show it.

    Returns:
        A `Mesh` for `space`, with its `nodes`, `cells`, the `fields` on its nodes and `notes`.

    Notes:
        Only the cells of the highest dimension are kept, since the others mark the boundary. They
        are cut into triangles or tetrahedra. Of cells of higher order, other than six-node
        triangles, only the corners count, and their further nodes are masked. Fields on the cells
        are left out.

    Example:
        >>> import meshio
        >>> corners = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
        >>> meshio.Mesh(corners, {"triangle": [[0, 1, 2]]}, {"u": [1, 2, 3]}).write("plate.vtu")
        >>> ts.read_mesh("plate.vtu").fields["u"]
        array([1., 2., 3.])
    """
    stored = _read_with_meshio(path, file_format)
    # Cells of fewer dimensions only mark the boundary.
    dimension = max((block.dim for block in stored.cells), default=0)
    blocks = [block for block in stored.cells if block.dim == dimension]
    try:
        mesh = MeshWithFields(stored.points, _simplices(blocks))
    except (RequestError, StateError) as error:
        raise StateError(f"{str(path)!r} holds no usable mesh: {error}") from None
    mesh.fields = _node_fields(stored)
    mesh.parameters = _parameters(stored)
    mesh.cell_fields = tuple(name for name in stored.cell_data if not name.startswith("gmsh:"))

    kinds = listed(list(dict.fromkeys(block.type for block in blocks)))
    notes = [f"Read {mesh.points:,} nodes and {len(mesh.cells):,} simplices from cells {kinds}."]
    if mesh.mask is not None:
        notes.append(f"Masked {(~mesh.mask).sum():,} nodes that are no corner of a cell.")
    if mesh.cell_fields:
        names = listed(mesh.cell_fields)
        notes.append(f"Left out {names}, given on the cells and not on the nodes.")
    mesh.notes = tuple(notes)
    return mesh


def _read_with_meshio(path: str | Path, file_format: str | None) -> meshio.Mesh:
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            return meshio.read(path, file_format)
    except (Exception, SystemExit) as error:
        # When no reader fits, meshio prints why and exits.
        cause = printed.getvalue() if isinstance(error, SystemExit) else str(error)
        cause = " ".join(cause.split())
        raise StateError(f"cannot read {str(path)!r} as a mesh: {cause[:200]}") from error


def _simplices(blocks: list[meshio.CellBlock]) -> np.ndarray:
    """The triangles or tetrahedra that fill some cells."""
    parts = []
    for block in blocks:
        # Of a cell of higher order, such as quad8, only the corners count.
        kind = block.type if block.type in _SIMPLICES else block.type.rstrip("0123456789")
        if kind not in _SIMPLICES:
            raise StateError(f"cells of the kind {block.type!r} are not read; save triangles")
        parts += [block.data[:, corners] for corners in _SIMPLICES[kind]]
    if not parts:
        return np.empty((0, 3))
    simplices = np.concatenate(parts)
    # A quadrilateral that names a corner twice is a triangle, and its other half is nothing.
    has_distinct_corners = np.diff(np.sort(simplices, axis=1), axis=1).all(axis=1)
    return np.asarray(simplices[has_distinct_corners])


def _node_fields(stored: meshio.Mesh) -> dict[str, np.ndarray]:
    fields = {}
    for name, values in stored.point_data.items():
        if not name.startswith("gmsh:"):
            columns = np.reshape(values, (len(values), -1)).astype(float)
            fields[name] = columns[:, 0] if columns.shape[1] == 1 else columns.T
    return fields


def _parameters(stored: meshio.Mesh) -> dict[str, float]:
    """The file's single numbers. Gmsh and XDMF keep pairs there, which tag parts of the mesh."""
    arrays = {name: np.asarray(value) for name, value in stored.field_data.items()}
    return {
        name: float(array.item())
        for name, array in arrays.items()
        if array.size == 1 and array.dtype.kind in "iuf"
    }
