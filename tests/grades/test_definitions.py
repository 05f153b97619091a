"""The plain functions behind the grades, against closed forms and The Well's own code."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from worlds import X, waves

from tangentscope import Grid
from tangentscope.diagnostics.grades import ensemble, noise, physics, stability
from tangentscope.diagnostics.grades.failures import failing_range
from tangentscope.diagnostics.grades.forecast import forecast_grade, vrmse
from tangentscope.diagnostics.grades.motion import anomaly_errors, parts_of, yardsticks_of
from tangentscope.diagnostics.grades.neighbours import roughness_of
from tangentscope.diagnostics.grades.summary import summary_of

LINE = Grid((32,))
TIMES = np.arange(32)[:, None] / 32
WAVE = np.cos(2 * np.pi * (X - TIMES))


def test_vrmse_is_that_of_the_well_on_runs_with_different_means():
    from the_well.benchmark.metrics import VRMSE

    rng = np.random.default_rng(0)
    true = np.linspace(-50, 300, 4)[:, None, None, None] + waves(rng, 4, 2, 8, 16)
    true[:, 1] *= 1e-3
    model = true + 0.1 * rng.normal(size=true.shape)
    theirs = VRMSE()(
        *(torch.as_tensor(each).movedim(1, -1) for each in (model, true)),
        SimpleNamespace(n_spatial_dims=2),
    )
    own = vrmse(Grid((8, 16), channels=2), model, true)
    assert own == pytest.approx(theirs.mean(-1).numpy(), rel=1e-12)


def test_an_error_is_set_against_the_motion_and_not_against_a_fixed_pattern():
    level = 4 * np.sin(2 * np.pi * TIMES)
    runs = (288 + 20 * np.cos(4 * np.pi * X) + 3 * WAVE + level)[None]
    yardsticks = yardsticks_of(LINE, summary_of(LINE, runs).motion)
    assert yardsticks[0, 0] == pytest.approx(np.array([3, 5]) / 2**0.5)
    errors = anomaly_errors(parts_of(LINE, 0.9 * WAVE[:1] + 2 / 2**0.5), yardsticks)
    assert errors[0, 0] == pytest.approx(np.hypot(0.9 / 3, 2 / 5))


def test_a_run_that_hardly_moves_has_a_tenth_of_the_median_yardstick():
    runs = np.array([1e-3, 1, 2, 3, 4])[:, None, None] * WAVE
    yardsticks = yardsticks_of(LINE, summary_of(LINE, runs).motion)
    assert yardsticks[:, 0, 0] * 2**0.5 == pytest.approx([0.2, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("errors", "grade"),
    [([0.09] * 8, "good"), ([0.31] + [0] * 7, "fair"), ([0.29] * 8, "fair"), ([0.3] * 8, "poor")],
)
def test_a_good_forecast_needs_a_small_mean_and_no_poor_run(errors, grade):
    assert forecast_grade(np.reshape(errors, (1, -1, 1))) == grade


def test_a_run_blows_up_three_widths_outside_the_range_at_a_single_point():
    data = stability.Range.of(LINE, stability.extent_of(LINE, 10 + WAVE))
    states = np.full((4, 32), 10.0)
    states[:, 5] = 16.9, 17.1, 3.1, 2.9
    reach = data.reach(stability.extent_of(LINE, states))
    assert [*(reach > stability.BLOWN_UP)] == [False, True, False, True]


def test_roughness_is_the_rms_difference_between_neighbours():
    assert roughness_of(LINE, (-1.0) ** np.arange(32)[None]).item() == pytest.approx(2)


@pytest.mark.parametrize(("gain", "is_growing"), [(1.01, True), (1, False), (0.99, False)])
def test_data_is_still_growing_if_its_last_frame_is_the_most_extreme(gain, is_growing):
    extent = summary_of(LINE, (gain ** (32 * TIMES) * WAVE)[None]).extent
    assert stability.is_still_growing(LINE, extent, 1000) == is_growing


@pytest.mark.parametrize(
    ("spread", "persistence", "mean_map", "grade"),
    [
        (1.2, 2, 2, "good"),
        (0.6, 2, 2, "fair"),
        (2.1, 2, 2, "poor"),
        (1, 2, 1.05, "poor"),
        (1, 0.85, 2, "poor"),
        (1, 1, 2, None),
    ],
)
def test_an_ensemble_needs_skill_and_then_a_fitting_spread(spread, persistence, mean_map, grade):
    ones = np.ones((5, 16, 1))
    error = np.sqrt(9 / 8) * ones
    first = ensemble.FirstStep(error[0], persistence * ones[0], [mean_map * ones[0]])
    found = ensemble.calibration(spread * ones, error, 8, first)
    assert (found.grade, found.spread_ratio) == (grade, pytest.approx(spread))


def test_the_data_shows_which_sign_points_and_mean_it_keeps():
    humidity = physics.kept_by(LINE, summary_of(LINE, np.maximum(WAVE, 0)[None]))
    assert (humidity.signs.item(), humidity.means.item(), humidity.held.any()) == (1, True, False)
    walls = physics.kept_by(LINE, summary_of(LINE, (300 + WAVE * X * (X < 0.96))[None]))
    assert (walls.signs.item(), walls.means.item()) == (0, False)
    assert [*np.flatnonzero(walls.held)] == [0, 31]


@pytest.mark.parametrize(("added", "found"), [(0, 0), (0.02, 0.02), (0.5, 0)])
def test_a_white_floor_is_noise_unless_it_is_loud(added, found):
    runs = np.cos(2 * np.pi * (X - TIMES / 20)) + np.zeros((16, 1, 1))
    runs += added * np.random.default_rng(1).normal(size=runs.shape)
    assert noise.white_floor(LINE, runs, np.array([0.7])) == pytest.approx([found], 0.05, 1e-6)


def test_half_precision_is_noise_of_the_size_of_its_rounding():
    exact = 288 + 3 * waves(np.random.default_rng(0), 16, 8, 32)
    stored = exact.astype(np.float16).astype(float)
    assert noise.rounding_of(LINE, stored) == pytest.approx([(stored - exact).std()], rel=0.05)


def test_failures_lie_in_a_range_only_if_chance_would_not_put_them_there():
    values = np.arange(20.0)
    assert failing_range(values, values < 4)[:3] == (0, 3, True)
    assert failing_range(values, (values < 4) | (values > 15))[:3] == (4, 15, False)
    assert failing_range(values, values % 5 == 2) is None
    assert failing_range(values, values == 7) is None
