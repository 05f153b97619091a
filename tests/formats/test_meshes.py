import meshio
import numpy as np
import pytest

from tangentscope import Mesh, StateError, read_mesh, read_runs

SQUARE = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]], float)
BOX = np.r_[SQUARE, SQUARE + [0, 0, 3]]
TRIANGLES = [[0, 1, 2], [0, 2, 3]]


def size(mesh):
    sides = mesh.nodes[mesh.cells[:, 1:]] - mesh.nodes[mesh.cells[:, :1]]
    return np.abs(np.linalg.det(sides)).sum() / {2: 2, 3: 6}[sides.shape[1]]


@pytest.mark.parametrize("name", ["plate.vtu", "plate.vtk", "plate.xdmf", "plate.msh"])
def test_points_cells_and_fields_come_back(tmp_path, name):
    fields = {"u": np.arange(4.0), "velocity": SQUARE + 1}
    stored = meshio.Mesh(SQUARE, {"line": [[0, 1]], "triangle": TRIANGLES}, fields)
    stored.write(tmp_path / name, "gmsh22" if name.endswith("msh") else None)
    mesh = read_mesh(tmp_path / name)
    assert mesh == Mesh(SQUARE[:, :2], TRIANGLES)
    assert {k: u.tolist() for k, u in mesh.fields.items()} == {
        "u": [0, 1, 2, 3],
        "velocity": (SQUARE + 1).T.tolist(),
    }


@pytest.mark.parametrize(
    ("kind", "points", "expected"),
    [
        ("quad", SQUARE, 2),
        ("triangle6", np.r_[SQUARE[:3], (SQUARE[:3] + SQUARE[[1, 2, 0]]) / 2], 1),
        ("tetra", BOX[[0, 1, 3, 4]], 1),
        ("pyramid", BOX[:5], 2),
        ("wedge", BOX[[0, 1, 2, 4, 5, 6]], 3),
        ("hexahedron", BOX, 6),
    ],
)
def test_other_cells_are_filled_with_simplices(tmp_path, kind, points, expected):
    meshio.Mesh(points, {kind: [range(len(points))]}).write(tmp_path / "cell.vtu")
    mesh = read_mesh(tmp_path / "cell.vtu")
    assert size(mesh) == pytest.approx(expected)
    assert mesh.mask is None


def test_what_is_left_out_is_noted(tmp_path):
    points = np.r_[SQUARE, (SQUARE + np.roll(SQUARE, -1, 0)) / 2]
    meshio.Mesh(points, {"quad8": [range(8)]}, cell_data={"p": [[1.0]]}).write(tmp_path / "a.vtu")
    mesh = read_mesh(tmp_path / "a.vtu")
    assert size(mesh) == pytest.approx(2)
    assert mesh.mask.tolist() == [True] * 4 + [False] * 4
    assert all(text in " ".join(mesh.notes) for text in ("Masked 4 nodes", "Left out 'p'"))


def test_a_file_without_a_mesh_is_refused_and_ends_no_program(tmp_path, capsys):
    (tmp_path / "text.vtu").write_text("hello")
    (tmp_path / "mesh.unknown").write_text("hello")
    meshio.Mesh(SQUARE, {"line": [[0, 1]]}).write(tmp_path / "line.vtu")
    for name, cause in {
        "text.vtu": "cannot read",
        "mesh.unknown": "file format",
        "absent.vtu": "not found",
        "line.vtu": "'line' are not read",
    }.items():
        with pytest.raises(StateError, match=cause):
            read_mesh(tmp_path / name)
    assert capsys.readouterr() == ("", "")


def test_runs_on_a_mesh(write):
    u, mesh = np.random.default_rng(0).standard_normal((4, 2, 5)), Mesh(SQUARE, TRIANGLES)
    runs = read_runs(write.npy(u), layout="node channel time", space=mesh)
    assert runs.space == mesh.with_channels(2)
    assert (runs[0] == u.T).all()


@pytest.mark.parametrize(
    ("kind", "points", "cells", "expected"),
    [
        ("quad", SQUARE, [[0, 1, 2, 2], [0, 0, 2, 3]], 2),
        ("hexahedron", BOX[[0, 1, 2, 4, 5, 6]], [[0, 1, 2, 2, 3, 4, 5, 5]], 3),
    ],
)
def test_a_cell_may_name_a_corner_twice(tmp_path, kind, points, cells, expected):
    meshio.Mesh(points, {kind: cells}).write(tmp_path / "collapsed.vtu")
    assert size(read_mesh(tmp_path / "collapsed.vtu")) == pytest.approx(expected)
