"""Audits in a user's own loop."""

import json
import math
import random
import zipfile

import numpy as np
import pytest
import torch
from in_training import SHORT, TEST, Net, assert_same_bits, batch, heat, tangent_error
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.tensorboard import SummaryWriter

import tangentscope as ts

RUNS = np.stack([TEST, heat(TEST), heat(heat(TEST)), heat(heat(heat(TEST)))], axis=1)


@pytest.fixture(scope="module")
def reference():
    return ts.reference(heat, states=TEST[:2], steps=4, on_progress=lambda *_: None)


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels_in(folder):
    headers = {path.name: zipfile.Path(path, "tangentscope.json") for path in folder.iterdir()}
    return {name: json.loads(header.read_text())["labels"] for name, header in headers.items()}


def test_training_ends_bit_for_bit_as_it_would_without_audits():
    def noisy_solver(u):
        random.random(), np.random.rand(), torch.rand(1)
        return heat(u)

    def trained(is_audited):
        net, (u, v) = Net(), batch()
        random.seed(0), np.random.seed(0), net.layers[2].eval()
        optimizer = torch.optim.Adam(net.parameters())
        if is_audited:
            audit = ts.TrainingAudit(net, truth=noisy_solver, states=TEST[:2], **SHORT)
        for epoch in range(2):
            (net(u) - v).square().mean().backward()
            optimizer.step()
            assert not is_audited or audit(epoch)["audit/tangent_error"] < 1
        modes, gradients = [m.training for m in net.modules()], [w.grad for w in net.parameters()]
        draws = [random.random(), np.random.rand(), torch.rand(1)]
        return net.state_dict(), modes, gradients, draws

    assert_same_bits(trained(True), trained(False))


def test_a_solver_is_called_only_at_the_start_and_gives_the_numbers_of_assess(tmp_path):
    calls, net = [], Net()
    solver = lambda u: calls.append(1) or heat(u)  # noqa: E731
    with SummaryWriter("board") as writer:
        audit = ts.TrainingAudit(net, truth=solver, states=TEST[:2], writer=writer, **SHORT)
        calls.clear()
        net.layers[0].weight.data *= 0.5
        scalars = audit(12, 3400)
    assert not calls
    expected = ts.assess(net, truth=heat, states=TEST[:2], **SHORT).scalars()
    assert {"audit/gradient_error", "audit/valid_steps"} < audit.measured().keys()
    for name, value in audit.measured().items():
        assert scalars[name] == value == pytest.approx(expected[name[6:]], rel=1e-4)
    [event] = EventAccumulator("board").Reload().Scalars("audit/tangent_error")
    assert (event.step, event.value) == (3400, pytest.approx(expected["tangent_error"], rel=1e-4))
    labels = {"name": "Net", "epoch": 12, "step": 3400}
    assert labels_in(tmp_path / "runs") == {"Net-epoch-0012.tscope": labels}
    assert ts.load("runs/Net-epoch-0012.tscope").scalars() == audit.card.scalars()


def test_data_alone_a_history_and_a_steady_map_are_audited():
    persistence = ts.TrainingAudit(lambda u: u[-1] + 0, history=2, data=RUNS, free_steps=2)(0)
    assert (persistence["audit/bounded_steps"], "audit/tangent_error" in persistence) == (2, False)
    inputs = TEST - 290
    vrmse = np.mean(0.1 * np.sqrt((inputs**2).mean(axis=1)) / inputs.std(axis=1, ddof=1))
    for truth in ({"outputs": 2 * inputs}, {"truth": lambda a: 2 * a}):
        scalars = ts.TrainingAudit(lambda a: 2.2 * a, inputs=inputs, **truth)(0)
        assert scalars["audit/vrmse"] == pytest.approx(vrmse, rel=1e-4)
        assert "audit/valid_steps" not in scalars
    assert scalars["audit/tangent_error"] == pytest.approx(0.1)


def test_a_solver_that_no_reference_can_stand_for_is_called_each_epoch():
    def solver(u):
        return u + 1e-2 * torch.randn_like(u)

    with pytest.warns(UserWarning, match="called after each epoch: the truth is random"):
        audit = ts.TrainingAudit(Net(), truth=solver, states=TEST[:1], steps=1, free_steps=1)
    assert audit(0)["audit/bounded_steps"] == 1


def test_a_model_that_diverges_or_fails_counts_as_the_worst_and_may_recover(reference, tmp_path):
    net = Net()
    bias = net.layers[-1].bias.data.fill_(math.nan)
    audit = ts.TrainingAudit(net, truth=reference, free_steps=8)
    scalars = audit(0)
    assert (scalars["audit/gradient_error"], scalars["audit/bounded_steps"]) == (math.inf, 0)
    assert audit.card.grades["stability"] == "poor"
    hook = net.register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="epoch 1 has no card.*ZeroDivisionError"):
        assert audit(1)["audit/anomaly_error"] == math.inf
    hook.remove(), bias.zero_()
    (tmp_path / "runs" / "Net-epoch-0002.tscope").mkdir()
    with pytest.warns(UserWarning, match="card of epoch 2 is not saved"):
        assert audit(2)["audit/bounded_steps"] == 8


def test_a_forecast_that_is_exact_until_it_gives_nan_counts_as_the_worst(reference):
    def model(u):
        return heat(u) + (0 if (u == reference.states).all(axis=1).any() else math.nan)

    scalars = ts.TrainingAudit(model, truth=reference, free_steps=2)(0)
    assert (scalars["audit/one_step_error"], scalars["audit/anomaly_error"]) == (0, math.inf)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"truth": None}, "give something to compare"),
        ({"steps": 9}, "does not hold runs of 9 steps"),
        ({"free_step": 9}, "unknown field 'free_step'"),
        ({"free_steps": -1}, "free_steps"),
        ({"model": nn.Linear(7, 7)}, "shapes cannot be multiplied"),
        ({"model": nn.LazyLinear(16)}, "lazy layers"),
        ({"folder": "/dev/null/runs"}, "cannot write"),
        ({"writer": print}, "SummaryWriter"),
    ],
)
def test_a_wrong_set_up_fails_at_the_start(reference, changes, cause):
    with pytest.raises(ts.TangentscopeError, match=cause):
        ts.TrainingAudit(**{"model": Net(), "truth": reference} | changes)


def test_a_wrong_model_fails_before_the_solver_runs():
    calls = []
    with pytest.raises(ts.ModelError, match="expected an output of shape"):
        ts.TrainingAudit(nn.Linear(16, 7), truth=lambda u: calls.append(1) or heat(u), states=TEST)
    assert len(calls) < 20


def test_a_resumed_run_goes_on_and_a_new_one_overwrites_nothing(tmp_path):
    def run(epochs, state=None):
        audit = ts.TrainingAudit(lambda a: a + 0, inputs=TEST[:2], outputs=TEST[:2], name="../a b")
        audit.load_state_dict(state or {})
        for epoch in epochs:
            audit(epoch)
        return audit.state_dict()

    first = run([0, 1])
    run([0]), run([1]), run([2], first)
    saved = {(each["name"], each["epoch"]) for each in labels_in(tmp_path / "runs").values()}
    assert saved == {("../a b", 0), ("../a b", 1), ("../a b", 2), ("../a b-2", 0), ("../a b-2", 1)}


def test_a_model_that_needs_its_own_autocast_keeps_it_and_is_said_to_be_coarse():
    layer = Net().layers[0]

    @torch.autocast("cpu", torch.bfloat16)
    def model(u):
        return layer(u[None].bfloat16())[0].float()

    report = ts.audit(model=ts.FixedOperator(model), truth=heat, base=TEST[0] - 290)
    assert "low_precision" in [each.code for each in report.findings]


def test_accelerate_s_bf16_is_turned_off_for_the_loss_and_for_an_audit():
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    model, exact = Accelerator(cpu=True, mixed_precision="bf16").prepare(Net()), Net().eval()
    AcceleratorState._reset_state(reset_partial_state=True)
    u = batch(slice(4))[0]
    rounded = model.eval()(u)
    assert not rounded.equal(exact(u))
    assert ts.TangentLoss(truth=Net().double())(model, u) < 2e-3
    assert tangent_error(model) == tangent_error(exact)
    assert model(u).equal(rounded)
