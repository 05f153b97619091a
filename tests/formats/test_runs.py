"""Whole data sets, in the layouts in which their makers publish them."""

import gc
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import h5py
import numcodecs
import numpy as np
import psutil
import pytest
import torch
import xarray
import zarr

from tangentscope import FixedOperator, Grid, StateError, audit, read_runs, read_states
from tangentscope.errors import AmbiguousStateError

T = np.arange(6) * 0.05


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def centres(count, length=1.0):
    return (np.arange(count) + 0.5) / count * length


def holds(runs, expected):
    assert runs.shape == expected.shape
    assert len(runs) == len(expected)
    assert runs.space.state_shape == expected.shape[2:]
    np.testing.assert_array_equal(runs, expected)
    return runs


def parameters(runs):
    return {name: values.tolist() for name, values in runs.parameters.items()}


def test_pdebench_on_a_line_has_one_time_more_than_frames(write):
    u = noise(6, 5, 16)  # as many runs as times
    arrays = {"tensor": u, "x-coordinate": centres(16, 2) - 1, "t-coordinate": T}
    runs = holds(read_runs(write.h5(arrays, lambda file: file.attrs.update(Nu=0.01))), u)
    assert runs.time_step == 0.05
    assert runs.space == Grid(16, 2)
    assert runs.channels is None
    assert runs.mask is None
    assert parameters(runs) == {"Nu": [0.01] * 6}


@pytest.mark.parametrize("points", [(8,), (8, 6), (8, 8, 8), (5, 5)])
def test_pdebench_s_gas_has_its_fields_in_the_order_of_its_own_loader(write, points):
    names = ["density", "pressure", *["Vx", "Vy", "Vz"][: len(points)]]
    u = noise(3, 5, len(names), *points)
    arrays = {name: u[:, :, at] for at, name in enumerate(names)} | {"t-coordinate": T}
    arrays |= {f"{axis}-coordinate": centres(n) for axis, n in zip("xyz", points, strict=False)}
    runs = holds(read_runs(write.h5(arrays)), u)
    assert runs.channels == len(names)
    assert runs.channel_names == tuple(names)


@pytest.mark.parametrize(("points", "channels"), [((16,), 1), ((8, 12), 1), ((8, 8), 2)])
def test_pdebench_with_a_group_for_each_seed(write, points, channels, monkeypatch):
    if channels > 1:  # as if there were thousands of groups
        monkeypatch.setattr("tangentscope.formats.files.hdf5.MAX_VARIABLES", 8)
    u, arrays = noise(11, 6, *points, channels), {}
    for seed, run in enumerate(u):
        grid = {f"grid/{axis}": centres(n) for axis, n in zip("xy", points, strict=False)}
        parts = {"data": run, "grid/t": T, "rate": seed / 4} | grid
        arrays |= {f"{seed}/{name}": part for name, part in parts.items()}
    expected = np.moveaxis(u, -1, 2) if channels > 1 else u[..., 0]
    runs = holds(read_runs(write.h5(arrays)), expected)
    assert runs.time_step == 0.05
    assert parameters(runs) == {"rate": [n / 4 for n in range(11)]}


def test_pdebench_s_incompressible_flow_has_times_for_each_run(write):
    u = noise(2, 6, 8, 8, 2)
    data = write.h5({"velocity": u, "particles": u[..., :1], "force": u[:, 0], "t": [T, T]})
    with pytest.raises(AmbiguousStateError) as asked:
        read_runs(data)
    assert "velocity" in asked.value.choices
    runs = holds(read_runs(data, variable="velocity"), np.moveaxis(u, -1, 2))
    assert runs.time_step == 0.05
    assert runs.channel_names == ("velocity_0", "velocity_1")


def test_a_file_from_the_well_s_own_writer(tmp_path):
    from the_well.utils.dummy_data import write_dummy_data

    write_dummy_data(path := tmp_path / "dummy.hdf5")
    with h5py.File(path) as file:
        field, constant = file["t1_fields/field"][:], file["t0_fields/constant_field"][:]
    runs = holds(read_runs(path), np.moveaxis(field, -1, 2))
    assert runs.channel_names == ("field_x", "field_y")
    assert runs.time_step == pytest.approx(1 / 9)
    assert parameters(runs) == {"a": [0.25] * 2, "b": [0.75] * 2}
    assert (read_states(path, variable="constant_field").values == constant).all()


def write_to_the_well(path, seed, frames=6):
    """Its own writer's file with fields of every order added, and the runs that they make."""
    from the_well.utils.dummy_data import write_dummy_data

    write_dummy_data(path)
    u = noise(2, frames, 9, 32, 32, seed=seed)
    u[:, :, 1], u[:, :, 2] = u[:, :, 1, :, :1], u[:1, :, 2]
    last = np.moveaxis(u, 2, -1)
    fields = {
        "t0_fields/zeta": last[..., 0],
        "t0_fields/layers": last[:, :, :, :1, 1],
        "t0_fields/forcing": last[0, ..., 2],
        "t1_fields/field": last[..., 3:5],
        "t2_fields/D": last[..., 5:].reshape(2, frames, 32, 32, 2, 2),
    }
    with h5py.File(path, "a") as file:
        del file["t1_fields/field"], file["dimensions/time"], file["scalars/a"]
        file["dimensions/time"], file["scalars/a"] = np.arange(frames) / 4, [seed, seed + 0.5]
        file["scalars/a"].attrs.update(sample_varying=True, time_varying=False)
        for name, values in fields.items():
            file[name] = values
            file[name].attrs.update(sample_varying="forcing" not in name, time_varying=True)
            file[name].attrs["dim_varying"] = [True, "layers" not in name]
        file["t0_fields"].attrs["field_names"] = ["zeta", "constant_field", "layers", "forcing"]
        file["t2_fields"].attrs["field_names"] = ["D"]
    return u


def test_a_folder_of_the_well_with_scalar_vector_and_tensor_fields(tmp_path, monkeypatch):
    monkeypatch.setattr("tangentscope.formats.runs._OPEN_FILES", 2)
    (folder := tmp_path / "data" / "test").mkdir(parents=True)
    parts = [write_to_the_well(folder / f"a_{n}.hdf5", n, 6 + n // 10) for n in (1, 2, 10)]
    (folder / "stats.yaml").write_text("mean: 0")
    runs = holds(read_runs(folder), np.concatenate([u[:, :6] for u in parts]))
    assert " ".join(runs.channel_names) == "zeta layers forcing field_x field_y D_xx D_xy D_yx D_yy"
    assert runs.time_step == 0.25
    assert parameters(runs)["a"] == [1, 1.5, 2, 2.5, 10, 10.5]
    assert "Cut every run to the shortest" in " ".join(runs.notes)
    tensor = read_states(folder / "a_1.hdf5", variable="D", frame=2)
    assert (tensor.values == parts[0][:, 2, 5:]).all()
    with pytest.raises(StateError, match="give one of .*test"):
        read_runs(tmp_path)
    np.save(folder / "b.npy", noise(2, 6, 16))
    with pytest.raises(StateError, match="b.npy holds other fields or points than a_1.hdf5"):
        read_runs(folder)


def zipped(folder, path):
    with zipfile.ZipFile(path, "w") as archive:
        for each in folder.rglob("*"):
            archive.write(each, each.relative_to(folder.parent))
    return path


@pytest.fixture(params=["NETCDF4", "NETCDF3_64BIT", "zarr 2", "zarr 3", "zip", "upload"])
def saved(request, tmp_path):
    """Writes a data set with xarray, and gives what the reader is to be handed."""

    def save(data, **options):
        if "NETCDF" in request.param:
            data.to_netcdf(tmp_path / "set.nc", format=request.param, **options)
            return tmp_path / "set.nc"
        store, version = tmp_path / "set.zarr", 2 if request.param == "zarr 2" else 3
        data.to_zarr(store, zarr_format=version, consolidated=version == 2, **options)
        if "zarr" in request.param:
            return store
        path = zipped(store, tmp_path / "set.zip")
        return path if request.param == "zip" else path.read_bytes()

    return save


def test_named_axes_in_any_order_with_parameters_and_packed_values(saved):
    u = noise(3, 6, 2, 8, 12).round(2)
    arrays = {name: (("member", "time", "x", "y"), u[:, :, at]) for at, name in enumerate("uv")}
    arrays |= {"nu": ("member", [0.1, 0.2, 0.4]), "depth": (("x", "y"), u[0, 0, 0])}
    grid = {"time": T, "x": np.arange(8) / 4, "y": np.arange(12) / 4}
    data = xarray.Dataset(arrays, grid, {"gravity": 9.5}).transpose("time", "y", "member", "x")
    packed = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -999}
    source = saved(data, encoding={"v": packed})
    with pytest.raises(AmbiguousStateError) as asked:
        read_runs(source)
    assert sorted(asked.value.choices[0].split(",")) == ["u", "v"]
    runs = read_runs(source, variable="u,v")
    np.testing.assert_allclose(runs, u.mT, atol=1e-12)
    assert runs.space == Grid((12, 8), (3, 2), 2)
    assert runs.time_step == 0.05
    assert parameters(runs) == {"nu": [0.1, 0.2, 0.4], "gravity": [9.5] * 3}


def test_latitudes_and_longitudes_give_a_sphere_and_nan_gives_a_mask(saved):
    lat, lon = np.linspace(90, -90, 9), np.arange(13) * 30.0
    ocean, sst = noise(9, 13) > -0.5, 285 + noise(6, 9, 13)
    sst[:, ~ocean] = np.nan
    days = np.datetime64("2020-01-01", "ns") + np.arange(6) * np.timedelta64(2, "D")
    data = xarray.DataArray(sst, {"time": days, "lat": lat, "lon": lon}, name="sst")
    source = saved(data.transpose("lon", "time", "lat").to_dataset())
    runs, states = holds(read_runs(source), sst[None, ..., :-1].mT), read_states(source)
    assert runs.space.kind == "sphere"
    assert runs.space.lat.tolist() == [*lat]
    assert runs.time_step == 2
    assert (runs.mask == ocean[:, :-1].T).all()
    assert states.space == runs.space
    np.testing.assert_array_equal(states.values, runs[0])


@pytest.mark.parametrize("engine", ["to_netcdf", "to_zarr"])
def test_the_labels_of_a_channel_axis_are_the_channels_names(tmp_path, engine):
    u, axes = noise(6, 2, 16), {"time": T, "variable": ["h", "hu"], "x": np.arange(16) / 16}
    options = {"consolidated": False} if engine == "to_zarr" else {}
    getattr(xarray.DataArray(u, axes, name="q"), engine)(tmp_path / "set", **options)
    assert holds(read_runs(tmp_path / "set"), u[None]).channel_names == ("h", "hu")


def test_a_bare_zarr_array_is_read_and_a_pickled_one_is_not(tmp_path):
    zarr.save_array(tmp_path / "bare", u := noise(3, 6, 16))
    holds(read_runs(tmp_path / "bare"), u)
    group = zarr.open_group(tmp_path / "trap", zarr_format=2)
    group.create_array("u", shape=u.shape, dtype="f8", compressors=numcodecs.Pickle())
    with pytest.raises(StateError, match="pickle"):
        read_runs(tmp_path / "trap")


def test_nan_that_comes_later_is_no_mask_and_spoils_only_its_own_frames(write):
    u = noise(3, 6, 8, 8)
    u[:, :, 2, 3] = u[1, 4:, 5, 5] = u[0, 0, 7, 7] = np.nan
    with pytest.raises(StateError, match="NaN or missing at index 7, 7"):
        read_runs(write.npy(u))
    u[0, 0, 7, 7] = 0
    runs = read_runs(write.npy(u))
    assert np.argwhere(~runs.mask).tolist() == [[2, 3]]
    np.testing.assert_array_equal(runs[1, :4], u[1, :4])
    with pytest.raises(StateError, match="in run 1, from frame 2 on, is NaN .* index 2, 5, 5"):
        runs[1, 2:]


@pytest.mark.parametrize("version", ["mat", "mat73"])
def test_matlab_s_runs_have_time_last(write, version):
    save, u = getattr(write, version), noise(3, 6, 8, 8)
    data = save(u=np.moveaxis(u, 1, -1), t=T[None], nu=np.array([[1.0, 2, 3]]), Re=100.0)
    runs = holds(read_runs(data), u)
    assert runs.time_step == 0.05
    assert parameters(runs) == {"nu": [1, 2, 3], "Re": [100] * 3}
    x = np.linspace(-1, 1, 17)
    wave = np.exp(1j * T[:, None]) * np.cos(np.pi * x)  # real in its first frame
    data = save(x=x, tt=T, uu=wave.T)
    holds(read_runs(data), wave[None])
    assert holds(read_runs(data, endpoint=True), wave[None, :, :-1]).space == Grid(16, 2)


@pytest.mark.parametrize(
    "shape",
    [(3, 6, 16), (1, 6, 16), (3, 6, 8, 8), (3, 6, 2, 16), (3, 6, 3, 8, 8), (2, 2, 4, 4, 4)],
)
def test_an_array_of_the_usual_shape_needs_no_layout(write, shape):
    u = noise(*shape)
    for data in (write.npy(u), write.npz(u=u), write.pt({"u": torch.tensor(u), "nu": 0.1})):
        assert holds(read_runs(data), u).time_step is None
    assert parameters(read_runs(data)) == {"nu": [0.1] * len(u)}


def test_runs_are_indexed_like_an_array(write):
    runs = read_runs(write.h5({"u": (u := noise(4, 9, 2, 16))}))
    for index in np.s_[
        -1, 1:3, [3, 0], (2, 4), (2, slice(1, 7, 2)), (1, slice(None, None, -3)), (0, [5, 1, 2]),
        (slice(None), 0), (1, slice(3, 3)), (2, slice(4, 99), 1, slice(5)), (np.int64(1),),
    ]:  # fmt: skip
        np.testing.assert_array_equal(runs[index], u[index], strict=True)
    np.testing.assert_array_equal([*runs], u)
    with pytest.raises(IndexError):
        runs[0, 9]
    holds(pickle.loads(pickle.dumps(runs)), u)


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"u": noise(16)}, {}, "two frames or more"),
        ({"u": noise(5, 16)}, {"layout": "sample x"}, "two frames or more"),
        ({"u": noise(3, 6, 16)}, {"space": Grid(12)}, r"\(16,\) points, and `space` has \(12,\)"),
    ],
)
def test_what_holds_no_runs_is_refused(write, arrays, options, cause):
    with pytest.raises(StateError, match=cause):
        read_runs(write.npz(**arrays), **options)


def test_uneven_times_give_no_time_step(write):
    runs = read_runs(write.npz(u=noise(3, 6, 16), t=T**2))
    assert runs.time_step is None
    assert "not evenly spaced" in runs.notes[-1]


def test_a_large_file_costs_only_the_runs_that_are_used_and_is_closed_after(tmp_path):
    shape, run = (400, 50, 32, 32), noise(50, 32, 32).astype("f4")
    whole = np.lib.format.open_memmap(tmp_path / "set.npy", "w+", "f4", shape)
    whole[377] = run
    np.savez(tmp_path / "set.npz", u=whole)
    torch.save(torch.from_numpy(whole), tmp_path / "set.pt")
    del whole
    with h5py.File(tmp_path / "set.h5", "w") as file:  # it declares 50 GB
        u = file.create_dataset("u", (250_000, *shape[1:]), "f4", chunks=(1, 10, 32, 32))
        u[0], u[377] = 0 * run, run
    zarr.create_array(tmp_path / "set.zarr", shape=shape, chunks=(1, 10, 32, 32), dtype="f4")[
        377
    ] = run

    def peak_of_reading(path):
        tracemalloc.start()
        read = read_runs(path)[377, 5:30]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (read == run[5:30]).all(), path
        return peak

    for path in tmp_path.iterdir():
        # The lesser of two, since whatever else the process allocates meanwhile counts too.
        assert min(peak_of_reading(path), peak_of_reading(path)) < 2**23, path
    gc.collect()
    assert not [each for each in psutil.Process().open_files() if str(tmp_path) in each.path]


def test_netcdf_is_read_from_several_threads(tmp_path):
    """In a process of its own, since the fault would be a crash."""
    data = xarray.DataArray(noise(4, 6, 16), dims=("sample", "time", "x"), name="u")
    data.to_netcdf(tmp_path / "new.nc")
    data.to_netcdf(tmp_path / "old.nc", format="NETCDF3_CLASSIC")
    code = """
from concurrent.futures import ThreadPoolExecutor
from tangentscope import FixedOperator, audit, read_runs, read_states
shared = read_runs("new.nc")
def read(n):
    name = ("new.nc", "old.nc")[n % 2]
    return (read_states(name, frame=3).values[1] == shared[1, 3]).all() and len(read_runs(name)[2])
print({*ThreadPoolExecutor(8).map(read, range(80))})
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "{6}\n"), run.stderr


def test_an_audit_of_a_test_set_uses_its_sphere_and_mask(saved):
    lat, lon = np.linspace(-80, 80, 9), np.arange(12) * 30.0
    sst = 285 + noise(3, 9, 12)
    sst[:, :2, :4] = np.nan
    data = xarray.DataArray(sst, {"sample": range(3), "lat": lat, "lon": lon}, name="sst")
    states = read_states(saved(data.to_dataset()))
    model = FixedOperator(lambda u: 285 + 1.1 * (u - 285))
    report = audit(model=model, truth=lambda u: 1.0 * u, states=states)
    assert report.spaces.input.kind == "sphere"
    assert report.metrics.tangent_error == pytest.approx(0.1, rel=1e-3)
