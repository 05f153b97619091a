import numpy as np
import pytest
import torch
from scipy.io import netcdf_file

from tangentscope import StateError, read_states
from tangentscope.errors import AmbiguousStateError

X = np.arange(64) / 64
T = np.arange(20) / 100


@pytest.fixture
def frames(wave):
    """(t, x)"""
    return wave(X - T[:, None])


@pytest.fixture
def batch(wave):
    """(sample, x); sample 0 is the wave."""
    return wave(X + np.array([0, 0.5, 0.1, 0.8, 0.3, 0.7])[:, None])


def test_npy_shapes(write, reads, wave, batch):
    u = wave(X)
    records = np.rec.fromarrays([X, u], names="x,u")
    for array in (u, u.astype(">f8"), u[None], u[:, None], np.c_[X, u], np.stack([X, u]), records):
        reads(write.npy(array), wave, 64)
    for array in (batch, batch[..., None], batch[:, None], batch[:2]):
        assert "sample 0 of" in reads(write.npy(array), wave, 64)
        reads(write.npy(array), lambda x: wave(x + 0.5), 64, sample=1)
    reads(write.npy(batch.T), wave, 64, layout="x sample")


def test_a_front_is_not_taken_for_positions(write, reads, wave):
    def front(x):
        return np.tanh(20 * (x - 0.5))

    reads(write.npy(np.stack([front(X), wave(X)])), front, 64)


def test_npz_keys(write, reads, refuses, wave, frames):
    reads(write.npz(wave(X)), wave, 64)
    assert "length=2" in reads(write.npz(2 * X, wave(X)), wave, 64)
    reads(write.npz(x=X, t=T, u=frames, nu=0.1, name="run"), wave, 64)
    mesh_t, mesh_x = np.meshgrid(T, X, indexing="ij")
    reads(write.npz(X=mesh_x, T=mesh_t, u=frames), wave, 64)
    two = write.npz(-wave(X), wave(X))
    assert refuses(two, "several", AmbiguousStateError).choices == ["arr_0", "arr_1"]
    reads(two, wave, 64, variable="arr_1")


@pytest.mark.parametrize("version", ["mat", "mat73"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("coordinates", [{"x": X[:, None], "t": T}, {"tt": T}])
def test_matlab_trajectory(write, reads, wave, frames, version, transposed, coordinates):
    data = getattr(write, version)(usol=frames.T if transposed else frames, **coordinates)
    assert "frame 0" in reads(data, wave, 64)
    assert "frame 7 of 20" in reads(data, lambda x: wave(x - 0.07), 64, frame=7)


def test_a_bare_trajectory_is_asked_about_unless_it_is_in_the_usual_order(
    write, reads, refuses, wave, frames
):
    for save in (lambda u: write.mat(u=u), write.npy, write.txt):
        reads(save(frames), lambda x: wave(x - 0.07), 64, frame=7)
        assert "x time" in refuses(save(frames.T), "layout", AmbiguousStateError, frame=7).choices
        reads(save(frames.T), lambda x: wave(x - 0.07), 64, frame=7, layout="x time")


def test_matlab_structs_and_plain_storage(write, reads, wave):
    data = write.mat(compress=False, title="run", run={"x": X, "u": wave(X), "nu": 0.1})
    assert "'run/u'" in reads(data, wave, 64)


def test_both_ends_of_minus_one_to_one(write, reads):
    x = np.linspace(-1, 1, 256)[:, None]
    data = write.mat(x=x, t=T[:, None], usol=-np.sin(np.pi * x) * np.exp(-T))
    assert "length=2" in reads(data, lambda x: np.sin(2 * np.pi * x), 255, regrid=True)


def test_a_square_array_that_is_periodic_both_ways_asks(write, reads, refuses, wave):
    data = write.mat(x=X, t=X, usol=wave(X[:, None] - X))
    error = refuses(data, "the same length", AmbiguousStateError)
    assert error.option == "layout"
    assert error.choices == ["time x", "x time"]
    reads(data, wave, 64, layout="x time")
    reads(data, wave, 64, variable="usol:axis=0")
    reads(data, lambda x: wave(-x), 64, variable="usol:axis=1")


def test_fno_initial_and_final(write, reads, refuses, wave, batch):
    data = write.mat(a=batch, u=batch / 2)
    assert refuses(data, "'a', 'u'", AmbiguousStateError).choices == ["a", "u"]
    reads(data, wave, 64, variable="a")


def test_channels_ask(write, reads, refuses, wave, batch):
    data = write.npy(np.stack([X + 0 * batch, batch], axis=-1))
    reads(data, wave, 64, variable=refuses(data, "2 channels", AmbiguousStateError).choices[1])


def test_complex_only_by_round_off_is_real(write, reads, refuses, wave):
    uu = wave(X)[:, None] * np.exp(1j * (T + 1e-6))
    for data in (write.mat(x=X, tt=T, uu=uu), write.mat73(x=X, tt=T, uu=uu)):
        assert "imaginary" in reads(data, wave, 64)
        refuses(data, "'uu' is complex", frame=1)


def test_pdebench(write, reads, refuses, wave):
    centres = X + 1 / 128
    tensor = wave(X - T[:, None]) * np.arange(1, 22)[:, None, None]
    times = np.arange(21) / 100
    data = write.h5({"tensor": tensor, "x-coordinate": 2 * centres - 1, "t-coordinate": times})
    notes = reads(data, wave, 64)
    assert all(part in notes for part in ("sample 0 of 21", "frame 0 of 20", "length=2"))
    reads(data, lambda x: 3 * wave(x - 0.05), 64, sample=2, frame=5)
    refuses(data, "frames 0 to 19", frame=20)
    refuses(data, "samples 0 to 20", sample=-1)


def test_one_group_per_sample(write, reads, wave, frames):
    arrays = {"data": frames[..., None], "grid/x": X, "grid/t": T}
    data = write.h5({f"{run}/{k}": v for run in ("0000", "0001") for k, v in arrays.items()})
    assert "sample 0 of 2" in reads(data, wave, 64)
    assert "'0001/grid/x'" in reads(data, wave, 64, variable="0001/data")


def test_netcdf4_dimension_names(write, reads, wave):
    def edit(file):
        for name in ("x", "time"):
            file.createDimension(name, 64)
            file.createVariable(name, "d", name)[:] = X
        file.createVariable("u", "d", ("x", "time"), zlib=True)[:] = wave(X[:, None] - X)

    reads(write.netcdf(edit), wave, 64)


def test_netcdf3(write, reads, refuses, wave, frames):
    reads(write.netcdf3(X, frames), lambda x: wave(x - 0.03), 64, frame=3)
    packed = np.round((frames - 0.25) * 2**14).astype(np.int16)
    packed[1, 9] = -32767
    data = write.netcdf3(X, packed, scale_factor=2.0**-14, add_offset=0.25, _FillValue=-32767)
    reads(data, wave, 64, atol=1e-4)
    refuses(data, "missing at index 9", frame=1)


def test_torch(write, reads, refuses, wave, batch):
    u, x, inputs = torch.tensor(wave(X)), torch.tensor(X), torch.tensor(batch)
    for content in (u, torch.nn.Parameter(u), {"x": u}, {"x": x, "y": u}, {"x": inputs}, [x, u]):
        reads(write.pt(content), wave, 64)
    reads(write.pt({"x": x.bfloat16(), "u": u.bfloat16()}), wave, 64, atol=4e-3)
    for pair in ({"x": inputs, "y": inputs / 2}, {"x": u, "y": u / 2}):
        assert refuses(write.pt(pair), "several", AmbiguousStateError).choices == ["x", "y"]
        reads(write.pt(pair), wave, 64, variable="x")
        reads(write.pt(pair), lambda x: wave(x) / 2, 64, variable="y")


def test_a_tensor_saved_on_cuda(write, reads, wave, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    data = write.pt(torch.tensor(wave(X)))
    assert b"cuda:0" in data
    reads(data, wave, 64)


def test_options_that_do_not_apply(write, refuses, wave, frames):
    refuses(write.npy(wave(X)), "sample 1 does not apply", sample=1)
    refuses(write.npy(wave(X)), "frame 2 does not apply", frame=2)
    refuses(write.npy(wave(X)), "no variable '../u'; it holds 'array'", variable="../u")
    refuses(write.npy(frames), "has axes 0 to 1", variable="array:axis=2")
    refuses(write.npz(t=T, u=frames), "sample 3 does not apply", sample=3)


def test_arrays_that_hold_no_state(write, refuses, frames):
    refuses(write.npy(np.array([1, 2, np.inf, 4])), "infinite at index 2")
    refuses(write.npy(np.empty(0)), "no numbers")
    refuses(write.npy(np.ones((5, 5, 5, 8))), "more axes")
    refuses(write.npz(x=X, y=T, u=frames), "one space dimension", dimensions=1)


@pytest.mark.parametrize(
    ("shape", "options", "picked"),
    [
        ((3, 8), {}, np.s_[:]),
        ((3, 8), {"frame": 0}, np.s_[:]),
        ((3, 1, 8), {}, np.s_[:, 0]),
        ((3, 5, 8), {"frame": 4}, np.s_[:, 4]),
        ((1, 5, 8), {"frame": 4}, np.s_[:, 4]),
        ((3, 5, 8), {"dimensions": 2}, np.s_[:]),
        ((3, 5, 2, 8, 6), {"dimensions": 2, "channels": 2, "frame": 1}, np.s_[:, 1]),
    ],
)
def test_a_test_set_is_read_as_it_is_laid_out(tmp_path, shape, options, picked):
    np.save(tmp_path / "set.npy", values := np.random.default_rng(0).standard_normal(shape))
    assert read_states(tmp_path / "set.npy", **options).values.tolist() == values[picked].tolist()


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((3, 5, 8), {}, "set frame to one of 0 to 4, or `dimensions`"),
        ((3, 8), {"frame": 1}, "has no frame 1"),
        ((3, 8, 2), {"channels": 5, "frame": 0}, "channels is 5"),
        ((2, 3, 4, 8), {}, "more axes"),
    ],
)
def test_a_test_set_of_another_layout_is_refused(tmp_path, shape, options, cause):
    np.save(tmp_path / "set.npy", np.ones(shape))
    with pytest.raises(StateError, match=cause):
        read_states(tmp_path / "set.npy", **options)


def test_named_axes_keep_their_order_in_space(tmp_path):
    values = np.random.default_rng(0).standard_normal((2, 5, 6, 3))
    with netcdf_file(tmp_path / "set.nc", "w") as file:
        for name, size in zip(names := ("time", "y", "x", "member"), values.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("w", "d", names)[:] = values
    read = read_states(tmp_path / "set.nc", dimensions=2, frame=1)
    assert read.values.tolist() == np.moveaxis(values[1], -1, 0).tolist()
    with pytest.raises(StateError, match="set dimensions to 2"):
        read_states(tmp_path / "set.nc", dimensions=1)


@pytest.mark.parametrize(("row", "cause"), [(0, "row 1, column 1"), (2, "row 3, column 1")])
def test_a_bad_cell_in_a_table_of_states_is_named(row, cause):
    cells = np.random.default_rng(0).standard_normal((5, 12)).round(3).astype(str)
    cells[row, 0] = "n/a"
    with pytest.raises(StateError, match=cause):
        read_states("\n".join(map(",".join, cells)).encode())
