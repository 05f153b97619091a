"""The tangent error, the excess growth and the findings, on operators whose answers are known."""

import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier

import tangentscope as ts
from tangentscope import FixedOperator

N = 64
K = np.arange(N // 2 + 1)
HEAT = np.exp(-0.01 * K**2)
STATES = ts.random_states(0, 6, N, bandwidth=8)


def amplitudes(*stacks):
    return np.sqrt((np.abs(np.fft.rfft(np.concatenate(stacks))) ** 2).mean(axis=0))


@pytest.mark.parametrize("rate", [0.0005, 0.01, 1.0])
def test_the_tangent_error_has_its_closed_form(rate):
    true = np.exp(-rate * K**2)
    learned = true * (1 + 0.002 * K)
    states = STATES + np.linspace(-0.3, 0.3, 6)[:, None]
    report = ts.audit(model=model_of(learned), truth=multiplier(true), states=states + 7)
    weights = amplitudes(states, multiplier(true, "numpy")(states)) * np.where(K, np.sqrt(2), 1)
    error, response, change = (
        np.linalg.norm(weights * f) for f in (learned - true, true, true - 1)
    )
    assert report.metrics.tangent_error == pytest.approx(error / min(response, change))


def test_without_states_the_equation_s_distribution_weighs_the_modes():
    true = np.exp(-2j * np.pi * K * 0.4)
    report = ts.audit("advection", model=model_of(true * (K <= 4)), n=N)
    power = 1 / np.arange(1, 17) ** 2
    assert report.metrics.tangent_error == pytest.approx(np.sqrt(power[4:].sum() / power.sum()))


@pytest.mark.parametrize("horizon", [2e-4, 1e-7, 0.25])
def test_a_model_that_does_nothing_never_matches(horizon):
    report = ts.audit("burgers", model=FixedOperator(lambda u: u + 0), c=0.005, horizon=horizon)
    assert report.metrics.tangent_error >= 1 - 1e-9
    assert codes(report)[0] == "operator_wrong"


def test_where_the_truth_is_the_identity_the_response_is_the_scale():
    report = ts.audit("advection", c=4.0, model=FixedOperator(lambda u: 1.002 * u))
    assert report.metrics.tangent_error == pytest.approx(0.002)


@pytest.mark.parametrize("kind", ["torch", "numpy", "jax"])
def test_an_exact_model_gets_the_verdict_and_nothing_else(kind):
    exact = FixedOperator(multiplier(HEAT, kind))
    report = ts.audit(model=exact, truth=multiplier(HEAT), states=STATES)
    assert codes(report) == ["operator_matches"]


def test_a_model_that_is_right_on_its_data_matches_and_is_told_where_that_ends():
    learned = np.where(K <= 8, HEAT, -HEAT)
    report = ts.audit(model=model_of(learned), truth=multiplier(HEAT), states=STATES)
    assert report.metrics.map_error > 0.4
    assert codes(report) == ["operator_matches", "wrong_beyond_data"]
    assert "reliable up to mode 8" in report.findings[0].text


@pytest.mark.parametrize(("gain", "named"), [(1.04, True), (1.01, True), (1.002, False)])
def test_false_growth_is_in_the_headline_whatever_the_verdict(gain, named):
    learned = np.exp(-2j * np.pi * K * 0.25) * np.where(K == 30, gain, 1)
    report = ts.audit("advection", c=0.5, model=model_of(learned), n=N)
    assert report.metrics.excess_growth == pytest.approx(gain - 1)
    assert codes(report) == ["operator_matches", *["false_growth"] * named]
    assert ("may not stay bounded" in report.findings[0].text) == named


def test_growth_that_the_truth_has_too_is_not_false():
    report = ts.audit(model=model_of(1.2 * HEAT), truth=multiplier(1.2 * HEAT), states=STATES)
    assert report.metrics.excess_growth == pytest.approx(0, abs=1e-12)


def test_a_lost_mean_is_named_only_where_the_states_means_differ():
    def found(states):
        return codes(
            ts.audit(model=model_of(HEAT * (K > 0)), truth=multiplier(HEAT), states=states)
        )

    assert found(STATES) == ["operator_matches"]
    assert "mean_not_conserved" in found(STATES + np.arange(6)[:, None])


def test_a_shift_on_another_domain_blames_the_setup():
    report = ts.audit("advection", c=0.8, model=model_of(np.exp(-0.4j * K)), n=N)
    assert codes(report) == ["setup_mismatch"]
    assert "length=6.283" in report.findings[0].text
    assert len(report.assumptions) == 2
    assert str(report).splitlines()[1].startswith("  assumed: ")
    told = ts.audit("advection", c=0.8, model=model_of(np.exp(-0.4j * K)), n=N, length=2 * np.pi)
    assert (codes(told), len(told.assumptions)) == (["operator_matches"], 1)


@pytest.mark.parametrize(("time", "length"), [(0.2, 1), (1, 3), (0.4, 2 * np.pi)])
def test_burgers_at_another_scale_gets_its_factors(time, length):
    solver = ts.get_equation("burgers").operator(ts.Grid(N, length), 0.02, 0.25 * time)
    model = FixedOperator(lambda u: solver(u[None])[0], arrays="numpy", n=N)
    found = ts.audit("burgers", model=model).setup_mismatch
    assert (found.time_factor, found.length_factor) == pytest.approx((time, length), rel=0.02)


@pytest.mark.parametrize("factor", [5, 0.25])
def test_a_model_of_several_solver_steps_gets_its_factor(factor):
    report = ts.audit(model=model_of(HEAT**factor), truth=multiplier(HEAT), states=STATES)
    assert (codes(report)[0], report.setup_mismatch.time_factor) == ("setup_mismatch", factor)


def test_a_bad_model_is_not_excused():
    report = ts.audit("burgers", model=FixedOperator(lambda u: torch.tanh(u.roll(7))), n=N)
    assert (codes(report)[0], report.setup_mismatch) == ("operator_wrong", None)


@pytest.mark.parametrize("gain", [0.5, 1.1])
def test_the_compounded_error_is_a_geometric_sum(gain):
    report = ts.audit(model=FixedOperator(lambda u: gain * u), truth=lambda u: u + 0, states=STATES)
    assert report.metrics.compounded_error == pytest.approx(abs(gain**20 - 1))


@pytest.mark.parametrize("time", [0.1, 10])
def test_a_step_ten_times_too_long_or_short_gets_its_factor(time):
    model = model_of(np.exp(-2j * np.pi * K * 0.8 * 0.005 * time), n=N)
    found = ts.audit("advection", model=model, horizon=0.005).setup_mismatch
    assert found.time_factor / found.length_factor == pytest.approx(time, rel=0.01)
