import numpy as np
import pytest

from tangentscope.formats.resampling import resampled, resampling_note


def mode(k, n):
    return np.sin(2 * np.pi * k * np.arange(n) / n)


@pytest.mark.parametrize("own", [9, 64, 1024])
def test_a_band_limited_state_loses_nothing(wave, own):
    u = wave(np.arange(own) / own)
    np.testing.assert_allclose(resampled(u, (100,)), wave(np.arange(100) / 100), atol=1e-13)
    assert f"from {own} to 100" in resampling_note(u, (100,))
    assert "no energy" in resampling_note(u, (100,))


@pytest.mark.parametrize("amplitude", [1, 1e200])
def test_high_modes_are_dropped_and_not_aliased(amplitude):
    u = amplitude * (2 * mode(1, 400) + mode(90, 400))
    np.testing.assert_allclose(resampled(u, (100,)) / amplitude, 2 * mode(1, 100), atol=1e-13)
    assert "20% of the energy" in resampling_note(u, (100,))


def test_a_large_mean_hides_no_loss():
    assert "50% of the energy" in resampling_note(1000 + mode(1, 256) + mode(80, 256), (100,))


def test_the_same_length_is_left_alone():
    assert np.array_equal(resampled(mode(3, 100), (100,)), mode(3, 100))
