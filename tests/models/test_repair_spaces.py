"""The tangent loss and repair in any units, for maps, and on any geometry."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from linear import zero_mean_states
from torch import nn

import tangentscope as ts
from tangentscope import FixedOperator, TangentLoss

U = zero_mean_states(20, 16, top=3)
PAIRS = np.stack([U, U[::-1] + 0.1 * U**2], 1)


def flow(u):
    return torch.stack([u[0].roll(1) / 2 + 0.1 * u[1].sin(), u[1].roll(-1) / 2 - 0.1 * u[0]])


class InUnits(nn.Module):
    def __init__(self, step, zeros, scales, dtype=torch.float64):
        super().__init__()
        self.step = step
        self.zero, self.scale = (torch.tensor(x, dtype=dtype)[:, None] for x in (zeros, scales))

    def forward(self, u):
        return self.zero + self.scale * self.step((u - self.zero) / self.scale)


def problem(zeros, scales, dtype=torch.float64):
    torch.manual_seed(0)
    net = nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular").to(dtype)
    states = np.array(zeros)[:, None] + np.array(scales)[:, None] * PAIRS
    return InUnits(net, zeros, scales, dtype), InUnits(flow, zeros, scales), states


def outcome(zeros, scales):
    model, truth, states = problem(zeros, scales)
    errors = TangentLoss(truth=truth, channels=2).errors(model, states[:4])
    result = ts.repair(model, truth=truth, states=states, channels=2, steps=8, rate=0.05)
    weights = result.model.step.weight.flatten().tolist()
    return result.notes, [*(each.item() for each in errors), *weights]


@pytest.fixture(scope="module")
def plain():
    return outcome([0.0, 0.0], [1.0, 1.0])


@settings(max_examples=4, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    powers=st.lists(st.floats(-12, 12), min_size=2, max_size=2),
    offsets=st.lists(st.floats(-1e4, 1e4), min_size=2, max_size=2),
)
def test_the_loss_and_a_repair_are_the_same_in_any_units(plain, powers, offsets):
    scales = 10 ** np.array(powers)
    notes, numbers = outcome(scales * offsets, scales)
    assert notes == plain[0]
    assert numbers == pytest.approx(plain[1], rel=1e-3, abs=1e-5)


def test_a_float32_model_in_pascals_keeps_its_loss_and_one_beyond_its_digits_is_refused():
    def loss(zero):
        truth, model = (InUnits(flow, [0, zero], [1, 1], t) for t in (torch.float64, torch.float32))
        states = PAIRS + np.array([0, zero])[:, None]
        return TangentLoss(truth=truth, channels=2)(FixedOperator(model, dtype="float32"), states)

    assert loss(1e4) < 0.02  # the usual step would leave 0.1 of rounding
    with pytest.raises(ts.ModelError, match="subtract their mean"):
        loss(1e6)


def test_the_notes_name_a_kelvin_channel_that_got_worse():
    _, truth, states = problem([0, 300], [1, 1])

    def report(errors):
        def model(u):
            return truth(u) + torch.tensor(errors)[:, None] * (u - truth.zero)

        return ts.audit(model=FixedOperator(model), truth=truth, states=states[:2], channels=2)

    before, after = report([0.3, 0.01]), report([0.01, 0.1])
    assert after.metrics.prediction_error < before.metrics.prediction_error
    notes = ts.Repair(None, before, after, {"tangent_weight": 1, "kept_step": 1}).notes
    assert "predictions got worse in channel 1" in notes[-1]


class Mix(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = nn.Parameter(torch.tensor([1.0, 1.0], dtype=torch.float64))

    def forward(self, a, f):
        return (self.factors[0] * a + self.factors[1] * f)[..., ::2]


def test_a_map_is_taught_along_each_named_input():
    def truth(a, f):
        return (2 * np.asarray(a) + np.asarray(f) / 2)[::2]

    inputs = {"a": 5 + U, "f": 3 * U[::-1]}
    spread = np.std([truth(*pair) for pair in zip(*inputs.values(), strict=True)])
    expected = (1 * U.std() + 0.5 * 3 * U.std()) / 2 / spread
    loss = TangentLoss(truth=truth)(Mix(), inputs=inputs)
    assert loss.item() == pytest.approx(expected, rel=0.1)
    result = ts.repair(Mix(), truth=truth, inputs=inputs, steps=60, rate=0.1)
    assert result.model.factors.tolist() == pytest.approx([2, 0.5], abs=0.05)
    assert result.after.by_input["f"].tangent_error < 0.1


def test_a_step_is_told_each_states_own_parameter_and_may_predict_several_frames():
    def truth(u, nu):
        return nu * u

    def model(u, nu):
        return torch.stack([nu * u, nu * u])

    nus = np.array([0.2, 0.5, 0.9])
    loss = TangentLoss(truth=truth, predicts=2)(model, U[:3], inputs={"nu": nus})
    assert loss.item() == pytest.approx(np.mean(nus - nus**2) / 2**0.5, rel=1e-4)


def test_repair_teaches_every_predicted_frame():
    layer = nn.Conv1d(1, 2, 1, bias=False)
    model = FixedOperator(lambda u: layer(u[None]), predicts=2)
    result = ts.repair(model, truth=lambda u: u / 2, states=U, steps=60, rate=0.1)
    assert result.model(torch.ones(16))[:, 0].tolist() == pytest.approx([0.5, 0.25], abs=0.03)


class Pointwise(nn.Module):
    def __init__(self, factors):
        super().__init__()
        self.factors = nn.Parameter(torch.tensor(factors))

    def forward(self, u):
        return self.factors * u.nan_to_num()


def test_points_count_by_their_area_and_masked_ones_not_at_all():
    lat, mask = np.linspace(-75, 75, 6), np.ones((6, 8), dtype=bool)
    mask[2, :4] = False
    space = ts.Sphere(lat, np.arange(8) * 45.0, mask=mask)
    states = np.where(mask, 280 + np.random.default_rng(0).normal(size=(12, 6, 8)), np.nan)
    factors = np.where(mask, 1.0, 99.0)
    factors[0] = 1.01
    error = TangentLoss(truth=torch.nan_to_num, space=space).errors(Pointwise(factors), states)[0]
    assert error.item() == pytest.approx(2.8 * np.sqrt(space.weights[0].sum() / 48), rel=0.01)
    fields = {"truth": torch.nan_to_num, "states": states, "space": space}
    result = ts.repair(Pointwise(factors), steps=40, rate=1e-3, **fields)
    assert result.after.metrics.anomaly_error < result.before.metrics.anomaly_error / 3
    assert result.model.factors[2, 0] == 99


def test_a_map_on_a_mesh_is_repaired():
    from skfem import MeshTri

    mesh = MeshTri().refined(2)
    space = ts.Mesh(mesh.p.T, mesh.t.T)
    inputs = np.random.default_rng(0).normal(size=(12, 25))
    fields = {"truth": lambda a: 2 * a, "inputs": inputs, "space": space}
    result = ts.repair(Pointwise(np.ones(25)), steps=50, rate=0.1, **fields)
    assert result.before.metrics.tangent_error == pytest.approx(0.5)
    assert result.after.metrics.tangent_error < 0.05
