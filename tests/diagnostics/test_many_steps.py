"""Rollouts, Lyapunov spectra, adjoints and ∂u/∂η, against closed forms."""

import numpy as np
import pytest
import torch
from linear import model_of, multiplier, wave_vectors, zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator, RequestError

N = 16
K = np.arange(N // 2 + 1)
SHIFT = np.exp(-2j * np.pi * K * 3 / N)
STATES = zero_mean_states(3, N)
STEPS = np.arange(1, 41)


def test_a_rollout_s_errors_grow_as_powers_of_the_gain():
    result = ts.rollout(
        model=model_of(1.01 * SHIFT), truth=multiplier(SHIFT), states=STATES, steps=40, horizon=0.5
    )
    for column in ("prediction_error", "tangent_error"):
        assert result.column(column) == pytest.approx(1.01**STEPS - 1)
    assert result.column("energy_ratio") == pytest.approx(1.01 ** (2 * STEPS))
    assert (
        result.column("time")[-1],
        result.column("prediction_error_std").max(),
    ) == pytest.approx((20, 0))
    assert result.summary == {"valid_steps": 26, "blew_up_at": None, "correlated_steps": 40}
    assert result.fields.true[2] == pytest.approx(np.roll(STATES[0], 6))
    assert sum(result.spectra.energy.true) == pytest.approx(np.mean(STATES**2))


@pytest.mark.parametrize("last", [36, 0])
@pytest.mark.parametrize("study", [ts.rollout, ts.adjoint])
def test_nan_ends_a_run_with_a_result(study, last):
    model = FixedOperator(lambda u: torch.where(u.mean() > last - 0.5, torch.nan, u + 1))
    result = study(model=model, truth=lambda u: u + 1, base=STATES[0] - STATES[0].mean(), steps=50)
    assert [*result.column("step")] == [*range(1, last + 1)]
    assert f"NaN or infinity at step {last + 1}" in " ".join(result.notes)
    assert [*result.summary.values()] == [last, last + 1, last][: len(result.summary)]
    assert result.figure().axes


def test_a_model_that_overflows_blows_up():
    result = ts.rollout(
        model=FixedOperator(lambda u: 1e3 * u), truth=lambda u: u + 0, states=STATES
    )
    assert result.summary == {"valid_steps": 0, "blew_up_at": 34, "correlated_steps": 33}


def test_once_the_truth_has_decayed_relative_errors_are_undefined():
    model = FixedOperator(lambda u: u / 2 + 1e-9)
    result = ts.rollout(model=model, truth=lambda u: u / 2, base=STATES[0], steps=40)
    assert np.isnan(result.column("prediction_error")).tolist() == (STEPS >= 20).tolist()
    assert result.column("absolute_error").max() < 1e-7
    assert result.summary["valid_steps"] == 40
    assert result.column("anomaly_error").max() < 1e-6


def test_long_runs_are_thinned_evenly():
    result = ts.rollout(model=model_of(SHIFT), truth=multiplier(SHIFT), base=STATES[0], steps=300)
    assert result.fields.step == [*range(0, 301, 2)]


def test_the_exponents_of_linear_operators():
    true, learned = np.exp(0.2 - 0.1 * K**2), np.exp(0.25 - 0.12 * K**2)
    result = ts.lyapunov(
        model=model_of(learned),
        truth=multiplier(true),
        base=np.zeros(N),
        exponents=5,
        steps=150,
        spin_up=150,
        horizon=0.5,
    )
    assert result.column("true") == pytest.approx([0.4, 0.2, 0.2, -0.4, -0.4], abs=1e-6)
    assert result.column("model") == pytest.approx([0.5, 0.26, 0.26, -0.46, -0.46], abs=1e-6)
    assert result.column("true_std").max() < 1e-6
    assert result.summary["dimension_model"] is None


def test_the_kaplan_yorke_dimension_and_exponents_lost_in_rounding():
    rates = torch.tensor([0.3, 0.0, -0.2, -0.4, -50.0])
    model = FixedOperator(lambda u: u * rates.exp())
    result = ts.lyapunov(
        model=model, truth=lambda u: u / 2, base=np.zeros(5), steps=100, spin_up=100
    )
    assert result.summary == {"dimension_model": pytest.approx(3.25), "dimension_true": 0}
    assert np.isnan(result.column("model")).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("kind", ["torch", "numpy", "jax"])
def test_the_adjoint_of_linear_operators(kind):
    true, learned = SHIFT * np.exp(-0.01 * K**2), SHIFT * np.exp(-0.05 * K)
    model = FixedOperator(multiplier(learned, kind))
    result = ts.adjoint(model=model, truth=multiplier(true, kind), base=STATES[0], steps=20)
    a, b = (
        np.array([multiplier(abs(f) ** (2 * s), "numpy")(STATES[0]) for s in STEPS[:20]])
        for f in (learned, true)
    )
    sizes = np.linalg.norm([a, b], axis=2)
    cosines = (a * b).sum(axis=1) / sizes.prod(axis=0)
    assert result.column("cosine") == pytest.approx(cosines, abs=1e-4)
    assert result.column("norm_ratio") == pytest.approx(sizes[0] / sizes[1], rel=1e-4)
    assert result.summary["useful_steps"] == np.cumprod(cosines >= 0.9).sum()


@pytest.mark.parametrize(
    "objective", [lambda u: (u[:4] ** 3).sum(), lambda u: np.sum(np.asarray(u)[:4] ** 3)]
)
def test_the_adjoint_with_a_history_and_an_objective_is_autograd_s(objective):
    def truth(u):
        return torch.sin(u.roll(1)) + u / 3

    def model(frames):
        return torch.tanh(frames[1].roll(1)) + frames[0] * frames[1] / 4

    first = torch.tensor(STATES[0], requires_grad=True)
    frames, true = [first, truth(first)], truth(first)
    for _ in range(3):
        frames, true = [frames[1], model(frames)], truth(true)
    a, b = (
        torch.autograd.grad((u[:4] ** 3).sum(), first, retain_graph=True)[0]
        for u in (frames[1], true)
    )
    result = ts.adjoint(
        model=FixedOperator(model, history=2),
        truth=truth,
        base=STATES[0],
        steps=3,
        objective=objective,
    )
    assert result.rows[-1]["cosine"] == pytest.approx(float(a @ b / a.norm() / b.norm()))
    assert result.rows[-1]["norm_ratio"] == pytest.approx(float(a.norm() / b.norm()))


def test_a_large_black_box_has_no_adjoint():
    box = FixedOperator(lambda u: np.asarray(u) / 2)
    with pytest.raises(RequestError, match="no reverse mode"):
        ts.adjoint(model=box, truth=torch.sin, base=np.ones((80, 80)))


def test_every_study_runs_on_a_plane_with_channels_and_a_history():
    kx, ky = wave_vectors(8, 6)
    states = (
        zero_mean_states(4, 8, 6, top=2).reshape(2, 2, 8, 6) * np.array([1e4, 1])[:, None, None]
    )

    def truth(u, nu):
        return multiplier(np.exp(-nu * (kx**2 + ky**2)))(u)

    model = FixedOperator(lambda frames, nu: 1.01 * truth(frames[-1], nu), history=2)
    fields = {"model": model, "truth": truth, "states": states, "channels": 2, "eta": 0.1}
    assert ts.rollout(steps=5, **fields).column("prediction_error") == pytest.approx(
        1.01 ** STEPS[:5] - 1
    )
    assert ts.adjoint(steps=5, **fields).column("norm_ratio") == pytest.approx(
        1.01 ** (2 * STEPS[:5])
    )
    assert ts.parameter_sensitivity(**fields).column("error") == pytest.approx([0.01], rel=1e-3)
    exponents = ts.lyapunov(exponents=2, steps=20, spin_up=120, **fields | {"states": states[:1]})
    assert exponents.column("model") == pytest.approx([np.log(1.01)] * 2, abs=1e-4)


def test_the_sensitivity_through_an_argument_and_through_a_prompt():
    def fast(u, c):
        return multiplier(np.exp(-1j * np.pi * K * (0.8 + 1.2 * (c - 0.8))))(u)

    result = ts.parameter_sensitivity("advection", model=FixedOperator(fast), states=STATES)
    assert (result.rows[0]["error"], result.rows[0]["cosine"]) == pytest.approx((0.2, 1), rel=1e-4)
    follows, deaf = (
        ts.parameter_sensitivity("burgers", c=0.02, model=name, contexts=2).rows[0]
        for name in ("burgers", "burgers-corrupted")
    )
    assert (follows["error"] < 0.05, deaf["error"] > 0.8, follows["error_std"] > 0) == (True,) * 3


def test_one_good_step_does_not_make_a_good_run():
    result = ts.rollout("burgers", steps=50)
    assert result.column("prediction_error")[[0, -1]] == pytest.approx(
        [0.003, 21.3], rel=0.02, abs=3e-3
    )


@pytest.mark.parametrize(
    ("study", "equation", "fields", "cause"),
    [
        ("rollout", "burgers", {"steps": 100_001}, "100000"),
        ("rollout", "burgers", {"steps": 0}, "steps"),
        ("rollout", "burgers", {"steps": 10_000, "states": 1000}, "limit is"),
        ("rollout", "elliptic", {}, "steady"),
        ("rollout", "burgers", {"exponents": 3}, "only the lyapunov study"),
        ("lyapunov", "burgers", {"exponents": 101}, "100 exponents"),
        ("adjoint", "burgers", {"steps": 2001}, "2,000"),
        ("parameter_sensitivity", "burgers", {"model": FixedOperator(torch.sin)}, r"f\(u, eta\)"),
    ],
)
def test_what_is_past_a_limit_is_refused(study, equation, fields, cause):
    with pytest.raises(RequestError, match=cause):
        ts.study(study, equation, **fields)


def test_an_exception_in_a_later_derivative_is_quoted_and_is_no_nan():
    class Fragile(torch.autograd.Function):
        @staticmethod
        def forward(ctx, u):
            ctx.is_late = bool(u.mean() > 2.5)
            return u + 1

        @staticmethod
        def backward(ctx, pulled):
            if ctx.is_late:
                raise RuntimeError("the kernel failed")
            return pulled

    states = STATES[:1] - STATES[:1].mean()
    with pytest.raises(ts.ModelError, match="the kernel failed"):
        ts.rollout(FixedOperator(Fragile.apply), truth=lambda u: u + 1, states=states, steps=6)
