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
    "triangle": "012",
    "triangle6": "035 314 542 345",
    "quad": "012 023",
    "tetra": "0123",
    "pyramid": "0124 0234",
    "wedge": "0123 1234 2345",
    "hexahedron": "0126 0236 0376 0746 0456 0516",
}


class MeshWithFields(Mesh):
    # By name, each of the shape (nodes,) or (components, nodes).
    fields: dict[str, np.ndarray]
    notes: tuple[str, ...]


def read_mesh(path: str | Path, *, file_format: str | None = None) -> MeshWithFields:
    """Read a mesh from a file of Gmsh, VTK, XDMF, Abaqus or another format of meshio.

    Args:
        path: The file.
        file_format: meshio's name of its format, if the suffix does not tell it.

    Returns:
        A `Mesh` for `space`, with its `nodes`, `cells`, the `fields` on its nodes and `notes`.

    Example:
        >>> mesh = tangentscope.read_mesh("plate.vtu")
        >>> tangentscope.audit(model=net, truth=solver, base=mesh.fields["u"], space=mesh)
    """
    try:
        # When no reader fits, meshio prints why and exits.
        with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
            stored = meshio.read(path, file_format)
    except (Exception, SystemExit) as error:
        cause = " ".join((said.getvalue() if type(error) is SystemExit else str(error)).split())
        raise StateError(f"cannot read {str(path)!r} as a mesh: {cause[:200]}") from error
    # Cells of fewer dimensions only mark the boundary.
    top = max((block.dim for block in stored.cells), default=0)
    blocks, cells = [block for block in stored.cells if block.dim == top], []
    for block in blocks:
        if not (
            parts := _SIMPLICES.get(block.type, _SIMPLICES.get(block.type.rstrip("0123456789")))
        ):
            raise StateError(f"cells of the kind {block.type!r} are not read; save triangles")
        cells += [block.data[:, [*map(int, corners)]] for corners in parts.split()]
    simplices = np.concatenate(cells or [np.empty((0, 3))])
    # A quadrilateral that names a corner twice is a triangle, and its other half is nothing.
    simplices = simplices[np.diff(np.sort(simplices, axis=1), axis=1).all(axis=1)]
    try:
        mesh = MeshWithFields(stored.points, simplices)
    except RequestError as error:
        raise StateError(f"{str(path)!r} holds no usable mesh: {error}") from None
    given = {name: u for name, u in stored.point_data.items() if not name.startswith("gmsh:")}
    columns = {name: np.reshape(u, (len(u), -1)).astype(float) for name, u in given.items()}
    mesh.fields = {name: u[:, 0] if u.shape[1] == 1 else u.T for name, u in columns.items()}
    kinds = listed([*dict.fromkeys(block.type for block in blocks)])
    notes = [f"Read {mesh.points:,} nodes and {len(mesh.cells):,} simplices from cells {kinds}."]
    if mesh.mask is not None:
        notes.append(f"Masked {(~mesh.mask).sum():,} nodes that are no corner of a cell.")
    if on_cells := [name for name in stored.cell_data if not name.startswith("gmsh:")]:
        notes.append(f"Left out {listed(on_cells)}, given on the cells and not on the nodes.")
    mesh.notes = tuple(notes)
    return mesh
