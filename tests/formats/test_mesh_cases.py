import pickle

import meshio
import numpy as np
import pytest

from tangentscope import AmbiguousStateError, StateError, read_meshes


def strip(squares):
    """The points and the triangles of a row of unit squares."""
    points = np.array([[x, y, 0] for x in range(squares + 1) for y in (0, 1)], float)
    triangles = [[node, node + 1, node + 2] for node in range(2 * squares)]
    return points, {"triangle": triangles}


def write(path, squares=1, *, angle=None, points=None, cell_data=None, **changes):
    """A case whose pressure is x and whose velocity is the position. None leaves a field out."""
    own_points, cells = strip(squares)
    fields = {"p": own_points[:, 0], "velocity": own_points} | changes
    fields = {name: values for name, values in fields.items() if values is not None}
    path.parent.mkdir(exist_ok=True)
    meshio.Mesh(own_points if points is None else points, cells, fields, cell_data).write(path)
    if angle is not None:  # meshio does not write FieldData
        array = f'<DataArray type="Float64" Name="angle" format="ascii">{angle}</DataArray>'
        text = path.read_text().replace("<Piece", f"<FieldData>{array}</FieldData><Piece")
        path.write_text(text)


def test_each_case_has_its_own_mesh_fields_and_parameters(tmp_path):
    for squares in (10, 1, 2):
        write(tmp_path / f"case_{squares}.vtu", squares, angle=squares / 4)
    (tmp_path / "README.md").write_text("three strips")
    (tmp_path / "._case_1.vtu").write_text("what macOS leaves in an archive")
    cases = pickle.loads(pickle.dumps(read_meshes(tmp_path)))
    assert cases.names == ["case_1.vtu", "case_2.vtu", "case_10.vtu"]
    assert [mesh.cell_sizes().sum() for mesh in cases.meshes] == pytest.approx([1, 2, 10])
    assert cases.parameters["angle"].tolist() == [0.25, 0.5, 2.5]
    assert cases.fields["p"][2].tolist() == strip(10)[0][:, 0].tolist()
    assert cases.fields["velocity"][2].tolist() == strip(10)[0].tolist()


@pytest.mark.parametrize("suffix", ["vtk", "xdmf"])
def test_other_formats_and_a_folder_for_each_case(tmp_path, suffix):
    for squares in (10, 9):
        write(tmp_path / f"run{squares}" / f"internal.{suffix}", squares)
    with pytest.raises(StateError, match="set pattern"):
        read_meshes(tmp_path)
    cases = read_meshes(tmp_path, pattern=f"*/internal.{suffix}")
    assert [values.shape for values in cases.fields["velocity"]] == [(20, 3), (22, 3)]


def test_a_folder_of_several_formats_asks_which(tmp_path):
    write(tmp_path / "a.vtu")
    write(tmp_path / "b.vtk")
    with pytest.raises(AmbiguousStateError) as question:
        read_meshes(tmp_path)
    assert question.value.choices == ["*.vtk", "*.vtu"]
    assert read_meshes(tmp_path, pattern="*.vtu").names == ["a.vtu"]


BENT = strip(1)[0] + [[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"p": None}, "'p' is missing in 'b.vtu', but a field of 1 component in 'a.vtu'"),
        ({"q": np.ones(4)}, "'q' is a field of 1 component in 'b.vtu', but missing in 'a.vtu'"),
        ({"velocity": np.ones((4, 2))}, "'velocity' is a field of 2 components in 'b.vtu'"),
        ({"angle": 1}, "'angle' is a single number in 'b.vtu', but missing"),
        ({"p": [0, 1, np.nan, 3]}, "'p' in 'b.vtu' is not finite at node 2"),
        ({"points": BENT}, "'b.vtu' holds a surface in three dimensions, but 'a.vtu' holds a pl"),
        ({"points": np.zeros((4, 3))}, "b.vtu' holds no usable mesh"),
    ],
)
def test_the_first_mismatch_is_named(tmp_path, change, cause):
    write(tmp_path / "a.vtu")
    write(tmp_path / "b.vtu", **change)
    with pytest.raises(StateError, match=cause):
        read_meshes(tmp_path)


def test_variables_leaves_out_what_the_files_do_not_share(tmp_path):
    write(tmp_path / "a.vtu", angle=1, cell_data={"stress": [[1.0, 2.0]]})
    write(tmp_path / "b.vtu", velocity=None)
    cases = read_meshes(tmp_path, variables=["p"])
    assert list(cases.fields) == ["p"]
    assert cases.parameters == {}
    assert "Left out 'stress'" in cases.notes[-1]
    with pytest.raises(StateError, match="'a.vtu' gives 'stress' on the cells"):
        read_meshes(tmp_path, variables=["stress"])
    with pytest.raises(StateError, match="'b.vtu' has no field or parameter 'velocity'"):
        read_meshes(tmp_path, variables=["velocity"])


def test_what_is_no_data_set_is_refused(tmp_path):
    write(tmp_path / "a.vtu", p=None, velocity=None)
    (tmp_path / "cut.vtu").write_text((tmp_path / "a.vtu").read_text()[:200])
    for pattern, cause in {
        "a.vtu": "gives no field on its nodes",
        "cut.vtu": "cannot read .*cut.vtu",
        "*.msh": "no file .* fits the pattern",
        "": "cannot be used",
    }.items():
        with pytest.raises(StateError, match=cause):
            read_meshes(tmp_path, pattern=pattern)
    with pytest.raises(StateError, match="is no folder"):
        read_meshes(tmp_path / "a.vtu")
