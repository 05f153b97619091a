"""Repair with a solver, on models as users have them."""

import numpy as np
import pytest
import torch
from linear import multiplier, smooth_states
from torch import nn
from trainable import QUICK, QUIET, Gain, Mix, Pointwise, Scale, U, in_units

import tangentscope as ts
from tangentscope import FixedOperator, ModelError
from tangentscope.cures.repair.from_solver import direction
from tangentscope.cures.repair.notes import on_the_audits

N = 16
HEAT = np.exp(-0.05 * np.arange(N // 2 + 1) ** 2)
STATES = ts.random_states(0, 20, N, bandwidth=2)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def fitted_on_outputs():
    """Exact on the two modes that the states have, and the identity on all others."""
    layer = nn.Linear(N, N, bias=False)
    gains = np.where(np.isin(np.arange(N // 2 + 1), [1, 2]), HEAT, 1)
    layer.weight.data = torch.tensor(multiplier(gains, "numpy")(np.eye(N))).float()
    return layer


def test_repair_teaches_what_outputs_cannot_and_leaves_the_model_alone():
    net = fitted_on_outputs()
    weights = net.weight.detach().clone()
    problem = ts.Problem(truth=multiplier(HEAT), states=STATES)
    better = ts.repair(net, problem, steps=500, run_share=0, **QUICK)
    assert better.changed
    assert better.before.metrics.map_error > 0.5 > 25 * better.after.metrics.map_error
    assert better.after.base in STATES[better.record["audited"]].tolist()
    assert better.record["states"] == 12
    assert better.model(torch.ones(N)).detach() == pytest.approx(1, abs=0.02)
    assert net.weight.equal(weights)
    assert net.weight.grad is None
    assert net.training


def test_a_run_that_does_not_lower_the_loss_keeps_the_given_weights_and_says_so():
    net = fitted_on_outputs()
    fields = {"truth": multiplier(HEAT), "states": STATES[:4], "steps": 3, **QUICK}
    result = ts.repair(net, rate=100, weight=0, **fields)
    assert not result.changed
    assert result.model.weight.equal(net.weight)
    assert "With `weight` 0, it was taught no tangents" in str(result)


def test_a_batched_convolution_on_a_plane_is_repaired():
    net, states = nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular"), smooth_states(10, 8, 8)
    fields = {"states": states[:, None], "steps": 100, "rate": 0.03, "run_share": 0, **QUICK}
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
def test_a_model_that_cannot_be_trained_is_refused(model, cause):
    own = (
        {"states": 1}
        if model == "elliptic"
        else {"truth": torch.sin, "states": STATES[:3], **QUICK}
    )
    with pytest.raises(ModelError, match=cause):
        ts.repair(model, steps=2, **own)


class Holder(nn.Module):
    """Its attribute is named like a global."""

    def __init__(self, inner):
        super().__init__()
        self.net = inner

    def forward(self, u):
        return self.net(u)


net = Gain(0.9)


def compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


def wrapped_forward(model):
    inner = model.forward
    model.forward = lambda u: inner(u)
    return model


def in_a_function(model):
    return FixedOperator(lambda u: model(u[None])[0])


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize(
    "wrap", [torch.jit.script, Holder, compiled_forward, wrapped_forward, in_a_function]
)
def test_only_a_copy_is_trained_however_the_module_is_held(wrap):
    module = net if wrap is Holder else Gain(0.9)
    model = wrap(module)
    better = ts.repair(model, truth=lambda u: u, states=STATES[:3], steps=4, rate=0.03, **QUICK)
    one = torch.ones(1, dtype=torch.float64)
    assert better.model(one).item() > 0.93
    assert model(one).item() == 0.9
    assert module.factor.grad is None


def test_a_copy_that_would_use_the_original_s_weights_is_refused():
    model = Scale()
    model.register_forward_hook(lambda _, __, output: output * model.factor)
    with pytest.raises(ModelError, match="the original's weights"):
        ts.repair(model, truth=lambda u: u, states=STATES, steps=2)
    assert model.factor.grad is None


def test_a_repair_is_the_same_in_any_units():
    def outcome(zeros, scales):
        model, truth, states = in_units(zeros, scales)
        fields = {"states": states[:6], "channels": 2, "steps": 8, "rate": 0.02, **QUICK}
        result = ts.repair(model, truth=truth, **fields)
        return result.notes, (result.rejected or result).model.step.weight.flatten().tolist()

    notes, weights = outcome([0, 0], [1, 1])
    other_notes, other_weights = outcome([3e-6, -1e12], [1e-9, 1e10])
    assert other_notes == notes
    assert other_weights == pytest.approx(weights, rel=1e-3, abs=1e-5)


def test_the_notes_name_a_kelvin_channel_that_got_worse():
    _, truth, states = in_units([0, 300], [1, 1])

    def report(errors):
        def model(u):
            return truth(u) + torch.tensor(errors)[:, None] * (u - truth.zero)

        return ts.audit(model=FixedOperator(model), truth=truth, states=states[:2], channels=2)

    before, after = report([0.3, 0.01]), report([0.01, 0.1])
    assert after.metrics.prediction_error < before.metrics.prediction_error
    notes = on_the_audits(before, after, {"tangent_weight": 1})
    assert "got worse in channel 1" in notes[-1]


def test_a_map_is_taught_along_each_named_input():
    def truth(a, f):
        return (2 * np.asarray(a) + np.asarray(f) / 2)[::2]

    inputs = {"a": 5 + U[:6], "f": 3 * U[6:12]}
    result = ts.repair(Mix(), truth=truth, inputs=inputs, steps=50, rate=0.1, **QUIET)
    assert result.model.factors.tolist() == pytest.approx([2, 0.5], abs=0.05)
    assert result.after.by_input["f"].tangent_error < 0.1


def test_repair_teaches_every_predicted_frame():
    layer = nn.Conv1d(1, 2, 1, bias=False)
    model = FixedOperator(lambda u: layer(u[None]), predicts=2)
    result = ts.repair(model, truth=lambda u: u / 2, states=U[:6], steps=60, rate=0.1, **QUICK)
    assert result.model(torch.ones(16))[:, 0].tolist() == pytest.approx([0.5, 0.25], abs=0.03)


def test_masked_points_are_not_trained():
    mask = np.ones((6, 8), dtype=bool)
    mask[2, :4] = False
    space = ts.Sphere(np.linspace(-75, 75, 6), np.arange(8) * 45.0, mask=mask)
    states = np.where(mask, np.random.default_rng(0).normal(size=(4, 6, 8)), np.nan)
    fields = {"truth": lambda u: 0.9 * u.nan_to_num(), "states": states, "space": space}
    result = ts.repair(Pointwise(np.where(mask, 0.8, 99)), steps=30, rate=0.01, **fields, **QUICK)
    assert result.model.factors[mask].tolist() == pytest.approx([0.9] * 44, abs=0.01)
    assert result.model.factors[2, 0] == 99


class Pieces(nn.Module):
    """A slope for values under 1, and another for those above."""

    def __init__(self):
        super().__init__()
        self.slopes = nn.Parameter(torch.tensor([0.9, 0.9], dtype=torch.float64))

    def forward(self, u):
        return 0.2 + self.slopes[0] * u.clamp(max=1) + self.slopes[1] * (u - 1).relu()


def test_a_model_is_taught_where_its_runs_go_and_a_solver_may_refuse_those_states():
    states, refused = np.random.default_rng(0).uniform(-0.9, 0.9, (10, N)), []

    def truth(u):
        if u.max() > 1.6:
            refused.append(u)
            raise ValueError("out of range")
        return 0.2 + 0.9 * u.clamp(max=1) + 0.7 * (u - 1).relu()

    result = ts.repair(Pieces(), truth=truth, states=states, steps=40, rate=0.03, **QUICK)
    assert refused
    assert result.model.slopes.tolist() == pytest.approx([0.9, 0.7], abs=0.03)


def test_one_direction_in_16_moves_only_the_mean_however_the_points_are_weighted():
    space = ts.Sphere(np.linspace(-60, 60, 4), np.arange(4) * 90.0)
    problem = ts.Problem(truth=lambda u: u / 2, states=STATES.reshape(-1, 4, 4), space=space)
    rng = np.random.default_rng(0)
    directions = np.array([direction(problem, 0.5, rng) for _ in range(800)])
    spreads = problem.domain.physical(directions).std(axis=(1, 2))
    assert np.mean(spreads < 1e-9) == pytest.approx(1 / 16, abs=0.02)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"control": True, "weight": 0}, "its own control"),
        ({"control": "no"}, "True or False"),
        ({"run_share": 2}, "run_share"),
        ({"free_steps": 0}, "free_steps"),
        ({"steps": "many"}, "steps must be positive"),
        ({"states": STATES[:2]}, "needs 3 or more"),
        ({"states": None}, "needs `states`"),
        ({"constrained": True}, "our own checkpoints"),
    ],
)
def test_settings_that_make_no_sense_are_refused(fields, cause):
    with pytest.raises(ts.RequestError, match=cause):
        ts.repair(Gain(1.0), **{"truth": torch.sin, "states": STATES} | fields)
