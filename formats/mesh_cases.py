"""A folder of mesh files, as a data set in which each case has its own mesh."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import meshio
import numpy as np

from ..core.mesh import Mesh
from ..errors import AmbiguousStateError, StateError
from .choosing import by_number
from .meshes import MeshWithFields, read_mesh
from .variables import counted, listed, quoted


@dataclass(frozen=True, eq=False, repr=False)
class MeshCases:
    """The cases that `read_meshes` finds in a folder. Each list has one entry for each case.

    Attributes:
        names: The files' paths from the folder.
        meshes: The meshes, to pass as `space`. The positions of a mesh are its `nodes`.
        fields: The fields on the nodes by name, each of the shape (nodes,) or (nodes, components).
        parameters: The files' single numbers by name, each as an array of the shape (cases,).
        notes: What was decided in reading.
    """

    names: list[str]
    meshes: list[Mesh]
    fields: dict[str, list[np.ndarray]]
    parameters: dict[str, np.ndarray]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        held = listed([*self.fields, *self.parameters])
        return f"<{counted(len(self), 'case')} on meshes, with {held}>"


def read_meshes(
    folder: str | Path,
    *,
    pattern: str | None = None,
    variables: Sequence[str] | None = None,
    file_format: str | None = None,
) -> MeshCases:
    """Read a folder of mesh files with fields, one file for each case.

    The cases come in the order of the files' names, with `case_2` before `case_10`. Each file is
    read as `read_mesh` reads it, and all must hold the same fields and parameters.

    Args:
        folder: Where the files are.
        pattern: Which files, such as `*.vtu` or `*/internal.vtu`. By default it is the files of
            the folder itself that meshio knows by their suffix.
        variables: The names of the fields and parameters to keep. By default all are kept.
        file_format: meshio's name of the format, if the suffix does not show it.

    Returns:
        The `names`, `meshes`, `fields` and `parameters` of the cases, and `notes`.

    Example:
        >>> import meshio
        >>> for width in (2, 10):
        ...     corners = [[0.0, 0.0, 0.0], [width, 0.0, 0.0], [0.0, 1.0, 0.0]]
        ...     plate = meshio.Mesh(corners, {"triangle": [[0, 1, 2]]}, {"u": [0, width, 0]})
        ...     plate.write(f"plate_{width}.vtu")
        >>> cases = ts.read_meshes(".", pattern="plate_*.vtu")
        >>> cases.names
        ['plate_2.vtu', 'plate_10.vtu']
        >>> cases.fields["u"][0]
        array([0., 2., 0.])
    """
    folder = Path(folder)
    if isinstance(variables, str):
        variables = variables.split(",")
    names = _file_names(folder, pattern)
    cases: list[MeshWithFields] = []
    for name in names:
        case = read_mesh(folder / name, file_format=file_format)
        if variables is not None:
            _keep_only(case, name, variables)
        if cases:
            _check_alike(case, name, cases[0], names[0])
        elif not case.fields:
            raise _no_fields(case, name)
        _check_finite(case, name)
        cases.append(case)
    first = cases[0]
    fields = {key: [case.fields[key].T for case in cases] for key in first.fields}
    parameters = {key: np.array([c.parameters[key] for c in cases]) for key in first.parameters}
    return MeshCases(names, list(cases), fields, parameters, _notes(cases, names))


def _file_names(folder: Path, pattern: str | None) -> list[str]:
    """The paths of the cases' files from the folder, in their natural order."""
    if not folder.is_dir():
        raise StateError(f"{str(folder)!r} is no folder; give the one that holds the mesh files")
    if pattern is None:
        files = _files_of_one_format(folder)
    else:
        files = _visible_files(folder, pattern)
        if not files:
            raise StateError(f"no file in {str(folder)!r} fits the pattern {quoted(pattern)}")
    names = sorted(file.relative_to(folder).as_posix() for file in files)
    return sorted(names, key=by_number)


def _files_of_one_format(folder: Path) -> list[Path]:
    files = [file for file in _visible_files(folder, "*") if _mesh_suffix(file)]
    if not files:
        raise StateError(
            f"the folder {str(folder)!r} holds no mesh file, such as .vtu, .vtk, .xdmf or .msh; "
            "if each case has a folder of its own, set pattern, as in '*/*.vtu'"
        )
    suffixes = sorted({_mesh_suffix(file) for file in files})
    if len(suffixes) > 1:
        choices = [f"*{suffix}" for suffix in suffixes]
        message = (
            f"the folder {str(folder)!r} holds mesh files of several formats; set pattern to one "
            f"of {listed(choices)}"
        )
        raise AmbiguousStateError(message, "pattern", choices)
    return files


def _visible_files(folder: Path, pattern: str) -> list[Path]:
    try:
        found = list(folder.glob(pattern))
    except (ValueError, NotImplementedError) as error:  # an empty or an absolute pattern
        raise StateError(f"the pattern {quoted(pattern)} cannot be used: {error}") from None
    return [path for path in found if not path.name.startswith(".") and not path.is_dir()]


def _mesh_suffix(file: Path) -> str:
    """The end of a file's name that meshio knows it by, or "" if there is none."""
    for suffix in meshio.extension_to_filetypes:
        if file.name.lower().endswith(suffix):
            return str(suffix)
    return ""


def _keep_only(case: MeshWithFields, name: str, variables: Sequence[str]) -> None:
    held = [*case.fields, *case.parameters]
    for key in variables:
        if key in case.cell_fields and key not in held:
            raise StateError(
                f"{quoted(name)} gives {quoted(key)} on the cells; save it on the nodes"
            )
        if key not in held:
            raise StateError(
                f"{quoted(name)} has no field or parameter {quoted(key)}; it holds "
                f"{listed(held) or 'none'}"
            )
    case.fields = {key: case.fields[key] for key in variables if key in case.fields}
    case.parameters = {key: case.parameters[key] for key in variables if key in case.parameters}


def _no_fields(case: MeshWithFields, name: str) -> StateError:
    message = f"{quoted(name)} gives no field on its nodes"
    if case.cell_fields:
        message += f", only {listed(case.cell_fields)} on its cells; save the fields on the nodes"
    return StateError(message)


def _check_alike(case: MeshWithFields, name: str, first: MeshWithFields, first_name: str) -> None:
    """Raise an error for the first thing in which a case differs from the first case."""
    own, expected = _contents(case), _contents(first)
    remedy = "; set variables to the names that all the files share"
    for key in expected | own:
        if own.get(key) != expected.get(key):
            raise StateError(
                f"{quoted(key)} is {own.get(key, 'missing')} in {quoted(name)}, but "
                f"{expected.get(key, 'missing')} in {quoted(first_name)}{remedy}"
            )
    if _kind_of(case) != _kind_of(first):
        raise StateError(
            f"{quoted(name)} holds {_kind_of(case)}, but {quoted(first_name)} holds "
            f"{_kind_of(first)}"
        )


def _contents(case: MeshWithFields) -> dict[str, str]:
    """What each name of a file stands for, in words."""
    contents = dict.fromkeys(case.parameters, "a single number")
    for key, values in case.fields.items():
        contents[key] = f"a field of {counted(len(np.atleast_2d(values)), 'component')}"
    return contents


def _kind_of(mesh: Mesh) -> str:
    if mesh.cells.shape[1] == 4:
        return "tetrahedra"
    return "a plane mesh" if mesh.nodes.shape[1] == 2 else "a surface in three dimensions"


def _check_finite(case: MeshWithFields, name: str) -> None:
    """Nodes that are in no cell are masked, and may hold anything."""
    remedy = "; mend the file, or set variables to the names that you need"
    for key, values in case.fields.items():
        is_bad = ~np.isfinite(np.atleast_2d(values)).all(axis=0)
        if case.mask is not None:
            is_bad &= case.mask
        if is_bad.any():
            node = is_bad.argmax()
            raise StateError(
                f"{quoted(key)} in {quoted(name)} is not finite at node {node}{remedy}"
            )
    for key, value in case.parameters.items():
        if not np.isfinite(value):
            raise StateError(f"{quoted(key)} in {quoted(name)} is {value}{remedy}")


def _notes(cases: list[MeshWithFields], names: list[str]) -> tuple[str, ...]:
    sizes = [case.points for case in cases]
    notes = [
        f"Read {counted(len(cases), 'case')} of {min(sizes):,} to {max(sizes):,} nodes, from "
        f"{quoted(names[0])} to {quoted(names[-1])}."
    ]
    masked = sum(int((~case.mask).sum()) for case in cases if case.mask is not None)
    if masked:
        notes.append(f"Masked {counted(masked, 'node')} in all, each no corner of a cell.")
    on_cells = list(dict.fromkeys(key for case in cases for key in case.cell_fields))
    if on_cells:
        notes.append(f"Left out {listed(on_cells)}, given on the cells and not on the nodes.")
    return tuple(notes)
