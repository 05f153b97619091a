"""`stabilize` keeps what the data keeps, and never holds a run back from where it is going."""

import numpy as np
import pytest
from scipy import fft
from stabilizing import RUNS, N, first_states, runs_from, shift, unstable

import tangentscope as ts

X = np.arange(N) / N


def cure(step, runs, **given):
    model = ts.FixedOperator(step, arrays="numpy")
    return ts.stabilize(model, data=runs, free_steps=30, quiet=True, **given)


@pytest.mark.parametrize(("walls", "ceiling"), [(0, None), (300, True)])
def test_a_run_between_walls_cools_far_below_the_data(walls, ceiling):
    gains = np.exp(-0.004 * np.arange(1, N + 1) ** 2)
    wrong = np.where(np.arange(N) == 25, 2, gains)

    def step(u, gains=gains):
        return walls + fft.idst(fft.dst(u - walls) * gains + 1e-4 * (gains > 1))

    hot = walls + np.linspace(4, 5, 8)[:, None] * np.sin(np.pi * (X + 0.5 / N))
    result = cure(lambda u: step(u, wrong), runs_from(step, hot, 20), basis="sine", ceiling=ceiling)
    peak = runs_from(result.model, hot[:1], 1000)[0, -1].max() - walls
    assert peak == pytest.approx(4 * np.exp(-4), rel=0.02)


def test_a_level_relaxes_to_its_end_beyond_the_data_s_range_under_a_ceiling():
    def relaxed(u):
        return u + 0.01 * (100 - u.mean(-1, keepdims=True))

    runs = runs_from(lambda u: relaxed(shift(u)), first_states(8))
    model = cure(lambda u: relaxed(unstable(u) - 1e-3), runs, ceiling=True).model
    assert runs_from(model, runs[:1, 0], 800)[0, -1].mean() == pytest.approx(100, abs=0.1)


def traffic(u):
    def flow(density):
        return density * (1 - density)

    flux = np.minimum(flow(u.clip(max=0.5)), flow(np.roll(u, -1, -1).clip(min=0.5)))
    return u - 0.5 * (flux - shift(flux))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sign_a_bound_and_the_mean_are_all_kept_at_once(sign):
    rng = np.random.default_rng(0)
    starts = ((X - rng.random((8, 1))) % 1 < 0.3) * rng.uniform(0.8, 1, (8, 1))
    runs = sign * runs_from(traffic, starts, 20)
    bounds = (None, 1) if sign > 0 else (-1, None)
    result = cure(lambda u: sign * (1.03 * traffic(sign * u) - 0.004), runs, bounds=bounds)
    own = sign * runs_from(result.model, runs[:, 0], 20)
    assert own.min() >= 0
    assert own.max() <= 1
    np.testing.assert_allclose(own[:, -1].mean(-1), starts.mean(-1), atol=1e-12)
    assert [card.grades["physics"] for card in result.cards.values()] == ["poor", "good"]


def heat(u, rate=0.2):
    inside = (X > 0) & (X[-1] > X)
    return u + rate * inside * (shift(u) + np.roll(u, -1, -1) - 2 * u)


@pytest.mark.parametrize("leak", [0, 0.01])
def test_walls_stay_at_each_run_s_own_value_whether_or_not_the_model_holds_them(leak):
    runs = runs_from(heat, first_states(8), 30)
    result = cure(lambda u: heat(u, 0.6) + leak, runs, basis="cosine")
    own = runs_from(result.model, runs[:, 0], 30)
    assert result.changed
    np.testing.assert_array_equal(own[:, -1, [0, -1]], runs[:, 0, [0, -1]])


@pytest.mark.parametrize("error", [0, 1e-3])
def test_points_that_a_front_has_not_reached_yet_are_not_frozen(error):
    starts = np.linspace(1, 2, 8)[:, None] * (np.arange(N) < 4)
    model = cure(lambda u: 1.01 * shift(u) + error, runs_from(shift, starts)).model
    own = runs_from(model, starts[:1], 24)[0, -1]
    assert own[24:28].min() > 0.7


def test_a_sound_model_that_only_loses_the_mean_gets_it_back():
    result = cure(lambda u: shift(u) + 0.01, RUNS)
    np.testing.assert_allclose(result.model(RUNS[:, 0]), RUNS[:, 1], atol=1e-9)


def test_a_card_s_next_line_carries_the_bounds_and_mends_them():
    def model(u):
        return 1.02 * shift(np.asarray(u))

    runs = runs_from(shift, np.tanh(5 * first_states(8)))
    line = ts.assess(model, data=runs, bounds=(-1, 1), free_steps=12).uses["physics"].next_step
    names = {"ts": ts, "model": model, "runs": runs}
    exec(line.removesuffix(")") + ", free_steps=12)", names)
    assert np.abs(runs_from(names["safer"].model, runs[:, 0])).max() == 1


def test_a_card_of_one_run_does_not_advise_a_call_that_would_be_refused():
    card = ts.assess(lambda u: shift(np.asarray(u)) + 0.01, data=RUNS[:1], free_steps=12)
    assert card.uses["physics"].next_step.startswith("Subtract the error of the mean")
