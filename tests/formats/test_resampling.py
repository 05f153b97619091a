import numpy as np
import pytest

from tangentscope.errors import StateError
from tangentscope.formats.resampling import to_grid


def mode(k, n):
    return np.sin(2 * np.pi * k * np.arange(n) / n)


@pytest.mark.parametrize("own", [9, 64, 1024])
def test_a_band_limited_state_loses_nothing(wave, own):
    state = to_grid(wave(np.arange(own) / own), 100)
    np.testing.assert_allclose(state.values, wave(np.arange(100) / 100), atol=1e-13)
    assert f"from {own} to 100" in state.notes[0]
    assert "no energy" in state.notes[0]


@pytest.mark.parametrize("amplitude", [1, 1e200])
def test_high_modes_are_dropped_and_not_aliased(amplitude):
    state = to_grid(amplitude * (2 * mode(1, 400) + mode(90, 400)), 100)
    np.testing.assert_allclose(state.values / amplitude, 2 * mode(1, 100), atol=1e-13)
    assert "20% of the energy" in state.notes[0]


def test_the_same_length_is_left_alone():
    state = to_grid(mode(3, 100), 100)
    assert np.array_equal(state.values, mode(3, 100))
    assert state.notes == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [([1, 2], "too few"), ([0, 1, np.nan, 2], "nan at index 2"), (np.ones((4, 4)), "shape")],
)
def test_refusals(values, message):
    with pytest.raises(StateError, match=message):
        to_grid(np.array(values), 100)
