"""Axes that are named in words, and the questions that are asked in place of a guess."""

import h5py
import numpy as np
import pytest
import torch
import xarray

from tangentscope import StateError, random_states, read_runs, read_state, read_states
from tangentscope.errors import AmbiguousStateError

NOISE = np.random.default_rng(0).standard_normal((5, 6, 4, 8, 7))


def choices(read, source, **options):
    with pytest.raises(AmbiguousStateError, match="set layout to one of") as asked:
        read(source, **options)
    assert asked.value.option == "layout"
    return asked.value.choices


@pytest.mark.parametrize("seed", range(6))
def test_a_layout_moves_every_axis_but_those_of_space(write, seed):
    order = np.random.default_rng(seed).permutation(5)
    layout = " ".join(np.array(["sample", "time", "channel", "x", "y"])[order])
    data = write.npy(NOISE.transpose(order))
    stored = NOISE if layout.index("x") < layout.index("y") else NOISE.mT
    assert (read_runs(data, layout=layout)[:] == stored).all()
    assert (read_states(data, layout=layout, frame=2).values == stored[:, 2]).all()
    assert (read_state(data, layout=layout, sample=1, frame=2).values == stored[1, 2]).all()


def test_a_layout_overrides_names_and_the_look_of_the_values(write, tmp_path):
    u = np.c_[
        np.arange(16) / 16, random_states(0, 5, 16, bandwidth=4).T
    ]  # the first column looks like x
    assert (read_states(write.npy(u), layout="x sample").values == u.T).all()
    assert (read_states(write.npy(u[:, None]), layout="Sample, x").values == u).all()
    xarray.DataArray(u, dims=("time", "x"), name="u").to_netcdf(tmp_path / "u.nc")
    assert (read_states(tmp_path / "u.nc", layout="x time").values == u.T).all()


def test_the_nodes_of_a_mesh_stay_as_they_are(write):
    u = np.sin(2 * np.pi * np.linspace(0, 1, 33))
    data = write.npz(x=np.linspace(0, 1, 33) ** 2, u=u)
    assert (read_state(data, layout="node", dimensions=2).values == u).all()


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("sample x", r"names 2 axes, and 'array' has the shape \(5, 6, 8\)"),
        ("batch time x", "one of the words sample, time, channel, x, y, z, node"),
        ("time time x", "each word once"),
        ("sample time channel", "space among them"),
        ("sample node x", "give node, or x, y and z"),
    ],
)
def test_a_wrong_layout_is_told_what_is_wrong(write, layout, cause):
    with pytest.raises(StateError, match=cause):
        read_runs(write.npy(NOISE[:, :, 0, :, 0]), layout=layout)


def snapshot_matrices():
    """Points by states, as reduced-order modellers save them."""
    x, t = np.linspace(0, 1, 21), np.linspace(0, 1, 100)
    plate = np.outer(np.sin(np.pi * x), np.sin(np.pi * x)).round(12).ravel()
    yield np.outer(plate, np.sin(2 * np.pi * t))
    nodes = np.random.default_rng(0).random((700, 1))
    nodes[:350] = np.sort(nodes[:350], axis=0)  # meshers number some neighbours in a row
    yield np.exp(-np.outer(nodes, np.tile(np.arange(11), 11)))
    yield np.sin(2 * np.pi * np.arange(256)[:, None] / 256 + 5.5 * t)


@pytest.mark.parametrize("matrix", [*snapshot_matrices()])
def test_points_in_rows_are_never_taken_for_states(write, matrix):
    for data in (write.npy(matrix), write.pt(torch.tensor(matrix))):
        assert choices(read_states, data) == ["sample x", "x sample"]
        assert (read_states(data, layout="x sample").values == matrix.T).all()


def test_many_states_in_rows_need_no_question(write):
    x, rng = np.arange(64) / 64, np.random.default_rng(0)
    for u in (
        random_states(0, 1000, 64),
        rng.standard_normal((1000, 64)),
        rng.standard_normal((500, 3)) @ np.cos(np.pi * np.outer([1, 2, 3], x)),
    ):
        assert (read_states(write.npy(u)).values == u).all()


def test_frame_never_picks_a_pressure_level(tmp_path):
    def saved(*names):
        axes = {name: np.arange(size) for name, size in zip(names, z.shape, strict=True)}
        xarray.DataArray(z, axes, name="z").to_netcdf(path := tmp_path / f"{names[0]}.nc")
        return path

    z = NOISE[:2, :3, 0]
    months = saved("month", "level", "latitude", "longitude")
    assert (read_states(months, dimensions=2, frame=1).values == z[1]).all()
    assert choices(read_runs, months) == ["time channel y x", "time sample y x"]
    assert (read_runs(months, layout="time channel y x")[0] == z).all()
    unknown = saved("epoch", "level", "latitude", "longitude")
    assert "time channel y x" in choices(read_states, unknown, frame=1)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((3, 16, 16, 10), "sample x y time"),
        ((3, 6, 16, 12), "sample time x y"),
        ((3, 6, 5, 16), "sample time channel x"),
        ((6, 16, 16), "time x y"),
    ],
)
def test_runs_of_an_unusual_shape_are_asked_about(write, shape, layout):
    data = write.npy(np.random.default_rng(0).standard_normal(shape))
    offered = choices(read_runs, data)
    assert layout in offered
    assert len({read_runs(data, layout=each).shape for each in offered}) > 1


def test_one_run_of_oblong_fields_is_not_taken_for_runs_on_a_line(write):
    run = NOISE[0, 0, 0] * 0.9 ** np.arange(20)[:, None, None]
    assert "time x y" in choices(read_runs, write.npy(run))


def test_the_channels_of_one_run_are_not_taken_for_runs_or_frames(write):
    t, x = np.arange(6) / 50, np.arange(16) / 16
    run = np.sin(2 * np.pi * (x - t[:, None, None]) + [[0], [2]])
    for data in (write.npy(run), write.npz(u=run, t=t, x=x)):
        assert {"time channel x", "time sample x"} <= {*choices(read_runs, data)}


def test_time_is_not_told_from_space_by_a_size_that_they_share(write):
    data = write.mat(u=np.random.default_rng(0).random((3, 6, 6, 6)), t=np.arange(6.0))
    assert "sample x y time" in choices(read_runs, data, dimensions=2)


def test_the_chunks_of_a_test_set_are_read_about_once(tmp_path, monkeypatch):
    def counted(dataset, index):
        rows.append(np.arange(5000)[index[0]].size)
        return read(dataset, index)

    walled = np.random.default_rng(0).standard_normal((5000, 1)) * np.cos(np.arange(64) / 6)
    read = h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    for u in (random_states(0, 5000, 64), walled):
        with h5py.File(tmp_path / "set.h5", "w") as file:
            file.create_dataset("u", data=u, chunks=(1, 64))
        rows = []
        assert (read_states(tmp_path / "set.h5").values == u).all()
        assert sum(rows) < 2 * 5000
