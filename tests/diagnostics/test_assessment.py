"""The card's numbers against closed forms and plain loops, and what its words may claim."""

import numpy as np
import pytest
import torch
from linear import multiplier, runs_of, size_over_motion, zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator, RequestError

N = 32
K = np.arange(N // 2 + 1)
SHIFT = np.exp(-2j * np.pi * K * 3 / N)
U = zero_mean_states(6, N)
TRUTH = multiplier(SHIFT)
RUNS = runs_of(multiplier(SHIFT, "numpy"), U, 20)
SHORT = {"steps": 20, "free_steps": 200}


def test_an_exact_model_is_good_for_everything_that_can_be_measured():
    card = ts.assess(TRUTH, truth=TRUTH, states=U, **SHORT)
    assert (set(card.grades.values()), card.advice) == ({"good"}, [])
    assert (card.scalars()["blew_up_at"], card.scalars()["persistence_steps"]) == (None, 0)
    alone = ts.assess(TRUTH, data=RUNS, free_steps=200)
    assert alone.grades == card.grades | {"gradients": None}
    assert "gradient_error" not in alone.scalars()
    assert ts.Assessment.model_validate(alone.to_dict()).uses == alone.uses


@pytest.mark.parametrize(("gain", "grade"), [(0.996, "good"), (0.99, "fair"), (0.97, "poor")])
def test_a_forecast_is_graded_by_its_largest_error(gain, grade):
    card = ts.assess(multiplier(gain * SHIFT), data=RUNS, free_steps=200, stationary=True)
    errors = (1 - gain ** np.arange(1, 21)) * size_over_motion(RUNS)
    assert card.scalars()["anomaly_error"] == pytest.approx(errors[-1])
    assert (card.grades["forecast"], card.scalars()["valid_steps"]) == (grade, (errors < 0.3).sum())
    lost = 1 - np.sqrt(np.mean(gain ** (2 * np.arange(181, 201))))
    assert 0.9 * lost < card.scalars()["variance_error"] <= lost  # less the margin of sampling
    assert "too little energy" in card.uses["statistics"].cause


def unstable(u, zero=0.0, unit=1.0):
    own = multiplier(SHIFT * np.where(K == 13, 1.5, 1))((u - zero) / unit)
    return zero + unit * (own + 1e-6 * torch.cos(2 * torch.pi * 13 * torch.arange(N) / N))


@pytest.mark.parametrize(("zero", "unit"), [(0, 1), (101325, 40)])
def test_a_blow_up_is_found_at_its_step_with_the_wave_that_grows(zero, unit):
    card = ts.assess(lambda u: unstable(u, zero, unit), data=zero + unit * RUNS)
    own = runs_of(lambda u: unstable(torch.tensor(u)).numpy(), U, 60)
    outside = np.maximum(own - RUNS.max(), RUNS.min() - own).max(axis=(0, 2))
    step = int(np.argmax(outside > 3 * np.ptp(RUNS)))
    assert (card.scalars()["blew_up_at"], card.grades["forecast"]) == (step, "good")
    assert (card.growing.modes, card.growing.factor) == ((13, 13), pytest.approx(1.5))
    assert "mode 13 by 1.5 a step. The data has almost no energy in those waves" in card.advice[0]
    assert card.uses["stability"].next_step == "safer = ts.stabilize(model, data=runs)"


def test_where_every_wave_grows_alike_the_one_that_grew_is_named():
    card = ts.assess(lambda u: 1.1 * TRUTH(u), data=RUNS)
    assert (card.growing.modes[1] <= 4, card.growing.is_beyond_data) == (True, False)


def test_a_model_that_does_not_beat_repeating_the_first_state_is_told_so():
    slow = runs_of(multiplier(np.exp(-0.02j * K), "numpy"), U, 20)
    assert "no better than nothing" in ts.assess(torch.clone, data=slow).uses["forecast"].text


def test_a_local_instability_is_placed_and_false_growth_that_stays_bounded_is_fair():
    spot = (torch.arange(64) == 16).double()
    states = zero_mean_states(3, 64)
    card = ts.assess(
        lambda u: 0.9 * u + 0.2 * spot * (u / 2).tanh() * 2,
        truth=lambda u: 0.9 * u,
        states=states,
        **SHORT,
    )
    assert (card.grades["stability"], card.growing.place) == ("fair", [0.25])


@pytest.mark.parametrize(("factor", "cause"), [(0.98, "damps"), (np.exp(0.02j * K), "moves")])
def test_a_poor_forecast_is_traced_to_its_part_of_the_jacobian(factor, cause):
    card = ts.assess(multiplier(factor * SHIFT), truth=TRUTH, states=U[:2], **SHORT)
    assert (card.grades["forecast"], cause in card.uses["forecast"].cause) == ("poor", True)


def test_a_mean_that_drifts_is_named():
    card = ts.assess(lambda u: TRUTH(u) + 0.03, data=RUNS)
    assert (card.means.conserved, card.grades["stability"]) == ([True], "poor")
    assert "keep the mean" in card.uses["forecast"].cause
    assert "mean drifts" in card.uses["stability"].cause


def test_a_truth_that_keeps_growing_is_no_blow_up_of_the_model():
    def grown(u):
        return 1.03 * u

    assert ts.assess(grown, truth=grown, states=U, **SHORT).grades["stability"] == "good"
    card = ts.assess(grown, data=runs_of(grown, U, 20))
    assert (card.grades["stability"], "blew_up_at" in card.scalars()) == (None, False)
    assert (
        ts.assess(lambda u: 1.1 * u, truth=grown, states=U, **SHORT).grades["stability"] == "poor"
    )


@pytest.mark.parametrize("gain", [0.9, 0.999])
def test_the_statistics_of_runs_that_decay_speak_only_for_their_steps(gain):
    card = ts.assess(lambda u: gain * u, data=runs_of(lambda u: gain * u, U, 20))
    assert (card.grades["statistics"], card.grades["stability"]) == ("good", "good")
    assert "only for the first 20 steps" in card.uses["statistics"].text


def test_sampling_error_is_not_held_against_a_chaotic_model():
    def logistic(rate):
        return lambda u: rate * u * (1 - u)

    settled = runs_of(logistic(3.9), np.random.default_rng(0).uniform(0.2, 0.8, (8, 8)), 90)[:, 50:]
    near, far = (ts.assess(logistic(rate), data=settled, free_steps=400) for rate in (3.9001, 3.4))
    assert (near.grades["forecast"], near.grades["statistics"]) == ("poor", "good")
    assert far.grades["statistics"] == "poor"


def test_the_gradient_error_is_that_of_autograd_through_a_plain_loop():
    def truth(u):
        return TRUTH(u) + 0.05 * u.sin()

    def model(u):
        return truth(u) + 0.01 * u.roll(1) ** 2

    def ten(step, u):
        for _ in range(10):
            u = step(u)
        return u

    states, errors = torch.tensor(U), []
    for state, other in zip(states, states.roll(-1, 0), strict=True):
        own, true = (
            torch.func.grad(lambda u, f=f, s=state: ((ten(f, u) - ten(truth, s)) ** 2).sum() / 2)(
                state + 0.3 * other
            )
            for f in (model, truth)
        )
        errors.append((own - true).norm() / true.norm())
    card = ts.assess(model, truth=truth, states=U, steps=10, free_steps=10)
    assert card.scalars()["gradient_error"] == pytest.approx(np.mean(errors))


def test_from_data_a_gradient_can_be_suspect_and_has_no_grade():
    def leaky(u):  # it is exact on the data, and takes mode 12 for mode 2
        wave = torch.exp(2j * torch.pi * torch.arange(N) / N)
        return TRUTH(u) + (wave**2 * (u * wave**-12).mean()).real * 4

    card = ts.assess(leaky, data=RUNS, free_steps=20)
    assert (card.grades["forecast"], card.grades["gradients"]) == ("good", None)
    assert card.scalars()["unseen_share"] > 0.4
    assert "suspicion" in card.uses["gradients"].text
    assert ts.assess(leaky, truth=TRUTH, states=U, **SHORT).scalars()["gradient_error"] > 0.5


def test_a_steady_map_has_a_forecast_and_gradients_and_no_steps():
    inputs = {"a": U, "f": U[::-1].copy()}
    card = ts.assess(lambda a, f: a + 1.2 * f, truth=lambda a, f: a + f, inputs=inputs)
    apart = U + U[::-1] - np.median(U + U[::-1], axis=0)
    errors = 0.2 * U[::-1].std(axis=1) / apart.std(axis=1)
    assert card.scalars()["anomaly_error"] == pytest.approx(errors.mean())
    assert ([*card.uses], card.grades["stability"]) == (["forecast", "physics", "gradients"], None)
    assert "step" not in str(card)
    pairs = ts.assess(lambda a, f: a + 1.2 * f, inputs=inputs, outputs=U + U[::-1])
    assert pairs.scalars()["anomaly_error"] == pytest.approx(errors.mean())
    assert pairs.grades["gradients"] is None
    with pytest.raises(RequestError, match="takes no steps"):
        ts.assess(torch.sin, inputs=U, outputs=U, steps=3)


@pytest.mark.parametrize(("field", "is_noted"), [(np.exp(3 * U / U.std()), True), (U, False)])
def test_a_gradient_at_a_negative_permeability_is_noted(field, is_noted):
    card = ts.assess(lambda a: 1.1 * a, truth=lambda a: 1 * a, inputs=field)
    assert ("turned negative" in " ".join(card.notes)) == is_noted


def test_a_module_of_a_batch_with_channels_and_a_history_is_assessed_and_left_as_it_was():
    net = torch.nn.Sequential(torch.nn.Flatten(1, 2), torch.nn.Dropout(), torch.nn.Conv1d(4, 2, 1))
    net[2].weight.data[:, :, 0], net[2].bias.data[:] = torch.eye(4)[2:], 0
    runs = np.stack([U, 280 + U[::-1]], 1)[:, None].repeat(12, 1)
    card = ts.assess(FixedOperator(net, history=2), data=runs, channels=2, free_steps=100)
    assert (card.scalars()["valid_steps"], card.grades["stability"], net.training) == (
        10,
        "good",
        True,
    )


def test_a_model_that_gives_nan_at_once_gets_a_card():
    card = ts.assess(lambda u: u * torch.nan, data=RUNS)
    assert (card.scalars()["blew_up_at"], card.scalars()["valid_steps"], card.audit) == (1, 0, None)
    assert card.grades == dict.fromkeys(card.grades, "poor") | {"gradients": None}


def test_a_solver_is_asked_for_each_step_of_its_runs_once():
    seen = []

    def truth(u):
        seen.append(u.tobytes())
        return np.roll(u, 3) * 0.99

    ts.assess(
        TRUTH, truth=FixedOperator(truth, arrays="numpy"), states=U[:2], steps=15, free_steps=20
    )
    assert seen.count(runs_of(lambda u: np.roll(u, 3, -1) * 0.99, U, 15)[1, 12].tobytes()) == 1


def test_cards_are_compared_and_drawn():
    cards = {
        str(gain): ts.assess(multiplier(gain * SHIFT), data=RUNS, free_steps=100)
        for gain in (1, 1.2)
    }
    assert [*ts.compare(cards).stability] == ["good", "poor"]
    titles = [axes.get_title() for axes in cards["1.2"].figure().axes]
    assert {"Forecast: poor", "Stability: poor", "Gradients: no grade"} < {*titles}


def test_a_wave_that_only_later_frames_hold_is_not_called_unseen():
    truth = multiplier(SHIFT * np.where(K == 13, 1.5, 1))
    model = multiplier(SHIFT * np.where(K == 13, 2.5, 1))
    states = U[:2] + 1e-3 * np.cos(2 * np.pi * 13 * np.arange(N) / N)
    card = ts.assess(model, truth=truth, states=states, steps=18, free_steps=18)
    assert (card.growing.modes, card.growing.is_beyond_data) == ((13, 13), False)
    assert card.scalars()["unseen_share"] < 1e-6


@pytest.mark.parametrize(("gain", "grade"), [(1.01, None), (1.015, None), (1.03, "poor")])
def test_data_that_still_grows_excuses_only_growth_of_its_own_kind(gain, grade):
    runs = np.stack([1.01**step * RUNS[:, 0] for step in range(51)], axis=1)
    card = ts.assess(lambda u: gain * u, data=runs, uses="stability")
    assert card.grades["stability"] == grade
