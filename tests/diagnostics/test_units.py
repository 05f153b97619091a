"""No result depends on where a channel's zero lies, or on its unit."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from linear import codes, zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator

U = zero_mean_states(4, 32, top=8)
PAIRS = np.stack([U, U[::-1] + 0.1 * U**2], 1)


def upwind(u, way=1):
    return (u + (torch.roll if torch.is_tensor(u) else np.roll)(u, way, -1)) / 2


def flow(u):
    return torch.stack([upwind(u[0]) + 0.1 * u[1].sin(), upwind(u[1]) - 0.1 * u[0] * u[1].tanh()])


def rough_flow(u):
    return flow(u) + torch.stack([0.002 * u[0].roll(3), 0.03 * u[0].cos()])


def in_units(function, zeros, scales, output=None):
    zero, scale = (torch.tensor(each, dtype=torch.float64)[:, None] for each in (zeros, scales))
    zero_out, scale_out = output or (zero, scale)
    return lambda u: zero_out + scale_out * function((u - zero) / scale)


def everything(zeros, scales):
    states = np.array(zeros)[:, None] + np.array(scales)[:, None] * PAIRS
    model, truth = (in_units(each, zeros, scales) for each in (rough_flow, flow))
    fields = {"model": FixedOperator(model), "truth": truth, "states": states, "channels": 2}
    report, run = ts.audit(**fields), ts.rollout(steps=12, threshold=0.1, **fields)
    numbers = {k: v for k, v in report.scalars().items() if not k.startswith("prediction_error")}
    in_own_units = ("prediction_error", "vrmse")
    numbers |= {k: v for k, v in run.rows[-1].items() if not k.startswith(in_own_units)}
    numbers |= run.summary | {"exponent": ts.lyapunov(steps=5, **fields).rows[0]["model"]}
    for objective in ("norm", "misfit"):
        numbers[objective] = ts.adjoint(steps=3, objective=objective, **fields).rows[-1]["error"]
    defined = {name: value for name, value in numbers.items() if value is not None}
    return [(finding.code, finding.severity) for finding in report.findings], defined


@pytest.fixture(scope="module")
def plain():
    return everything([0.0, 0.0], [1.0, 1.0])


@settings(max_examples=5, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    powers=st.lists(st.floats(-15, 19), min_size=2, max_size=2),
    offsets=st.lists(st.floats(-1e4, 1e4), min_size=2, max_size=2),
)
def test_audits_and_studies_find_the_same_in_any_units(plain, powers, offsets):
    scales = 10 ** np.array(powers)
    findings, numbers = everything(scales * offsets, scales)
    assert findings == plain[0]
    assert numbers == pytest.approx(plain[1], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(("zero", "scale"), [(0, 1), (300, 5), (0, 1e19)])
def test_a_channel_that_moves_the_wrong_way_is_wrong_beside_any_other(zero, scale):
    model = FixedOperator(lambda u: torch.stack([upwind(u[0]), upwind(u[1], -1)]))
    for states in ([U, zero + scale * U[::-1]], [zero + scale * U, U[::-1]]):
        report = ts.audit(model=model, truth=upwind, states=np.stack(states, 1), channels=2)
        assert report.by_channel.tangent_error == pytest.approx([0, report.metrics.tangent_error])
        assert (codes(report)[0], report.metrics.tangent_error > 1) == ("operator_wrong", True)
        assert "in channel 1" in report.findings[0].text


def test_a_map_has_units_of_its_own_on_each_side():
    def audited(zeros, scales, output):
        model, truth = (in_units(f, zeros, scales, output) for f in (rough_flow, flow))
        inputs = np.array(zeros)[:, None] + np.array(scales)[:, None] * PAIRS
        return ts.audit(model=model, truth=truth, inputs=inputs)

    plain, other = audited([0, 0], [1, 1], (0, 1)), audited([273, 0], [9, 1e-8], (1e-11, 1e-15))
    for name in ("tangent_error", "anomaly_error", "map_error", "phase_error"):
        assert other.scalars()[name] == pytest.approx(plain.scalars()[name], rel=1e-6)


@pytest.mark.parametrize("zero", [0, 288])
def test_a_mean_that_the_data_never_changes_is_not_held_against_the_model(zero):
    model = FixedOperator(lambda u: upwind(u) - 0.01 * (u.mean() - zero))
    assert codes(ts.audit(model=model, truth=upwind, states=zero + U)) == ["operator_matches"]


def test_a_run_in_kelvin_has_no_more_valid_steps():
    fields = {"model": FixedOperator(lambda u: u.roll(-5)), "truth": lambda u: u.roll(5)}
    assert ts.rollout(states=300 + U, steps=5, **fields).summary["valid_steps"] == 0


def test_the_anomaly_error_sees_what_the_prediction_error_hides():
    report = ts.audit(model=FixedOperator(lambda u: u + 0.5), truth=torch.clone, states=300 + U)
    assert report.metrics.prediction_error == pytest.approx(0.5 / 300, rel=1e-4)
    assert report.metrics.anomaly_error == pytest.approx(np.mean(0.5 / U.std(axis=1)))
    verdict = report.findings[0]
    assert (verdict.code, verdict.severity) == ("operator_matches", "error")
    assert verdict.text.startswith(f"Its anomaly error is {report.metrics.anomaly_error:.1%}")


def test_a_channel_that_is_passed_through_does_not_dilute_another():
    def step(gain):
        return lambda u: torch.stack([u[0], 1 + gain * upwind(u[0])])

    states = np.stack([U, 1 + 0 * U], 1)
    report = ts.audit(model=FixedOperator(step(0.02)), truth=step(0.04), states=states, channels=2)
    assert report.metrics.tangent_error == pytest.approx(0.5)


@pytest.mark.parametrize("level", [0, 1e5])
def test_a_constant_channel_has_no_scale_and_the_report_says_so(level):
    def step(leak):
        return lambda u: torch.stack([upwind(u[0]) + leak * (u[1] - level), u[1] + leak])

    states = np.stack([U, level + 0 * U], 1)
    report = ts.audit(model=FixedOperator(step(0.25)), truth=step(0), states=states, channels=2)
    assert (report.spaces.input.scale[1], report.by_channel.tangent_error) == (None, [0, None])
    assert codes(report) == ["operator_matches", "constant_channel"]
    assert "up to 0.25 off" in report.findings[1].text


def test_pascals_in_float32_match():
    model = FixedOperator(upwind, arrays="numpy", dtype="float32")
    report = ts.audit(model=model, truth=upwind, states=1e5 + 100 * U)
    assert (codes(report)[0], report.metrics.tangent_error < 0.005) == ("operator_matches", True)


def test_a_constraint_of_the_data_is_named():
    states = np.stack([U, -U], 1)
    model = FixedOperator(lambda u: upwind(u) - 0.3 * u.sum(0))
    fields = {"model": model, "truth": upwind, "states": states, "channels": 2}
    report = ts.audit(**fields)
    assert report.metrics.tangent_error_along_data == pytest.approx(0, abs=1e-12)
    assert {"operator_wrong", "constrained_data"} <= {*codes(report)}
    assert codes(ts.audit(basis="pod", **fields)) == ["operator_matches"]
