"""The tangent loss against closed forms, and repair on models as users have them."""

import copy
import time

import numpy as np
import pytest
import torch
from linear import multiplier, smooth_states
from torch import nn

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, TangentLoss

N = 16
HEAT = np.exp(-0.05 * np.arange(N // 2 + 1) ** 2)
STATES = ts.random_states(0, 60, N, bandwidth=2)


class Scale(nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.factor, self.dropout = nn.Parameter(torch.tensor(2.0, dtype=dtype)), nn.Dropout(0.5)

    def forward(self, u):
        return self.dropout(self.factor * u)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", ["torch", "numpy", "jax"])
@pytest.mark.parametrize("shape", [(N,), (1, N), (20, 20)])
def test_the_loss_and_its_gradient_for_a_wrong_factor(kind, shape):
    halve = multiplier(np.full((*shape[:-1], shape[-1] // 2 + 1), 0.5).squeeze(), kind)
    model, loss, batch = Scale(), TangentLoss(truth=halve, weight=3), torch.randn(4, *shape)
    for _ in range(2):  # the second call takes what the first one kept
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(model, batch)
        value.backward()
        assert (value.item(), model.factor.grad.item()) == pytest.approx((3 * 1.5, 3), rel=1e-3)
    assert model.dropout.training


def test_the_loss_is_the_jacobians_distance_over_every_mode():
    loss, model = TangentLoss("burgers", c=0.01, horizon=0.1), Scale(torch.float64)
    true = ts.jacobians(
        "burgers", c=0.01, horizon=0.1, model=FixedOperator(torch.sin), base=STATES[0]
    )[1]
    value = loss(model, torch.tensor(STATES[[0] * 400])).item()
    assert value == pytest.approx(np.linalg.norm(2 * np.eye(N) - true) / N**0.5, rel=0.01)


def test_an_exact_nonlinear_model_has_no_loss_and_a_batch_is_not_mixed():
    def step(u):
        return torch.tanh(u.roll(1)) * u  # on a batch, roll would leak between its states

    assert TangentLoss(truth=step)(step, torch.tensor(STATES[:5])) < 1e-5


def test_the_loss_with_a_prompt_a_history_and_channels():
    batch, by_ratio = torch.tensor(STATES[:4]), lambda u, v, query: query * v.norm() / u.norm()
    loss = TangentLoss(truth=lambda u: u / 2)
    assert loss(by_ratio, batch, prompt=(batch, batch / 4)).item() == pytest.approx(0.25)
    assert loss(FixedOperator(lambda frames: frames[0], history=2), batch).item() == pytest.approx(
        0.75
    )
    fields = torch.stack([batch, 1e6 * batch], 1)
    assert TangentLoss(truth=lambda u: u / 2, channels=2)(
        Scale(torch.float64), fields
    ).item() == pytest.approx(1.5)


def test_the_loss_refuses_half_precision():
    with pytest.raises(ModelError, match="float32"):
        TangentLoss(truth=torch.sin)(Scale(torch.bfloat16), STATES[:2])


def fitted_on_outputs():
    """Exact on the two modes that the states have, and the identity on all others."""
    layer = nn.Linear(N, N, bias=False)
    gains = np.where(np.isin(np.arange(N // 2 + 1), [1, 2]), HEAT, 1)
    layer.weight.data = torch.tensor(multiplier(gains, "numpy")(np.eye(N))).float()
    return layer


@pytest.mark.parametrize(
    "wrap", [lambda net: net, lambda net: FixedOperator(lambda u: net(u[None])[0])]
)
def test_repair_teaches_what_outputs_cannot_and_leaves_the_model_alone(wrap):
    net = fitted_on_outputs()
    before = copy.deepcopy(net.state_dict())
    better = ts.repair(
        wrap(net), truth=multiplier(HEAT), states=STATES, steps=500, free_steps=10, run_share=0
    )
    assert better.before.metrics.map_error > 0.5 > 25 * better.after.metrics.map_error
    assert (net.weight.equal(before["weight"]), net.weight.grad, net.training) == (True, None, True)
    assert better.after.base in STATES[better.record["audited"]].tolist()
    assert better.record["states"] == 48
    assert better.model(torch.ones(N)).detach() == pytest.approx(1, abs=0.02)
    control = ts.repair(wrap(net), truth=multiplier(HEAT), states=STATES, steps=5, weight=0)
    assert control.after.metrics.map_error == pytest.approx(better.before.metrics.map_error)
    assert "taught no tangents" in str(control)


def test_a_run_that_does_harm_keeps_the_first_weights_and_says_so():
    net = fitted_on_outputs()
    result = ts.repair(net, truth=multiplier(HEAT), states=STATES, steps=10, rate=100)
    assert result.model.weight.equal(net.weight)
    assert "got no better" in str(result)


def test_a_batched_convolution_on_a_plane_is_repaired():
    net, states = nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular"), smooth_states(10, 8, 8)
    fields = {"states": states[:, None], "steps": 400, "free_steps": 10, "run_share": 0}
    better = ts.repair(net, truth=lambda u: u.roll(1, 0) / 2, **fields)
    assert better.model.weight[0, 0, 0, 1].item() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (FixedOperator(np.sin), "no torch weights"),
        (FixedOperator(lambda u, net=Scale(): net(u).detach(), takes_eta=False), "no gradient"),  # noqa: B008
        ("elliptic", "linear in its query"),
    ],
)
def test_a_model_that_cannot_be_trained_is_told_so(model, cause):
    own = {} if model == "elliptic" else {"truth": torch.sin, "states": STATES}
    with pytest.raises(ModelError, match=cause):
        ts.repair(model, steps=2, **own)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_a_scripted_module_and_one_whose_attribute_is_named_like_a_global_are_repaired():
    for model in (torch.jit.script(nn.Linear(N, N)), Holder(net)):
        before = copy.deepcopy(model.state_dict())
        result = ts.repair(model, truth=multiplier(HEAT), states=STATES[:10], steps=30)
        assert result.after.metrics.map_error < result.before.metrics.map_error
        torch.testing.assert_close(model.state_dict(), before)
        assert all(each.grad is None for each in model.parameters())


net = nn.Linear(N, N)


class Holder(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.net = inner

    def forward(self, u):
        return self.net(u)


def test_an_autocast_inside_forward_is_turned_off_and_a_cast_is_refused():
    inner = nn.Sequential(nn.Linear(N, N), nn.Tanh(), nn.Linear(N, N))
    loss, forward = TangentLoss(truth=copy.deepcopy(inner).double()), inner.forward
    inner.forward = lambda u: torch.autocast("cpu", torch.bfloat16)(forward)(u).float()
    assert loss(inner, STATES[:8]) < 1e-3
    with pytest.raises(ModelError, match="bfloat16"):
        loss(lambda u: forward(u.float()).bfloat16().float(), STATES[:8])


def test_a_control_asks_a_black_box_for_no_tangents_until_its_audits_are_read():
    calls, heat = [], multiplier(HEAT, "numpy")

    def solver(u):
        calls.append(1)
        return heat(np.asarray(u))

    model = nn.Linear(N, N)
    control = ts.repair(model, truth=solver, states=STATES[:20], steps=40, weight=0)
    assert "No tangents were taught or measured" in str(control)
    assert len(calls) < 100
    audited = STATES[control.record["audited"]]
    expected = ts.audit(model=FixedOperator(model), truth=solver, states=audited).scalars()
    nn.init.zeros_(model.weight)
    assert control.before.scalars() == pytest.approx(expected)
    measured = control.record["anomaly_errors"]["after"]
    assert measured == pytest.approx([control.after.metrics.anomaly_error], rel=0.05)
    assert "Tangent error" in str(control)


def test_minutes_bound_the_audits_as_well_as_the_training(monkeypatch):
    clock, heat = [start := time.perf_counter()], multiplier(HEAT, "numpy")
    monkeypatch.setattr(
        "time.perf_counter", lambda: clock.__setitem__(0, clock[0] + 0.01) or clock[0]
    )

    def slow_solver(u):
        clock[0] += 0.1
        return heat(np.asarray(u))

    states = ts.random_states(0, 160, N, bandwidth=2)
    result = ts.repair(fitted_on_outputs(), truth=slow_solver, states=states, minutes=3)
    assert 120 < clock[0] - start < 180
    assert len(result.record["audited"]) < 16 and result.record["steps_done"] > 3


def compiled_forward(net):
    net.forward = torch.compile(net.forward, backend="eager")


def wrapped_forward(net):
    inner = net.forward
    net.forward = lambda u: inner(u)


@pytest.mark.parametrize("patch", [compiled_forward, wrapped_forward])
def test_a_forward_that_was_replaced_is_copied_with_its_module(patch):
    patch(model := Scale())
    better = ts.repair(model, truth=lambda u: u, states=STATES, steps=10, free_steps=2)
    assert (model.factor.item(), model.factor.grad) == (2, None)
    assert better.model.eval()(torch.ones(1)).item() == better.model.factor.item() < 2


def test_a_copy_that_would_use_the_original_s_weights_is_refused():
    model = Scale()
    model.register_forward_hook(lambda _, __, output: output * model.factor)
    with pytest.raises(ModelError, match="the original's weights"):
        ts.repair(model, truth=lambda u: u, states=STATES, steps=2)
    assert model.factor.grad is None


def test_eta_may_be_a_tensor_that_numpy_cannot_read():
    loss, eta = TangentLoss(truth=lambda u, eta: eta * u), torch.tensor(0.5, requires_grad=True)
    assert loss(Scale(), torch.randn(4, N), eta=eta).item() == pytest.approx(1.5, rel=1e-3)
