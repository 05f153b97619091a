"""An estimate decides only what it can."""

import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier, zero_mean_states
from scipy.integrate import solve_ivp

import tangentscope as ts
from tangentscope import FixedOperator


def test_the_worst_state_decides_the_growth():
    states, zigzag = 0.1 * zero_mean_states(16, 16), (-1.0) ** torch.arange(16)
    states[5] += 2

    def truth(u):
        return 0.95 * (u + u.roll(1)) / 2

    def model(u):  # given a batch, it would mix the states, but only at the one that is awake
        return truth(u) + 1.5 * torch.sigmoid(20 * (u.mean() - 1)) * (u * zigzag).mean() * zigzag

    report = ts.audit(model=FixedOperator(model), truth=truth, states=states)
    assert report.metrics.excess_growth == pytest.approx(0.5)
    assert codes(report) == ["operator_matches", "false_growth"]
    assert "at state 5" in report.findings[1].text


@pytest.mark.parametrize(("gain", "flagged"), [(1.012, True), (1.0, False)])
def test_one_growing_wave_among_many_that_turn_is_found_on_a_large_grid(gain, flagged):
    turn = np.exp(-2j * np.pi * np.arange(601) * 3 / 1200)
    model = model_of(turn * np.where(np.arange(601) == 120, gain, 1))
    report = ts.audit(model=model, truth=multiplier(turn), states=zero_mean_states(1, 1200))
    assert codes(report) == ["operator_matches", *["false_growth"] * flagged]
    assert report.uncertainty.excess_growth_range[1] == pytest.approx(gain - 1, abs=1e-3)


@pytest.mark.parametrize(
    ("points", "kind", "is_open"), [(600, torch, False), (1200, torch, True), (500, np, True)]
)
def test_an_inflow_is_no_false_growth(points, kind, is_open):
    def step(a):
        return lambda u: 0.5 * u + a * kind.concatenate([0 * u[:1], u[:-1]])

    arrays = "torch" if kind is torch else "numpy"
    model = FixedOperator(step(0.55), arrays=arrays)
    report = ts.audit(
        model=model,
        truth=FixedOperator(step(0.5), arrays=arrays),
        states=zero_mean_states(1, points),
        basis="sine",
    )
    assert "false_growth" not in codes(report)
    assert ("can't tell whether" in report.findings[0].text) == is_open


@pytest.mark.parametrize("cell", [13, 437])
def test_an_estimate_near_a_threshold_takes_more_directions(cell):
    one = torch.eye(1024).double()[cell].view(32, 32)
    states = np.random.default_rng(0).standard_normal((1, 32, 32))
    model = FixedOperator(lambda u: u.roll(1, 0) / 2 + one * u)
    report = ts.audit(model=model, truth=lambda u: u.roll(1, 0) / 2, states=states)
    assert report.metrics.tangent_error == pytest.approx(1 / 16)


def burgers(**tolerances):
    q = 2 * np.pi * np.arange(17)

    def slope(_, u):
        return np.fft.irfft(-0.02 * q**2 * np.fft.rfft(u) - 0.5j * q * np.fft.rfft(u * u))

    return lambda u: solve_ivp(slope, (0, 0.1), np.asarray(u, float), **tolerances).y[:, -1]


def test_an_adaptive_solver_s_tolerance_is_not_held_against_the_model():
    model, states = FixedOperator(burgers(rtol=1e-8, atol=1e-10)), zero_mean_states(1, 32, top=3)
    report = ts.audit(model=model, truth=burgers(), states=states)
    assert codes(report) == ["operator_matches", "truth_imprecise_jacobian"]
    assert report.metrics.map_error < 0.03


def test_where_rounding_spans_a_threshold_the_verdict_can_t_tell():
    model = FixedOperator(
        lambda u: 1e5 + np.float32(0.525) * (u - 1e5), arrays="numpy", dtype="float32"
    )
    report = ts.audit(
        model=model, truth=lambda u: 1e5 + (u - 1e5) / 2, states=1e5 + zero_mean_states(2, 16)
    )
    assert codes(report)[0] == "operator_uncertain"
    assert "float64" in report.findings[0].text
    assert abs(report.metrics.tangent_error - 0.05) < report.uncertainty.finite_differences
