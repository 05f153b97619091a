"""Test sets, fields and channels, in the layouts of the field's data sets."""

import json
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from tangentscope import read_state, read_states
from tangentscope.errors import AmbiguousStateError

X, Y, T = np.arange(16) / 16, np.arange(12) / 12, np.arange(5) / 10
SAMPLES = np.arange(1, 4)


def flow(x=X, y=Y):
    """(sample, t, x, y), with no symmetry."""
    a, t, x, y = np.meshgrid(SAMPLES, T, 2 * np.pi * x, 2 * np.pi * y, indexing="ij")
    return a * np.sin(x - t + 1) * (2 + np.cos(2 * y + 0.5))


def same(state, expected, length=None):
    np.testing.assert_allclose(state.values, expected, atol=1e-9)
    assert state.length == pytest.approx(length)


def test_a_labelled_field_is_not_a_batch_of_lines(write):
    w = flow()[0, 0]
    mesh_x, mesh_y = np.meshgrid(X, Y, indexing="ij")
    table = pd.DataFrame({"x": mesh_x.ravel(), "y": mesh_y.ravel(), "w": w.ravel()})
    for data in (
        write.npz(x=X, y=Y, w=w),
        write.mat(X=mesh_x, Y=mesh_y, w=w),
        table.to_csv(index=False).encode(),
        table.sort_values(["y", "x"]).to_csv().encode(),
    ):
        same(read_state(data), w, (1, 1))
    for data in (write.npz(x=X, y=2 * Y, w=w.T), write.mat73(X=mesh_x.T, Y=2 * mesh_y.T, w=w.T)):
        same(read_state(data), w.T, (2, 1))


def test_matlab_s_meshgrid_tells_x_from_y_on_a_square(write):
    w, (mesh_x, mesh_y) = flow(X, X)[0, 0], np.meshgrid(X, X)
    same(read_state(write.mat(X=mesh_x, Y=2 * mesh_y, w=w.T)), w.T, (2, 1))


def test_channels_on_either_side_of_space_or_in_columns(write):
    u = flow()[:2, 0, :, 0]
    table = pd.DataFrame({"x": X, "u": u[0], "v": u[1]}).to_csv().encode()
    for array in (u, u.T):
        same(read_state(write.npy(array), channels=2), u)
    with pytest.raises(AmbiguousStateError) as asked:
        read_state(table, channels=2)
    assert asked.value.choices == ["u,v"]
    same(read_state(table, variable="v,u"), u[::-1], 1)


def test_pdebench(write):
    centres = {"x-coordinate": 2 * X + 1 / 16 - 1, "t-coordinate": np.arange(6) / 10}
    lines = write.h5({"tensor": flow()[..., 0]} | centres)
    same(read_states(lines), flow()[:, 0, :, 0], 2)
    same(read_states(lines, frame=3), flow()[:, 3, :, 0], 2)

    fields = {"density": flow(), "Vx": -flow(), "y-coordinate": Y}
    gas = read_states(write.h5(fields | centres), variable="density,Vx")
    same(gas, np.stack([flow(), -flow()], axis=2)[:, 0], (2, 1))

    groups = {}
    for number, u in enumerate(flow()):
        parts = {"data": np.stack([u, -u], -1), "grid/x": X, "grid/y": Y, "grid/t": T}
        groups |= {f"{number:04}/{name}": part for name, part in parts.items()}
    same(read_states(write.h5(groups)), gas.values, (1, 1))


def test_the_well(write):
    u = flow()
    arrays = {"t0_fields/density": u, "t1_fields/velocity": np.stack([2 * u, 3 * u], -1)}
    arrays |= {"dimensions/time": T, "dimensions/r": 4 * X + 1 / 8, "dimensions/z": Y + 1 / 24}
    arrays |= {"boundary_conditions/r_periodic/mask": X < 0.01, "scalars/energy": u[..., 0, 0]}

    def describe(file):
        file["dimensions"].attrs["spatial_dims"] = ["r", "z"]
        for name in ("t0_fields/density", "t1_fields/velocity"):
            file[name].attrs.update(sample_varying=True, time_varying=True, dim_varying=[True] * 2)

    data = write.h5(arrays, describe)
    same(read_states(data), flow()[:, :1] * SAMPLES[:, None, None], (4, 1))
    same(read_state(data, variable="density", sample=2, frame=4), flow()[2, 4], (4, 1))


def test_py_pde(write):
    u = flow()[0, :, :, 0]
    grid = json.dumps({"bounds": [[0, 7.3]], "shape": [16], "class": "CartesianGrid"})
    attributes = json.dumps({"class": '"ScalarField"', "grid": grid})
    field = write.h5({"data": u[0]}, lambda file: file["data"].attrs.update(grid=grid))
    run = write.h5({"data": u, "times": T}, lambda f: f.attrs.update(field_attributes=attributes))
    same(read_state(field), flow()[0, 0, :, 0], 7.3)
    same(read_states(run), flow()[0, :, :, 0], 7.3)


@pytest.mark.parametrize("version", ["mat", "mat73"])
def test_fno_s_time_comes_last(write, version):
    u, save = np.moveaxis(flow(X, X), 1, -1), getattr(write, version)
    data = save(a=u[..., 0], u=u, t=T[None])
    same(read_states(data, variable="u", dimensions=2, frame=2), u[..., 2])
    same(read_states(data, variable="a", dimensions=2), u[..., 0])
    with pytest.raises(AmbiguousStateError, match="may be time or space"):
        read_states(save(u=u), dimensions=2)
    same(read_states(save(u=u), variable="u:axis=1", dimensions=2, frame=2), u[..., 2])


def test_cell_centres_between_walls_stay_where_they_are(write):
    centres = X + 1 / 32
    u = SAMPLES[:, None] * np.sin(np.pi * centres)
    same(read_states(write.npz(x=centres, u=u)), u, 1)


def test_a_set_on_an_uneven_mesh_is_moved_only_on_request(write, wave):
    x = np.arange(200) / 200 + 0.05 * np.sin(np.arange(200) / 100 * np.pi)
    data = write.npz(x=x, u=SAMPLES[:, None] * wave(x))
    same(read_states(data), SAMPLES[:, None] * wave(x), 1)
    assert "uneven" in read_states(data).notes[-1]
    even = read_states(data, regrid=True).values[2]
    np.testing.assert_allclose(even, 3 * wave(np.arange(len(even)) / len(even)), atol=1e-4)


def test_a_set_is_sliced_from_a_file_over_the_upload_limit(tmp_path):
    shape, first = (3, 3000, 64, 32), np.random.default_rng(0).random((3, 64, 32), "f4")
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.create_dataset("x", shape, "f4")[:, 7] = first
    torch.save({"x": torch.tensor(first)[:, None].expand(shape).clone()}, tmp_path / "set.pt")
    for path in tmp_path.iterdir():
        tracemalloc.start()
        same(read_states(path, dimensions=2, frame=7), first)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < path.stat().st_size / 8


def walled(count, n, seed=0):
    """Smooth states that do not join at the seam."""
    modes = np.arange(1, 7)
    waves = np.cos(np.pi * np.outer(modes, np.arange(n) / n))
    return np.random.default_rng(seed).standard_normal((count, 6)) / modes @ waves


def fields(count, nx, ny):
    return walled(count, nx)[:, :, None] + walled(count, ny, seed=1)[:, None]


def offered(data, expected, **options):
    with pytest.raises(AmbiguousStateError) as asked:
        read_states(data, **options)
    found = [read_states(data, layout=each, **options).values for each in asked.value.choices]
    return any(np.array_equal(values, expected) for values in found)


@pytest.mark.parametrize("shape", [(20, 64, 48), (48, 48, 64), (32, 32, 32)])
def test_samples_on_the_last_axis_are_not_taken_for_space(write, shape):
    assert offered(write.mat(u=fields(*shape).transpose(1, 2, 0)), fields(*shape), dimensions=2)


def test_nor_are_they_in_a_square_matrix(write):
    assert offered(write.npz(x=np.arange(64) / 64, u=walled(64, 64).T), walled(64, 64))


def test_nor_are_frames_after_an_oblong_field(write):
    run = fields(20, 16, 12)[..., None] * 0.9 ** np.arange(5)
    assert offered(write.npy(run), run[..., 2], dimensions=2, frame=2)


def test_samples_first_need_no_question(write):
    same(read_states(write.npy(fields(20, 64, 48)), dimensions=2), fields(20, 64, 48))
    x, y, u = np.arange(48) / 48, np.arange(64) / 64, fields(48, 48, 64)
    same(read_states(write.npz(x=x, y=y, u=u.mT)), u.mT, (1, 1))


def test_numbered_columns_or_arrays_are_samples(write):
    u, x = walled(20, 64), np.arange(64) / 32
    table = pd.DataFrame(u.T, pd.Index(x, name="x")).add_prefix("u").sort_index(axis=1)
    rows = [["x", *table.columns], *np.c_[x, table].tolist()]
    for data, length in [
        (table.to_csv().encode(), 2),
        (write.xlsx(data=rows), 2),
        (write.npz(*u), None),
        (write.npz(x, *u), 2),
    ]:
        same(read_states(data), u, length)
        same(read_state(data, sample=11), u[11], length)
        assert "Took sample 0 of 20" in " ".join(read_state(data).notes)
    same(read_states(write.npz(*fields(5, 16, 12)), dimensions=2), fields(5, 16, 12))
