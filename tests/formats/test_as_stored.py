"""A model gets the values that a file holds, with space in the file's order."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr

import tangentscope as ts
from tangentscope.errors import AmbiguousStateError

U = np.random.default_rng(0).standard_normal((3, 6, 8, 8))
X, T = np.arange(8) / 8, np.arange(6) / 10


def east(u):
    return np.roll(u, 1, -1)


def eastward_runs(*shape, frames=6):
    first = np.random.default_rng(0).standard_normal(shape)
    return np.stack([np.roll(first, step, -1) for step in range(frames)], axis=1)


@pytest.mark.parametrize("axes", [("y", "x"), ("x", "y"), ("lon", "lat"), ("lat", "lon")])
def test_an_exact_model_has_no_error_in_any_order_of_space(tmp_path, axes):
    positions = {"x": X, "y": 2 * X, "lat": 160 * X - 70, "lon": 360 * X}
    arrays = {"u": (("sample", "time", *axes), eastward_runs(3, 8, 8))}
    xarray.Dataset(arrays, {name: positions[name] for name in axes}).to_netcdf(tmp_path / "u.nc")
    report = ts.audit(model=east, data=tmp_path / "u.nc")
    assert report.metrics.anomaly_error == 0
    assert report.spaces.input.axes == [positions[name].tolist() for name in axes]


@pytest.mark.parametrize("x", [X + 1 / 16, X + 1 / 8, X[::-1], X**2, np.linspace(0, 1, 8)])
def test_no_positions_change_a_value(write, x):
    permeability = np.where(U[:, 0] > 0, 1, 0.1)
    data = write.h5({"nu": permeability, "x-coordinate": x, "y-coordinate": x})
    np.testing.assert_array_equal(ts.read_states(data).values, permeability)
    np.testing.assert_array_equal(ts.read_state(write.npz(x=x, u=U[0, 0, 0])).values, U[0, 0, 0])


@pytest.mark.parametrize("name", ["t", "T", "ts", "Z", "y"])
def test_a_field_may_have_the_name_of_a_coordinate(write, tmp_path, name):
    axes = ("sample", "time", "lat", "lon")
    xarray.Dataset({"u": (axes, U), name: (axes, 280 + U)}).to_netcdf(tmp_path / "set.nc")
    for source in (tmp_path / "set.nc", write.npz(u=U, time=T, **{name: 280 + U})):
        with pytest.raises(AmbiguousStateError) as asked:
            ts.read_runs(source)
        assert asked.value.choices[0] == f"u,{name}"
        np.testing.assert_array_equal(ts.read_runs(source, variable=name), 280 + U)


def test_a_column_of_temperatures_is_offered():
    table = pd.DataFrame({"x": X, "u": U[0, 0, 0], "T": 280 + X**2})
    with pytest.raises(AmbiguousStateError) as asked:
        ts.read_state(table.to_csv(index=False).encode())
    assert asked.value.choices == ["u", "T"]


def test_a_parameter_may_have_the_name_of_a_coordinate(write):
    runs = ts.read_runs(write.npz(u=U, t=T, Z=2.0, T=[300, 310, 320]))
    assert {name: each.tolist() for name, each in runs.parameters.items()} == {
        "Z": [2, 2, 2],
        "T": [300, 310, 320],
    }


@pytest.mark.parametrize("kind", ["zarr", "netcdf", "hdf5"])
def test_each_group_has_its_own_coordinates_and_parameters(tmp_path, kind):
    path, steps = tmp_path / "set", {"fine": 1, "coarse": 5}
    for group, step in steps.items():
        arrays = {"u": (("sample", "time", "x"), U[:2, :, 0]), "nu": step / 100}
        data = xarray.Dataset(arrays, {"time": step * T, "x": step * X})
        if kind == "zarr":
            data.to_zarr(path, group=group, mode="a", consolidated=False)
        elif kind == "netcdf":
            data.to_netcdf(path, group=group, mode="a" if path.exists() else "w")
        else:
            with h5py.File(path, "a") as file:
                file.create_group(group).update({k: v.values for k, v in data.variables.items()})
    for group, step in steps.items():
        runs = ts.read_runs(path, variable=f"{group}/u")
        assert runs.time_step == step / 10
        assert runs.length == step
        assert runs.parameters["nu"].tolist() == [step / 100] * 2


def test_a_group_inherits_the_coordinates_above_it(tmp_path):
    child = xarray.Dataset({"u": (("time", "x"), U[0, :, 0])})
    tree = {"/": xarray.Dataset(coords={"time": T, "x": 3 * X}), "/run": child}
    xarray.DataTree.from_dict(tree).to_netcdf(tmp_path / "tree.nc")
    runs = ts.read_runs(tmp_path / "tree.nc")
    assert runs.shape == (1, 6, 8)
    assert runs.time_step == 0.1
    assert runs.length == 3


def test_rows_that_differ_grossly_are_space_if_the_file_or_the_user_says_so(tmp_path):
    u = eastward_runs(3, 8, 16) + np.c_[[300] * 4 + [0] * 4]
    np.save(bare := tmp_path / "bare.npy", u[..., ::2])
    with pytest.raises(ts.RequestError, match="differ grossly in level"):
        ts.rollout(model=east, data=bare)
    np.save(bare := tmp_path / "oblong.npy", u)
    np.savez(beside := tmp_path / "beside.npz", u=u, x=X, y=np.arange(16) / 16, t=T)
    named = tmp_path / "named.nc"
    xarray.Dataset({"u": (("sample", "time", "y", "x"), u)}).to_netcdf(named)
    for path, layout in ((bare, "sample time y x"), (beside, None), (named, None)):
        assert ts.rollout(model=east, data=path, layout=layout).summary["valid_steps"] == 5
        states = ts.read_states(path, layout=layout, frame=0)
        report = ts.audit(model=ts.FixedOperator(east), truth=east, states=states, modes=1)
        assert report.metrics.anomaly_error == 0
    assert not ts.stabilize(east, data=named, free_steps=5, quiet=True).changed
    reference = ts.reference(east, states=states, steps=1)
    assert ts.audit(model=ts.FixedOperator(east), truth=reference).metrics.anomaly_error == 0


def test_a_repeated_end_point_reaches_the_model_unless_it_is_to_be_dropped(tmp_path):
    u = eastward_runs(3, 8)
    np.savez(path := tmp_path / "u.npz", u=u[..., [*range(8), 0]], x=np.linspace(0, 2, 9), t=T)
    assert ts.audit(model=east, data=path).request.n == 9
    report = ts.audit(model=east, data=path, endpoint=True)
    assert report.request.n == 8
    assert report.request.length == 2
    assert report.metrics.anomaly_error == 0


def test_a_file_without_times_may_hold_a_steady_map(write):
    with pytest.raises(AmbiguousStateError, match="no times .* `inputs` and `outputs`"):
        ts.read_runs(write.npz(a=U[0], u=U[1]))


def zarr_of(path, **arrays):
    for name, values in arrays.items():
        axes = ["sample", "time", "x"]
        zarr.create_array(
            zarr.open_group(path).store,
            name=name,
            data=values,
            chunks=(1, 3, 8),
            dimension_names=axes,
        )
    return path


@pytest.mark.parametrize("variable", ["u", "u,v"])
@pytest.mark.parametrize(("run", "chunk"), [(0, 0), (1, 1), (2, 1)])
def test_a_lost_chunk_is_refused_by_its_place(tmp_path, variable, run, chunk):
    path = zarr_of(tmp_path / "set", u=U[:, :, 0], v=U[:, :, 1])
    (path / f"u/c/{run}/{chunk}/0").unlink()
    with pytest.raises(ts.StateError, match=f"'u' in run {run}.* only its fill value, 0"):
        ts.read_runs(path, variable=variable)[:]


def test_a_start_from_rest_and_a_field_at_rest_are_no_lost_chunks(tmp_path):
    u = U[:, :, 0] * T[:, None]
    runs = ts.read_runs(zarr_of(tmp_path / "set", u=u, w=0 * u), variable="u,w")
    np.testing.assert_array_equal(runs, np.stack([u, 0 * u], axis=2))


@pytest.fixture
def well(tmp_path):
    from the_well.utils.dummy_data import write_dummy_data

    write_dummy_data(path := tmp_path / "well.hdf5")
    return path


@pytest.mark.parametrize(("boundary", "basis"), [("periodic", "fourier"), ("wall", "cosine")])
def test_the_well_s_walls_give_a_basis_for_walls(well, boundary, basis):
    with h5py.File(well, "a") as file:
        next(iter(file["boundary_conditions"].values())).attrs["bc_type"] = boundary
    assert ts.audit(model=east, data=well).spaces.input.basis == basis
    assert ts.audit(model=east, data=well, basis="sine").spaces.input.basis == "sine"


def test_the_well_s_angles_give_a_sphere(well):
    lat, lon = np.linspace(-87, 87, 32), np.arange(32) * 11.25
    with h5py.File(well, "a") as file:
        file.attrs["grid_type"] = "spherical"
        file["dimensions"].attrs["spatial_dims"] = ["theta", "phi"]
        file["dimensions"].update(theta=np.radians(90 - lat), phi=np.radians(lon))
    space = ts.read_runs(well).space
    assert space.lat == pytest.approx(lat)
    assert space.lon == pytest.approx(lon)
