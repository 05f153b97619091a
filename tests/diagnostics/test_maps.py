"""Steady maps, named inputs, several predicted frames, and complex fields."""

import json
import re

import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier, smooth_states, zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError

N = 16
K = np.arange(N // 2 + 1)
A, F = 2 + smooth_states(5, N), smooth_states(5, N, seed=1)
U = zero_mean_states(5, N)
NUS = np.linspace(0.01, 0.05, 5)


@pytest.mark.parametrize("gain", [0.5, 0.99, 1e-15])
@pytest.mark.parametrize("fields", [{"inputs": A}, {"states": A, "horizon": 0}])
def test_a_map_is_not_compared_with_the_identity_and_has_no_steps(gain, fields):
    model = FixedOperator(lambda a: 1.06 * gain * a)
    report = ts.audit(model=model, truth=lambda a: gain * a, **fields)
    assert report.metrics.tangent_error == pytest.approx(0.06)
    assert report.gains.true.cos == pytest.approx([gain] * 7, rel=1e-6, abs=0)
    assert (report.metrics.excess_growth, report.metrics.compounded_error) == (None, None)
    assert not re.search("step|grow", str(report))
    with pytest.raises(RequestError, match="steady"):
        ts.rollout(model=model, truth=lambda a: gain * a, **fields)


@pytest.mark.parametrize(
    ("output", "kind", "shape"),
    [
        (lambda a: (a**2).mean(), "numbers", (1,)),
        (lambda a: torch.stack([a[:3].sum(), 1e9 * a[5] * a[9]]), "numbers", (2,)),
        (lambda a: a[::2] ** 2, "grid", (8,)),
        (lambda a: torch.outer(a, a[:6])[None, None], "grid", (N, 6)),
        (lambda a: torch.stack([a, a.exp(), a**2, a.sin(), -a]), "grid", (5, N)),
        (lambda a: a.reshape(2, 2, 2, 2, 1) * a[:5], "grid", (80,)),
    ],
)
def test_an_output_may_have_any_shape(output, kind, shape):
    fields = {"model": lambda a: 1.03 * output(a), "truth": output, "inputs": A}
    report = ts.audit(**fields)
    assert (report.spaces.output.kind, np.shape(report.prediction.true)) == (kind, shape)
    assert (report.metrics.tangent_error, report.metrics.map_error) == pytest.approx((0.03, 0.03))
    exact = torch.func.jacrev(output)(torch.tensor(A[0])).reshape(-1, N).numpy()
    assert ts.jacobians(**fields)[1] == pytest.approx(exact, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("kind", ["torch", "numpy", "jax"])
def test_each_named_input_has_its_own_error_and_the_worst_decides(kind):
    smoothed = multiplier(1 / (1 + K**2), kind)

    def solve(a, f, s):
        return smoothed(a) + smoothed(f) + s

    def net(*, s, f, a):
        return 1.01 * smoothed(a) + 1.3 * smoothed(f) + 0.9 * s

    report = ts.audit(model=net, truth=solve, inputs={"a": A, "f": F, "s": NUS})
    errors = {name: metrics.tangent_error for name, metrics in report.by_input.items()}
    assert errors == pytest.approx({"a": 0.01, "f": 0.3, "s": 0.1}, abs=1e-4)
    assert (report.varied, report.metrics) == ("f", report.by_input["f"])
    assert "for the input f is 30.0%" in report.findings[0].text
    assert report.base == F[report.shown_state].tolist()


def test_booleans_are_varied_only_if_there_is_nothing_else():
    seen = set()

    def solve(a, f=1.0):
        seen.add(a.dtype)
        return (3 + 9 * a) * f

    alone = ts.audit(model=lambda a: 1.1 * solve(a), truth=solve, inputs=torch.tensor(F > 0))
    assert (alone.metrics.tangent_error, seen) == (pytest.approx(0.1), {torch.float64})
    seen.clear()
    both = ts.audit(model=solve, truth=solve, inputs={"a": F > 0, "f": A})
    assert ([*both.by_input], seen) == (["f"], {torch.bool})


def heat(u, nu, force):
    return torch.fft.irfft(torch.exp(-nu * torch.tensor(K) ** 2) * torch.fft.rfft(u)) + force


def test_a_stepper_is_told_a_parameter_and_a_forcing_for_each_state():
    def net(u, nu, force):
        return heat(u, nu, 0.5 * force)

    fields = {"model": net, "truth": heat, "states": U, "inputs": {"nu": NUS, "force": F}}
    report = ts.audit(**fields)
    errors = {name: metrics.tangent_error for name, metrics in report.by_input.items()}
    assert (report.metrics.tangent_error, errors) == (0, pytest.approx({"nu": 0, "force": 0.5}))
    assert codes(report) == ["operator_matches", "input_response_differs"]
    expected = [U[3]]
    for _ in range(4):
        expected.append(multiplier(np.exp(-NUS[3] * K**2), "numpy")(expected[-1]) + F[3])
    assert np.array(ts.rollout(steps=4, shown=3, **fields).fields.true) == pytest.approx(
        np.array(expected)
    )
    resent = json.loads(report.model_dump_json())["request"] | {"model": net, "truth": heat}
    assert ts.audit(**resent).by_input == report.by_input


@pytest.mark.parametrize("history", [None, 2, 5])
def test_a_model_that_predicts_several_frames_steps_one_frame_at_a_time(history):
    def bundle(frames, nu):
        newest = frames[-1] if history else frames
        return torch.stack([1.01**j * newest.roll(j) + j * nu for j in (1, 2, 3)])

    model, steps = FixedOperator(bundle, history=history, predicts=3), np.arange(1, 8)
    fields = {"model": model, "truth": lambda u, nu: u.roll(1) + nu, "states": U}
    fields["inputs"] = {"nu": 0.0}
    run = ts.rollout(steps=7, **fields)
    for column in ("prediction_error", "tangent_error"):
        assert run.column(column) == pytest.approx(1.01**steps - 1)
    assert ts.adjoint(steps=7, **fields).column("norm_ratio") == pytest.approx(1.01 ** (2 * steps))
    exponent = ts.lyapunov(steps=30, spin_up=30, exponents=1, **fields).column("model")
    assert exponent == pytest.approx([np.log(1.01)])
    report = ts.audit(**fields)
    assert report.metrics.excess_growth == pytest.approx(0.01)
    assert report.metrics.anomaly_error == pytest.approx(1.01**3 - 1)
    assert report.by_input["nu"].tangent_error == pytest.approx(0, abs=1e-12)


def test_a_wrong_frame_in_the_middle_of_a_bundle_is_seen():
    model = FixedOperator(lambda u: torch.stack([u / 2, u / 2, u / 8]), predicts=3)
    report = ts.audit(model=model, truth=lambda u: u / 2, states=U)
    assert (report.metrics.tangent_error, report.metrics.map_error) == pytest.approx((1, 0))


@pytest.mark.parametrize("kind", [torch, np])
def test_a_complex_field_is_two_channels(kind):
    def schrodinger(rate):
        arrays = "torch" if kind is torch else "numpy"
        return FixedOperator(lambda psi: psi * kind.exp(1j * rate * abs(psi) ** 2), arrays=arrays)

    states = U + 1j * U[::-1]
    fields = {"model": schrodinger(0.11), "truth": schrodinger(0.1)}
    report = ts.audit(states=states, **fields)

    def as_pair(rate):
        def step(u):
            psi = torch.complex(*u) * torch.exp(1j * rate * (u**2).sum(0))
            return torch.stack([psi.real, psi.imag])

        return step

    pairs = {"states": np.stack([U, U[::-1]], 1), "channels": 2}
    same = ts.audit(model=FixedOperator(as_pair(0.11)), truth=as_pair(0.1), **pairs)
    assert report.scalars() == pytest.approx(same.scalars(), rel=1e-4, abs=1e-6)
    resent = json.loads(report.model_dump_json())["request"]
    assert ts.audit(**resent | fields).metrics == report.metrics


def test_a_bare_module_that_wants_a_batch_is_audited():
    net = torch.nn.Conv1d(1, 1, 1, bias=False)
    net.weight.data[:] = 0.55
    report = ts.audit(model=FixedOperator(net), truth=lambda u: u / 2, states=U)
    assert report.metrics.tangent_error == pytest.approx(0.1, rel=1e-5)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"inputs": {"a": A, "f": F[:3]}}, "input f has 3 values.*input a has 5"),
        ({"states": U, "inputs": {"nu": NUS[:2]}}, "input nu has 2 values.*`states` has 5"),
        ({"states": U, "inputs": NUS}, "go by name"),
        ({"inputs": {"a": A, "f": F * np.nan}}, "inputs: f: the value at index 0, 0 is nan"),
        ({"inputs": {"a": A > 2, "f": F > 0}}, "held fixed"),
        ({"inputs": {"not a name": A}}, "cannot be the name"),
        ({"inputs": A, "horizon": 1}, "no horizon"),
        ({"inputs": A, "space": ts.Grid(9)}, r"shape \(16,\).*needs \(9,\)"),
        ({"inputs": {"a": A}, "space": {"b": ts.Grid(N)}}, "names 'b'"),
        ({"inputs": A, "output_space": ts.Grid(9)}, "the output has the shape"),
        ({"states": U, "output_space": ts.Grid(9)}, "a step returns a state"),
        ({"inputs": A, "model": FixedOperator(torch.sin, predicts=2)}, "no `predicts`"),
        ({"inputs": {"a": A}, "truth": None, "equation": "burgers"}, "burgers solver takes one"),
        ({"states": 10_000, "n": (2048, 2048)}, "ask for fewer"),
    ],
)
def test_bad_inputs_name_their_cause(fields, cause):
    with pytest.raises(RequestError, match=cause):
        ts.audit(**{"model": model_of(1 + 0 * K), "truth": torch.sin} | fields)


def test_a_model_whose_output_differs_from_the_truth_s_in_shape_is_refused():
    with pytest.raises(ModelError, match=r"shape \(8,\), got \(16,\) from the model"):
        ts.audit(model=torch.sin, truth=lambda a: a[::2], inputs=A)


def test_varied_chooses_the_input_of_an_audit_and_of_a_derivative():
    fields = {"model": lambda a, s: a * s**2 + 0.1 * s, "truth": lambda a, s: a * s**2}
    fields["inputs"] = {"a": A, "s": NUS}
    by_s = 2 * NUS[0] * A[0]
    assert ts.jvp(direction=1.0, varied="s", **fields).true == pytest.approx(by_s)
    assert ts.jacobians(varied="s", **fields)[1] == pytest.approx(by_s[:, None])
    wave = ts.jvp(direction="column 3", **fields)
    assert wave.true == pytest.approx(NUS[0] ** 2 * np.cos(4 * np.pi * np.arange(N) / N), abs=1e-12)
    chosen = ts.audit(varied="a", **fields)
    assert (ts.audit(**fields).varied, chosen.varied, chosen.metrics.tangent_error) == ("s", "a", 0)
    assert "input_response_differs" in codes(chosen)
    with pytest.raises(RequestError, match="hold floats: a, s"):
        ts.audit(varied="b", **fields)
    with pytest.raises(RequestError, match="to 'column 14'"):
        ts.jvp(direction="column 15", **fields)


def test_batching_a_function_that_fills_by_slices_gives_no_warning(recwarn):
    def low_pass(a):
        kept = torch.zeros(N // 2 + 1, dtype=torch.complex128)
        kept[:4] = torch.fft.rfft(a)[:4]
        return torch.fft.irfft(kept)

    report = ts.audit(model=lambda a: 1.1 * low_pass(a), truth=low_pass, inputs=A)
    assert (report.metrics.tangent_error, recwarn.list) == (pytest.approx(0.1), [])


def test_the_gain_between_channels_does_not_grow_with_the_number_of_points():
    def spread(numbers):
        return numbers[0] * torch.cos(2 * torch.pi * torch.arange(N) / N)

    report = ts.audit(model=spread, truth=spread, inputs=np.array([[1.0, 3], [-1, 5]]))
    assert report.channels.true == [pytest.approx([1, 0], abs=1e-6)]
