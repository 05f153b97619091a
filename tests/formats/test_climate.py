"""Data as climate and ocean models write it."""

import numpy as np
import pytest
import xarray

import tangentscope as ts
from tangentscope.errors import AmbiguousStateError

GLOBE = {"lat": np.linspace(-70, 70, 6), "lon": np.arange(8) * 45.0}
U = 280 + np.random.default_rng(0).standard_normal((24, 6, 8))
LAND = U[0] > 280.5


def dates(count, step="6h", calendar="standard"):
    return xarray.date_range("2019-11-01", periods=count, freq=step, calendar=calendar)


def record(times, values=U):
    return xarray.DataArray(values[: len(times)], {"time": times, **GLOBE}, name="sst").to_dataset()


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("parts", [[[4], [1], [0], [3], [2]], [4, 1, 0, 3, 2], [[3, 4], [0, 1, 2]]])
def test_files_of_months_are_one_masked_run_in_the_order_of_their_dates(tmp_path, calendar, parts):
    sst = np.where(LAND, np.nan, U)
    whole = record(dates(5, "MS", calendar), sst)
    for number, part in enumerate(parts):  # each counts its days from another date
        whole.isel(time=part).to_netcdf(tmp_path / f"{number}.nc")
    runs = ts.read_runs(tmp_path)
    np.testing.assert_array_equal(runs, sst[None, :5])
    np.testing.assert_array_equal(runs[0, [4, 0, 2]], sst[[4, 0, 2]])
    assert runs.space == ts.Sphere(**GLOBE, mask=~LAND)
    assert runs.time_step == (30 if calendar == "360_day" else None)


def test_an_ocean_model_keeps_its_dates_beside_a_counter_and_has_bounds(tmp_path):
    for month in range(3):
        dated = {"units": "days since 1900-01-01", "calendar": "360_day", "bounds": "span"}
        coords = {
            "time_counter": ("time_counter", [0.0], {"axis": "T"}),
            "time_centered": ("time_counter", [15.0 + 30 * month], dated),
            "nav_lat": (("y", "x"), U[0] - 280, {"units": "degrees_north", "bounds": "corners"}),
        }
        arrays = {
            "tos": (("time_counter", "y", "x"), U[[month]]),
            "span": (("time_counter", "two"), [[30.0 * month, 30.0 * month + 30]]),
            "corners": (("y", "x", "four"), np.zeros((6, 8, 4))),
        }
        xarray.Dataset(arrays, coords).to_netcdf(tmp_path / f"{month}.nc")
    runs = ts.read_runs(tmp_path)
    np.testing.assert_array_equal(runs, U[None, :3])
    assert runs.time_step == 30
    assert "grid is curved" in " ".join(runs.notes)


def test_snapshots_with_a_time_each_are_a_run(tmp_path):
    for frame in range(4):
        np.savez(tmp_path / f"{frame}.npz", u=U[frame, 0], t=frame / 4)
    runs = ts.read_runs(tmp_path)
    assert runs[0].tolist() == U[:4, 0].tolist()
    assert runs.time_step == 0.25


def test_files_of_the_same_dates_are_runs_of_their_own(tmp_path):
    for member in range(2):
        record(dates(4), U + member).to_netcdf(tmp_path / f"{member}.nc")
    np.testing.assert_array_equal(ts.read_runs(tmp_path), [U[:4], U[:4] + 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.isel(lat=slice(None, None, -1)), "other positions along lat"),
        (lambda data: data.assign_coords(lon=data.lon - 180), "other positions along lon"),
        (lambda data: data.transpose("time", "lon", "lat"), "its axes in another order"),
    ],
)
def test_files_on_different_grids_are_refused(tmp_path, change, cause):
    square = record(dates(4)).isel(lon=slice(6))
    square.to_netcdf(tmp_path / "a.nc")
    change(square).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(ts.StateError, match=f"b.nc holds {cause} than a.nc"):
        ts.read_runs(tmp_path)


@pytest.mark.parametrize(
    ("kept", "runs"),
    [
        (np.r_[0:5, 6:12], [range(5), range(6, 11)]),
        (np.r_[0:2, 5:20, 23], [range(5, 20)]),
        (np.r_[0:6, 4:10], [range(6), range(4, 10)]),  # restarted from an earlier frame
    ],
)
@pytest.mark.parametrize("is_folder", [False, True])
def test_a_run_ends_at_a_gap(tmp_path, kept, runs, is_folder):
    data = record(dates(24)).isel(time=kept)
    cut = 6 if is_folder else len(kept)
    data.isel(time=slice(cut)).to_netcdf(tmp_path / "a.nc")
    if is_folder:
        data.isel(time=slice(cut, None)).to_netcdf(tmp_path / "b.nc")
    read = ts.read_runs(tmp_path)
    np.testing.assert_array_equal(read, [U[frames] for frames in runs])
    assert read.time_step == 6


def test_every_run_of_a_file_ends_at_its_gap_and_keeps_its_parameters(write):
    u, t = U.reshape(2, 12, 48), np.r_[0:6, 9:15] / 10
    runs = ts.read_runs(write.npz(u=u, t=t, nu=[1, 2]))
    np.testing.assert_array_equal(runs, [*u[:, :6], *u[:, 6:]])
    assert runs.time_step == 0.1
    assert runs.parameters["nu"].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("lead", ["step", "prediction_timedelta", "L"])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_a_forecast_runs_along_its_lead_time_from_each_start_and_member(tmp_path, lead, order):
    u = U.reshape(2, 3, 4, 6, 8)
    axes = {"number": [0, 1], "time": dates(3, "D"), lead: dates(4) - dates(1)[0]}
    data = xarray.DataArray(u, axes | GLOBE, name="z")
    data[lead].attrs = {"standard_name": "forecast_period"} if lead == "L" else {}
    data = data.assign_coords(valid_time=data.time + data[lead])
    data.transpose(*(data.dims[axis] for axis in order), ...).to_netcdf(tmp_path / "z.nc")
    runs = ts.read_runs(tmp_path / "z.nc")
    np.testing.assert_array_equal(runs, u.reshape(6, 4, 6, 8))
    assert runs.time_step == 6
    state = ts.read_state(tmp_path / "z.nc", sample=4, frame=2)
    np.testing.assert_array_equal(state.values, u[1, 1, 2])


def test_two_axes_of_time_are_asked_about(tmp_path):
    axes = {"year": [2000, 2001], "month": range(12), **GLOBE}
    xarray.DataArray(U.reshape(2, 12, 6, 8), axes, name="u").to_netcdf(tmp_path / "u.nc")
    with pytest.raises(AmbiguousStateError, match="several of its axes are time") as asked:
        ts.read_runs(tmp_path / "u.nc")
    assert "sample time y x" in asked.value.choices


def test_attributes_name_the_axes(tmp_path):
    coords = {
        "n": ("n", np.arange(24.0), {"units": "hours since 2020-01-01"}),
        "j": ("j", GLOBE["lat"], {"units": "degrees_north"}),
        "east": ("i", GLOBE["lon"], {"standard_name": "longitude"}),
    }
    data = xarray.Dataset({"u": (("j", "i", "n"), np.moveaxis(U, 0, -1))}, coords)
    data.to_netcdf(tmp_path / "u.nc")
    runs = ts.read_runs(tmp_path / "u.nc")
    np.testing.assert_array_equal(runs, U[None])
    assert runs.space == ts.Sphere(**GLOBE)
    assert runs.time_step == 1


def test_nan_over_land_in_one_field_masks_only_that_field(tmp_path):
    data = record(dates(4), np.where(LAND, np.nan, U)).assign(air=record(dates(4)).sst)
    data.to_netcdf(path := tmp_path / "coupled.nc")
    mask = [~LAND, np.ones_like(LAND)]
    for read in (ts.read_runs, ts.read_states, ts.read_state):
        np.testing.assert_array_equal(read(path, variable="sst,air").space.mask, mask)

    def error(change):
        report = ts.audit(model=lambda u: np.asarray(u) + change, data=path, variable="sst,air")
        return report.metrics.anomaly_error

    assert error(9 * np.array([LAND, 0 * LAND])) == error(0)
    assert error(9 * np.array([0 * LAND, LAND])) > 2 * error(0)
