"""Audits and runs with a data set in place of a solver, and the scores that papers report."""

import tracemalloc

import h5py
import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier, runs_of, size_over_motion, zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator, RequestError
from tangentscope.diagnostics.wording import headline

N = 32
K = np.arange(N // 2 + 1)
SHIFT = np.exp(-2j * np.pi * K * 3 / N)
U = zero_mean_states(5, N, top=14)
RUNS = runs_of(multiplier(SHIFT, "numpy"), U, 12)
STEPS = np.arange(1, 13)


def test_an_audit_from_data_gives_all_that_needs_no_true_tangent_and_claims_no_more():
    gains = np.where(K == 15, 1.3, 1.01)
    report = ts.audit(model=multiplier(gains * SHIFT), data=RUNS)
    metrics = report.metrics
    assert metrics.anomaly_error == pytest.approx(0.01)
    assert report.gains.model.cos == pytest.approx(gains[1:16])
    assert (report.gains.data[13] > 0.03, report.gains.data[14]) == (True, 0)
    assert report.stability.spectral_radius.model == pytest.approx(1.3)
    assert [getattr(metrics, name, None) for name in report.missing] == [None] * len(report.missing)
    assert (codes(report), report.gains.true.cos[0]) == (["no_solver"], None)
    assert "the truth's may too" in report.findings[0].text
    solved = ts.audit(model=model_of(gains * SHIFT), truth=multiplier(SHIFT), states=[report.base])
    shown = report.per_state[report.shown_state]
    assert shown["compounded_error"] == pytest.approx(solved.metrics.compounded_error)


@pytest.mark.parametrize("framing", [{}, {"history": 3}, {"history": 2, "predicts": 2}])
def test_a_rollout_from_data_is_that_with_the_solver(framing):
    def model(u):
        newest = u[-1] if "history" in framing else u
        frames = torch.stack([1.02**j * newest.roll(3 * j) for j in (1, 2)])
        return frames if "predicts" in framing else frames[0]

    model, steps = FixedOperator(model, **framing), 13 - framing.get("history", 1)
    run = ts.rollout(model=model, data=RUNS)
    errors = (1.02 ** STEPS[:steps] - 1) * size_over_motion(RUNS[:, -steps - 1 :])
    assert run.column("anomaly_error") == pytest.approx(errors)
    solved = ts.rollout(model=model, truth=multiplier(SHIFT), states=U, steps=steps, tangents=False)
    # The scale is taken from a few frames of the data, so it differs a little.
    assert run.to_pandas().to_numpy() == pytest.approx(
        solved.to_pandas().to_numpy(), nan_ok=True, abs=1e-9, rel=0.01
    )
    assert ts.audit(model=model, data=RUNS).metrics.excess_growth is None


def test_a_forcing_may_change_from_frame_to_frame():
    forces = zero_mean_states(5 * 12, N, seed=3).reshape(5, 12, N)
    runs = np.concatenate([U[:, None], U[:, None] + forces.cumsum(axis=1)], axis=1)
    fields = {"model": lambda u, force: u + force, "data": runs, "inputs": {"force": forces}}
    assert ts.rollout(**fields).column("anomaly_error").max() < 1e-12
    assert ts.audit(**fields).metrics.anomaly_error < 1e-12


def test_a_file_gives_its_time_step_and_each_run_s_parameters(tmp_path):
    speeds = np.array([1.0, 2, 3, 2, 1])
    runs = np.array(
        [[np.roll(u, int(c) * t) for t in range(13)] for u, c in zip(U, speeds, strict=True)]
    )
    with h5py.File(path := tmp_path / "runs.h5", "w") as file:
        file["tensor"], file["t-coordinate"], file["speed"] = runs, 0.5 * np.arange(14), speeds
        file["x-coordinate"] = np.arange(N) / N
    run = ts.rollout(model=lambda u, speed: u.roll(int(speed)), data=path, variable="tensor")
    assert (run.column("time")[-1], run.column("anomaly_error").max()) == (6, 0)
    with pytest.raises(RequestError, match="0.25 long.*0.5 apart"):
        ts.rollout(model=FixedOperator(torch.sin, horizon=0.25), data=path, variable="tensor")


def test_memory_stays_flat_with_the_number_of_runs():
    class Made:
        def __init__(self, count):
            self.shape = (count, 4, 128, 128)

        def __getitem__(self, index):
            return np.random.default_rng(index[0]).random(self.shape[1:])[index[1]]

    def peak(count):
        tracemalloc.start()
        ts.rollout(model=torch.sin, data=Made(count))
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(240)[0] < 1.3 * peak(80)[0]


def test_the_exponents_of_a_model_alone():
    result = ts.lyapunov(model=model_of(0.9 * SHIFT), states=U[:1], exponents=2, steps=10)
    assert result.column("model") == pytest.approx([np.log(0.9)] * 2)
    assert np.isnan(result.column("true")).all()


def test_the_scores_are_those_of_apebench_s_exponax():
    from exponax import metrics

    gains = np.exp(-0.004 * K**2 + 0.03j * K)
    run = ts.rollout(model=multiplier(gains * SHIFT), data=RUNS)
    own = runs_of(multiplier(gains * SHIFT, "numpy"), U, 12)[:, -1, None]
    true, last = RUNS[:, -1, None], run.rows[-1]

    maps = RUNS.mean(axis=1, keepdims=True)
    nrmse = metrics.mean_metric(metrics.nRMSE, own, true)
    assert last["prediction_error"] == pytest.approx(float(nrmse), rel=1e-5)
    correlation = metrics.mean_metric(metrics.correlation, own - maps, true - maps)
    assert last["correlation"] == pytest.approx(float(correlation), rel=1e-5)
    sizes = (RUNS - maps).std(axis=(1, 2))
    for name, low, high in (("error_low", 0, 3), ("error_mid", 4, 11), ("error_high", 12, 16)):
        each = [
            metrics.fourier_RMSE(a, b, low=low, high=high) for a, b in zip(own, true, strict=True)
        ]
        assert last[name] == pytest.approx(np.mean(each / sizes), rel=1e-4)
    assert (
        run.summary["correlated_steps"] == np.cumprod(run.column("correlation") >= 0.8).sum() < 12
    )


def test_each_channel_has_its_error_and_the_largest_error_and_the_drift_are_in_its_scale():
    runs = np.stack([RUNS, 300 + 5 * RUNS], 2)
    model = FixedOperator(lambda u: u.roll(3, -1) + torch.tensor([[0], [0.1]]))
    run = ts.rollout(model=model, data=runs, channels=2, threshold=0.1)
    drift = 0.1 * STEPS / (5 * ts.audit(model=model, data=runs, channels=2).spaces.input.scale[0])
    for column in ("mean_drift", "max_error"):
        assert run.column(column) == pytest.approx(drift, rel=1e-6)
    errors = np.mean(0.02 / RUNS.var(axis=1).mean(axis=1) ** 0.5) * STEPS
    assert run.column("anomaly_error_0") == pytest.approx(0 * STEPS, abs=1e-12)
    assert run.column("anomaly_error") == pytest.approx(errors, rel=1e-6)
    assert run.summary["valid_steps"] == (errors <= 0.1).sum()


def test_a_random_model_draws_new_noise_at_each_step_and_leaves_the_caller_s_stream():
    model, before = FixedOperator(lambda u: u + 0.01 * torch.randn(N)), torch.get_rng_state()
    states = U / U.std(axis=1, keepdims=True)
    fields = {"model": model, "truth": torch.clone, "states": states, "steps": 16}
    run = ts.rollout(**fields)
    assert run.rows[-1]["anomaly_error"] == pytest.approx(0.04, rel=0.15)
    assert (run.rows[-1]["tangent_error"], "is random" in run.notes[-1]) == (0, True)
    assert ts.rollout(**fields) == run != ts.rollout(seed=1, **fields)
    last = ts.rollout(members=16, **fields).rows[-1]
    assert (last["spread"], last["error_of_mean"]) == pytest.approx((0.04, 0.01), rel=0.12)
    # The CRPS of a normal law, at its own mean.
    assert last["crps"] == pytest.approx(0.04 * (np.sqrt(2) - 1) / np.sqrt(np.pi), rel=0.1)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_state_at_rest_changes_no_summary():
    fields = {"truth": lambda u: 0.9 * u, "states": np.concatenate([U, 0 * U[:1]])}
    run = ts.rollout(model=FixedOperator(lambda u: 0.9 * u + 1e-9), steps=40, **fields)
    assert (run.summary["valid_steps"], run.column("anomaly_error").max() < 1e-5) == (40, True)
    assert (
        ts.adjoint(model=FixedOperator(lambda u: 0.9 * u), **fields).summary["useful_steps"] == 10
    )


def test_the_default_objective_says_when_it_is_blind_and_the_misfit_is_not():
    fields = {"model": FixedOperator(torch.clone), "truth": lambda u: u.roll(3), "states": U}
    assert "blind to errors of phase" in ts.adjoint(steps=3, **fields).notes[1]
    assert ts.adjoint(steps=3, objective="misfit", **fields).summary["useful_steps"] == 0


HOLED = RUNS.copy()
HOLED[3, 7, 5] = np.nan


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"steps": 13}, "13 frames, so they allow 12 steps"),
        ({"model": FixedOperator(lambda u: u[-1], history=13)}, "13 frames.*reads 13"),
        ({"model": FixedOperator(lambda u: u[-1], history=4), "steps": 10}, "history takes 4"),
        ({"data": HOLED}, r"in run 3, the value at \(frame, point\) 7, 5 is nan"),
        ({"data": RUNS[0]}, "add a first axis"),
        ({"states": U}, "taken from `data`"),
        ({"tangents": True}, "no tangents"),
        ({"inputs": {"f": np.ones(4)}}, "`data` has 5"),
    ],
)
def test_bad_data_names_its_cause(fields, cause):
    with pytest.raises(RequestError, match=cause):
        ts.rollout(**{"model": torch.sin, "data": RUNS} | fields)


def test_a_study_of_derivatives_asks_for_a_solver():
    with pytest.raises(RequestError, match="give a solver"):
        ts.adjoint(model=torch.sin, data=RUNS)


def test_without_a_solver_the_headline_holds_only_what_was_measured():
    report = ts.audit(model=multiplier(1.01 * SHIFT), data=RUNS)
    assert headline(report) == {"Anomaly error": "1.0%", "Prediction error": "1.0%"}
