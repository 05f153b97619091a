"""Files that look like something else: each is read right, asked about, or refused by its cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tangentscope import read_runs, read_state, read_states
from tangentscope.errors import AmbiguousStateError

X = np.arange(64) / 64
FRONT = np.tanh((X - 0.5) / 0.3)


@pytest.fixture
def offers(refuses):
    """Asserts that the reader asks, that each choice works, and that some give these states."""

    def check(data, *states):
        data = data.encode() if isinstance(data, str) else data
        error = refuses(data, "set (variable|layout)", AmbiguousStateError)
        found = [read_state(data, **{error.option: choice}).values for choice in error.choices]
        for state in states:
            assert any(one.shape == state.shape and np.allclose(one, state) for one in found)

    return check


def test_a_few_smooth_samples_are_not_x(write, reads, wave):
    t = np.linspace(0, 1, 65)
    u = wave(X + np.arange(10)[:, None, None] / 10) * np.exp(-t)[:, None]
    for data in (write.mat(output=u, tspan=t), write.mat73(output=u, tspan=t), write.npz(u=u, t=t)):
        reads(data, wave, 64)


def test_a_monotone_state_is_not_a_grid(write, offers, wave):
    for other in (0.8 * FRONT, wave(X)):
        both = np.c_[FRONT, other]
        offers(write.txt(both, header="u_initial u_final"), FRONT, other)
        offers(write.txt(both, header="before after"), FRONT, other)
        offers(write.txt(both), FRONT, other)
        offers(write.npz(FRONT, other), FRONT, other)
        offers(write.npy(both.T), FRONT)
    offers(write.npz(u0=X - 0.5, uT=wave(X)), X - 0.5, wave(X))
    offers(write.npy(np.stack([X - 0.5, 2 * X - 1])), X - 0.5)


@pytest.mark.parametrize("writer", ["txt", "npy"])
def test_a_count_a_time_or_a_parameter_is_not_a_point(write, offers, wave, writer):
    t, save = np.arange(20) / 10, getattr(write, writer)
    decaying, travelling = wave(X) * np.exp(-t)[:, None], wave(X - t[:, None] / 2)
    for rows in (np.c_[t, decaying], np.c_[t, travelling], np.c_[64 + 0 * t, decaying]):
        offers(save(rows), wave(X))
    offers(save(np.c_[travelling, 5 + 0 * t]), wave(X))
    offers(save(np.r_[64, wave(X)]), wave(X))


def test_a_count_above_two_columns_is_skipped(write, reads, wave):
    reads(b"64\n" + write.txt(np.c_[X, wave(X)]), wave, 64)


@pytest.mark.parametrize(
    ("mark", "row"), [(",", '"{1}"\n'), (".", "{1};{1}\n"), (".", "{0};{1}\n"), (",", "{1}\n")]
)
def test_a_mark_that_may_group_thousands_is_asked_about(offers, wave, mark, row):
    u = np.round(2000 + 1000 * wave(X))
    cells = [f"{value:,.0f}".replace(",", mark) for value in u]
    x = [f"{value}".replace(".", ",") for value in X]
    offers("".join(map(row.format, x, cells)), u, u / 1000)


def test_one_doubtful_mark_among_many_rows_is_found(offers):
    offers("950\n" * 1001 + "1.250\n" + "950\n" * 1000)


def test_marks_that_settle_themselves(reads):
    reads("0;1.250,5\n1;2.500\n2;950\n3;1.000\n", lambda _: [1250.5, 2500, 950, 1000], 4)
    reads("0.125;1.250\n0.25;2.500\n0.375;3.000\n0.5;1.000\n", lambda _: [1.25, 2.5, 3, 1], 4)


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("with_time", [False, True])
def test_gnuplot_s_blocks_are_frames(write, reads, wave, gap, with_time):
    blocks = [np.c_[0 * X + t, X, wave(X) + t][:, 1 - with_time :] for t in range(3)]
    text = gap.encode().join(map(write.txt, blocks))
    reads(text, lambda x: wave(x) + 2, 64, frame=2)


def test_two_resolutions_are_both_offered(write, offers, wave):
    fine = np.arange(128) / 128
    coarse_u, fine_u = wave(X), wave(fine)
    offers(write.npz(x=X, u=coarse_u, u_fine=fine_u), coarse_u, fine_u)
    offers(write.npz(x=X, u=coarse_u, x_fine=fine, u_fine=fine_u), coarse_u, fine_u)
    offers(write.npz(x64=X, h64=coarse_u, x128=fine, h128=fine_u), coarse_u, fine_u)


def test_coefficients_are_not_values(write, refuses, offers, wave):
    spectrum = np.fft.rfft(wave(X))[:32]

    def dedalus(file):
        file["tasks/u"].attrs["grid_space"] = [False]

    def along_k(file):
        file.createDimension("kx", 64)
        file.createVariable("u", "d", "kx")[:] = spectrum.view(float)

    refuses(write.h5({"tasks/u": spectrum.view(float)[None]}, dedalus), "spectral coefficients")
    refuses(write.netcdf(along_k), "spectral coefficients")
    refuses(write.npy(spectrum), "spectral coefficients")
    offers(write.npz(u_fft=spectrum.real))


def test_sparse_storage_is_not_values(write, refuses, wave, tmp_path):
    u = scipy.sparse.csc_array(np.maximum(wave(X), 0)[:, None])
    refuses(write.mat(u=u), "sparse")
    for layout in ("csc", "coo"):
        scipy.sparse.save_npz(tmp_path / "u.npz", u.asformat(layout))
        refuses(tmp_path / "u.npz", "sparse")
    refuses(write.h5({"u/data": u.data, "u/ir": u.indices, "u/jc": u.indptr}), "sparse")


@pytest.mark.parametrize("version", ["mat", "mat73"])
def test_matlab_cell_arrays(write, offers, wave, version):
    cells = np.empty(2, object)
    cells[:] = [wave(X), -wave(X)]
    offers(getattr(write, version)(runs=cells), wave(X), -wave(X))


def test_a_part_of_a_zarr_store_is_named(refuses):
    refuses('{"zarr_format": 3, "shape": [4, 4, 4, 4]}', "part of a zarr store")


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
def test_netcdf_s_conventions(write, reads, refuses, kind):
    def saved(stored, dtype, **attributes):
        def edit(file):
            file.createDimension("x", 8)
            u = file.createVariable("u", dtype, "x")
            u[: len(stored)] = np.array(stored).astype(dtype)
            u.setncatts(attributes)

        return write.netcdf(edit, kind)

    counts = [10, 200, 250, 130, 20, 3, 1, 7]
    reads(saved(counts, "i1", _Unsigned="true"), lambda _: counts, 8)
    refuses(saved(counts[:7], "i2"), "missing at index 7")
    refuses(saved(counts, "i2", valid_range=np.int16([0, 220])), "missing at index 2")


@pytest.mark.parametrize("position", ["x", "y", "z", "depth"])
def test_t_beside_positions_is_a_temperature(write, reads, wave, position):
    reads(write.npz(**{position: X, "T": wave(X)}), wave, 64)
    reads(write.mat(**{position: X, "T": wave(X)}), wave, 64)


def test_a_temperature_field_is_not_one_of_its_coordinates(write, wave):
    field = np.outer(wave(X), wave(X[::2]))
    assert np.array_equal(read_state(write.npz(x=X, y=X[::2], T=field)).values, field)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_index_of_a_few_rows_is_no_value(reads, wave, rows):
    table = pd.DataFrame([wave(X - 0.3 * row) for row in range(rows)])
    assert "an index" in reads(table.to_csv(header=False), wave, 64)


@pytest.mark.parametrize("spelling", ["g", ".17g", ".8f"])
def test_a_row_that_starts_at_zero_keeps_it(reads, spelling):
    def sine(x):
        return np.sin(2 * np.pi * x)

    reads(",".join(format(value, spelling) for value in sine(X)), sine, 64, atol=1e-5)


@pytest.mark.parametrize("state", [FRONT, 1.0 * (X < 0.5)])
def test_columns_with_a_jump_at_the_seam_are_not_read_across(write, offers, state):
    few = np.outer(state, 1 - 0.1 * np.arange(6))
    offers(write.npy(few), state)
    offers(write.npy(np.c_[X, few]), state)
    offers(write.npy(np.column_stack([X, *(np.roll(state, k) for k in range(30))])), state)


@pytest.mark.parametrize("frames", [5, 12, 40])
def test_runs_with_time_last_or_first_are_asked_about(write, wave, frames):
    t = np.arange(frames)[:, None] / 50
    u = np.array([wave(X - t + phase) * np.exp(-t) for phase in (0, 0.4, 0.7)])
    np.testing.assert_array_equal(read_runs(write.npy(u)), u)
    with pytest.raises(AmbiguousStateError) as asked:
        read_runs(write.npy(u.mT))
    assert "sample x time" in asked.value.choices
    with pytest.raises(AmbiguousStateError) as asked:
        read_runs(write.npy(np.concatenate([u, -u]).swapaxes(0, 1)))
    assert "time sample x" in asked.value.choices


def test_a_first_row_of_positions_above_samples_is_no_sample(write, wave):
    batch = wave(X + np.random.default_rng(0).random((30, 1)))
    states = read_states(write.txt([2 * X, *batch], delimiter=","))
    np.testing.assert_array_equal(states.values, batch)
    assert states.length == 2


def test_a_batch_of_coarse_states_is_still_read_by_rows(write):
    batch = np.random.default_rng(0).standard_normal((100, 8))
    assert np.array_equal(read_state(write.npy(batch), endpoint=False).values, batch[0])
