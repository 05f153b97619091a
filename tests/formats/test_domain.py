"""The domain of a file's positions, and the even periodic grid that our equations need."""

from functools import partial

import numpy as np
import pytest

import tangentscope as ts

OPEN = np.arange(100) / 100


@pytest.fixture
def regrids(reads):
    return partial(reads, regrid=True)


def sine(x):
    return np.sin(2 * np.pi * x)


def cosine(x):
    return np.cos(2 * np.pi * x)


def bump(x):
    return np.maximum(0, 1 - ((x - 0.4) / 0.2) ** 2) ** 2


def gaussian(x):
    return np.exp(-100 * (x - 0.5) ** 2)


def arch(x):
    return x * (1 - x)


@pytest.mark.parametrize("function", [sine, cosine, arch])
@pytest.mark.parametrize("count", [9, 100, 101, 256, 2001])
def test_a_repeated_end_point_is_dropped(write, regrids, function, count):
    x = np.linspace(0, 1, count)
    # Without x, an arch of a round count could as well be given at cell centres.
    if function is not arch or count % 2:
        assert "Dropped the last point" in regrids(write.npy(function(x)), function, count - 1)
    assert "Dropped the last point" in regrids(write.npz(x=x, u=function(x)), function, count - 1)


@pytest.mark.parametrize("function", [bump, gaussian])
@pytest.mark.parametrize("n", [64, 100])
@pytest.mark.parametrize("closed", [False, True])
def test_the_count_decides_for_a_bump(write, regrids, function, n, closed):
    regrids(write.npy(function(np.arange(n + closed) / n)), function, n)


def test_x_outweighs_the_count(write, regrids):
    closed, open_ = np.linspace(0, 1, 100), np.arange(101) / 101
    regrids(write.npz(x=closed, u=bump(closed)), bump, 99)
    regrids(write.npz(x=open_, u=bump(open_)), bump, 101)


@pytest.mark.parametrize("k", [1, 45])
def test_a_state_symmetric_about_the_seam_keeps_its_equal_ends(write, regrids, k):
    def shifted(x):
        return cosine(k * (x + 0.005))

    assert "Dropped" not in regrids(write.npy(shifted(OPEN)), shifted, 100)


def test_open_values_beside_a_careless_linspace(write, regrids, wave):
    assert "Dropped" not in regrids(write.npz(x=np.linspace(0, 1, 100), u=wave(OPEN)), wave, 100)


def test_endpoint_overrides(write, regrids):
    regrids(write.npy(bump(np.linspace(0, 1, 100))), bump, 99, endpoint=True)
    kept = write.npy(sine(np.linspace(0, 1, 101)))
    regrids(kept, lambda x: sine(x * 1.01), 101, endpoint=False)


def test_ends_that_differ_are_kept_and_the_audit_notes_the_jump(write):
    x = np.linspace(0, 1, 51)
    state = ts.read_state(write.npz(x=x, u=x**2))
    assert state.values.tolist() == (x**2).tolist()
    assert state.length == 1
    assert any("jump at the seam" in each.text for each in ts.audit("burgers", base=state).findings)


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 1), (-1, 1), (0, 2 * np.pi), (-np.pi, np.pi), (0, 22), (0, 1e-6)]
)
@pytest.mark.parametrize(("offset", "extra"), [(0, 0), (0, 1), (0.5, 0), (1, 0)])
@pytest.mark.parametrize("n", [50, 128])
def test_layouts_and_domains(write, wave, start, stop, offset, extra, n):
    unit = (np.arange(n + extra) + offset) / n
    x = (start + (stop - start) * unit).astype(np.float32)
    state = ts.read_state(write.npz(x=x, u=wave(unit)))
    assert state.values.tolist() == wave(unit).tolist()
    assert state.length == pytest.approx(stop - start, rel=1e-8)


@pytest.mark.parametrize("x_format", ["%.2f", "%.3f", "%.3g", "%.2e"])
@pytest.mark.parametrize("length", [1, 2 * np.pi])
@pytest.mark.parametrize("closed", [False, True])
def test_a_short_number_format_is_still_even(write, regrids, wave, x_format, length, closed):
    unit = np.arange(256 + closed) / 256
    regrids(write.txt(np.c_[length * unit, wave(unit)], fmt=[x_format, "%.12f"]), wave, 256)


def test_a_missing_row_is_interpolated(write, regrids, wave):
    x = np.delete(np.arange(64) / 64, 50)
    assert "spline" in regrids(write.txt(np.c_[x, wave(x)]), wave, 64, atol=2e-4)


def test_a_missing_row_that_could_be_rounding_is_named(write, wave):
    x = np.delete(OPEN, 50)
    state = ts.read_state(write.txt(np.c_[x, wave(x)], fmt=["%.2f", "%.9f"]))
    assert "rounded, or else a point is missing" in state.notes[1]


@pytest.mark.parametrize("closed", [False, True])
def test_uneven_nodes(write, regrids, wave, closed):
    even = np.arange(200 + closed) / 200
    x = even + 0.1 * sine(even)
    notes = regrids(write.npz(x=4 * x - 2, u=wave(x)), wave, atol=1e-5)
    assert "periodic spline" in notes
    assert "length=4" in notes


def test_random_nodes_that_touch_neither_end(write, regrids, wave):
    x = np.random.default_rng(0).random(400)
    assert "Sorted" in regrids(write.txt(np.c_[x, wave(x)], header="x u"), wave, atol=1e-4)


def test_descending_and_doubled_nodes(write, regrids, wave):
    x = np.repeat(np.linspace(1, 0, 11), 2)[1:-1]
    assert "Merged 9" in regrids(write.txt(np.c_[x, wave(x)]), wave, 10)


def test_stacked_curves_are_refused(write, refuses):
    stacked = np.c_[np.tile(OPEN, 2), np.r_[sine(OPEN), cosine(OPEN)]]
    refuses(write.txt(stacked, header="x u"), "appears with different values")
    refuses(write.txt(np.c_[0 * OPEN, sine(OPEN)], header="x u"), "does not span an interval")


def test_only_our_own_solver_gets_an_uneven_state_on_an_even_grid(write, wave):
    x = 1 - (OPEN + 0.1 * sine(OPEN))
    state = ts.read_state(write.npz(x=x, u=wave(x)))
    assert ts.audit("burgers", base=state).base == pytest.approx(wave(OPEN), abs=1e-4)
    own = ts.audit(model=ts.FixedOperator(lambda u: u / 2), truth=lambda u: u / 2, base=state)
    assert own.base == wave(x).tolist()


@pytest.mark.parametrize(("mode", "severity"), [(20, "info"), (80, "warning")])
def test_a_conversion_that_loses_much_is_a_warning(write, mode, severity):
    x = np.arange(256) / 256
    state = ts.read_state(write.npy(sine(x) / 2 + sine(mode * x) / 20))
    [found] = [
        each for each in ts.audit("burgers", base=state).findings if "Resampled" in each.text
    ]
    assert found.severity == severity
    assert ("0.99% of the energy" if mode > 50 else "no energy") in found.text
