import numpy as np
import pytest

OPEN = np.arange(100) / 100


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
def test_a_repeated_end_point_is_dropped(write, reads, function, count):
    x = np.linspace(0, 1, count)
    assert "Dropped the end point" in reads(write.npy(function(x)), function, count - 1)
    assert "Dropped the end point" in reads(write.npz(x=x, u=function(x)), function, count - 1)


@pytest.mark.parametrize("function", [bump, gaussian])
@pytest.mark.parametrize("n", [64, 100])
@pytest.mark.parametrize("closed", [False, True])
def test_the_count_decides_for_a_bump(write, reads, function, n, closed):
    reads(write.npy(function(np.arange(n + closed) / n)), function, n)


def test_x_outweighs_the_count(write, reads):
    closed, open_ = np.linspace(0, 1, 100), np.arange(101) / 101
    reads(write.npz(x=closed, u=bump(closed)), bump, 99)
    reads(write.npz(x=open_, u=bump(open_)), bump, 101)


@pytest.mark.parametrize("k", [1, 45])
def test_a_state_symmetric_about_the_seam_keeps_its_equal_ends(write, reads, k):
    def shifted(x):
        return cosine(k * (x + 0.005))

    assert "Kept the end point" in reads(write.npy(shifted(OPEN)), shifted, 100)


def test_open_values_beside_a_careless_linspace(write, reads, wave):
    assert "Kept" in reads(write.npz(x=np.linspace(0, 1, 100), u=wave(OPEN)), wave, 100)


def test_endpoint_overrides(write, reads):
    reads(write.npy(bump(np.linspace(0, 1, 100))), bump, 99, endpoint=True)
    kept = write.npy(sine(np.linspace(0, 1, 101)))
    reads(kept, lambda x: sine(x * 1.01), 101, endpoint=False)


def test_a_jump_is_noted(write, reads):
    x = np.linspace(0, 1, 51)
    assert "jump at the seam" in reads(write.npz(x=x, u=x**2), np.square, 50)


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 1), (-1, 1), (0, 2 * np.pi), (-np.pi, np.pi), (0, 22), (0, 1e-6)]
)
@pytest.mark.parametrize(("offset", "extra"), [(0, 0), (0, 1), (0.5, 0), (1, 0)])
@pytest.mark.parametrize("n", [50, 128])
def test_layouts_and_domains(write, reads, wave, start, stop, offset, extra, n):
    unit = (np.arange(n + extra) + offset) / n
    x = (start + (stop - start) * unit).astype(np.float32)
    notes = reads(write.npz(x=x, u=wave(unit)), wave, n)
    assert ("Rescaled the domain" in notes) == ((start, stop) != (0, 1))
    assert ("cell centres" in notes) == (offset == 0.5)


@pytest.mark.parametrize("x_format", ["%.2f", "%.3f", "%.3g", "%.2e"])
@pytest.mark.parametrize("length", [1, 2 * np.pi])
@pytest.mark.parametrize("closed", [False, True])
def test_a_short_number_format_is_still_even(write, reads, wave, x_format, length, closed):
    unit = np.arange(256 + closed) / 256
    reads(write.txt(np.c_[length * unit, wave(unit)], fmt=[x_format, "%.12f"]), wave, 256)


def test_a_missing_row_is_not_mistaken_for_rounding(write, reads, wave):
    x = np.delete(OPEN, 50)
    assert "spline" in reads(write.txt(np.c_[x, wave(x)], fmt=["%.2f", "%.9f"]), wave, atol=1e-4)


@pytest.mark.parametrize("closed", [False, True])
def test_uneven_nodes(write, reads, wave, closed):
    even = np.arange(200 + closed) / 200
    x = even + 0.1 * sine(even)
    notes = reads(write.npz(x=4 * x - 2, u=wave(x)), wave, atol=1e-5)
    assert "periodic spline" in notes
    assert "[-2, 2)" in notes
    assert "jump" not in notes


def test_random_nodes_that_touch_neither_end(write, reads, wave):
    x = np.random.default_rng(0).random(400)
    assert "Sorted" in reads(write.txt(np.c_[x, wave(x)]), wave, atol=1e-4)


def test_descending_and_doubled_nodes(write, reads, wave):
    x = np.repeat(np.linspace(1, 0, 11), 2)[1:-1]
    assert "Merged 9" in reads(write.txt(np.c_[x, wave(x)]), wave, 10)


def test_stacked_curves_are_refused(write, refuses):
    stacked = np.c_[np.tile(OPEN, 2), np.r_[sine(OPEN), cosine(OPEN)]]
    refuses(write.txt(stacked, header="x u"), "appears with different values")
    refuses(write.txt(np.c_[0 * OPEN, sine(OPEN)], header="x u"), "does not span an interval")
