"""The tangent loss against closed forms."""

import copy

import numpy as np
import pytest
import torch
from linear import multiplier
from torch import nn
from trainable import PAIRS, InUnits, Mix, Pointwise, Scale, U, flow, in_units

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, TangentLoss

N = 16
STATES = ts.random_states(0, 60, N, bandwidth=2)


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


def test_an_autocast_inside_forward_is_turned_off_and_a_cast_is_refused():
    inner = nn.Sequential(nn.Linear(N, N), nn.Tanh(), nn.Linear(N, N))
    loss, forward = TangentLoss(truth=copy.deepcopy(inner).double()), inner.forward
    inner.forward = lambda u: torch.autocast("cpu", torch.bfloat16)(forward)(u).float()
    assert loss(inner, STATES[:8]) < 1e-3
    with pytest.raises(ModelError, match="bfloat16"):
        loss(lambda u: forward(u.float()).bfloat16().float(), STATES[:8])


def test_eta_may_be_a_tensor_that_numpy_cannot_read():
    loss, eta = TangentLoss(truth=lambda u, eta: eta * u), torch.tensor(0.5, requires_grad=True)
    assert loss(Scale(), torch.randn(4, N), eta=eta).item() == pytest.approx(1.5, rel=1e-3)


def test_a_float32_model_in_pascals_keeps_its_loss_and_one_beyond_its_digits_is_refused():
    def loss(zero):
        truth, model = (InUnits(flow, [0, zero], [1, 1], t) for t in (torch.float64, torch.float32))
        states = PAIRS + np.array([0, zero])[:, None]
        return TangentLoss(truth=truth, channels=2)(FixedOperator(model, dtype="float32"), states)

    assert loss(1e4) < 0.02  # the usual step would leave 0.1 of rounding
    with pytest.raises(ts.ModelError, match="subtract their mean"):
        loss(1e6)


def test_a_step_gets_each_state_s_own_parameter_and_may_predict_several_frames():
    def truth(u, nu):
        return nu * u

    def model(u, nu):
        return torch.stack([nu * u, nu * u])

    nus = np.array([0.2, 0.5, 0.9])
    loss = TangentLoss(truth=truth, predicts=2)(model, U[:3], inputs={"nu": nus})
    assert loss.item() == pytest.approx(np.mean(nus - nus**2) / 2**0.5, rel=1e-4)


def test_the_loss_is_the_same_in_any_units():
    def errors(zeros, scales):
        model, truth, states = in_units(zeros, scales)
        return [each.item() for each in TangentLoss(truth=truth, channels=2).errors(model, states)]

    assert errors([3e-6, -1e12], [1e-9, 1e10]) == pytest.approx(errors([0, 0], [1, 1]), rel=1e-3)


def test_a_map_s_loss_is_the_mean_over_its_named_inputs():
    def truth(a, f):
        return (2 * np.asarray(a) + np.asarray(f) / 2)[::2]

    inputs = {"a": 5 + U, "f": 3 * U[::-1]}
    spread = np.std([truth(*pair) for pair in zip(*inputs.values(), strict=True)])
    expected = (1 * U.std() + 0.5 * 3 * U.std()) / 2 / spread
    assert TangentLoss(truth=truth)(Mix(), inputs=inputs).item() == pytest.approx(expected, rel=0.1)


def test_points_count_by_their_area_and_masked_ones_not_at_all():
    mask = np.ones((6, 8), dtype=bool)
    mask[2, :4] = False
    space = ts.Sphere(np.linspace(-75, 75, 6), np.arange(8) * 45.0, mask=mask)
    states = np.where(mask, 280 + np.random.default_rng(0).normal(size=(12, 6, 8)), np.nan)
    factors = np.where(mask, 1.0, 99.0)
    factors[0] = 1.01
    error = TangentLoss(truth=torch.nan_to_num, space=space).errors(Pointwise(factors), states)[0]
    assert error.item() == pytest.approx(2.8 * np.sqrt(space.weights[0].sum() / 48), rel=0.01)


@pytest.mark.parametrize("history", [None, 2])
def test_a_small_state_that_is_met_often_is_not_solved_again(history):
    calls = []

    def halve(u):
        calls.append(1)
        return np.asarray(u) / 2

    loss = TangentLoss(truth=halve, history=history)
    model = (lambda frames: frames[0]) if history else Scale()
    batch = torch.tensor(STATES[[0, 0, 1]])
    for _ in range(4):
        loss(model, batch)
    calls.clear()
    assert loss(model, batch).item() == pytest.approx(0.75 if history else 1.5, rel=1e-3)
    assert not calls


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"batch": STATES[0]}, "a stack of states"),
        ({"batch": STATES[:3], "inputs": {"nu": [1.0, 2.0]}}, "a value for each state"),
        ({"batch": STATES[:3], "inputs": STATES[:3]}, "is a dict"),
        ({"batch": STATES[:3] * np.nan}, "finite"),
    ],
)
def test_a_bad_batch_is_refused(arguments, cause):
    with pytest.raises(ts.RequestError, match=cause):
        TangentLoss(truth=torch.sin)(Scale(), **arguments)
