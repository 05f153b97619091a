"""Models and checkpoints as people really have them."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import tangentscope as ts
from tangentscope import CheckpointError, FixedOperator, ModelError

N = 64
STATE = 0.7 * np.sin(2 * np.pi * np.arange(N) / N)


def network(*middle):
    first, last = (
        nn.Conv1d(a, b, 5, padding=2, padding_mode="circular") for a, b in ((1, 16), (16, 1))
    )
    return nn.Sequential(nn.Unflatten(0, (1, 1, N)), first, *middle, last, nn.Flatten(0))


def assert_audited_like(given, reference):
    learned = ts.jacobians("burgers", model=FixedOperator(given), base=STATE)[0]
    expected = torch.func.jacrev(reference)(torch.tensor(STATE).float()).detach().numpy()
    assert learned == pytest.approx(expected, abs=1e-5)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "frozen",
    [
        lambda net: torch.jit.trace(net, torch.zeros(N)),
        torch.jit.script,
        lambda net: torch.export.export(net, (torch.zeros(N),)).module(),
    ],
)
def test_a_frozen_module_is_audited_like_the_module(frozen):
    net = network(nn.BatchNorm1d(16), nn.Tanh()).eval()
    assert_audited_like(frozen(net), net)


def test_a_module_exported_in_train_mode_is_refused_and_left_as_it_was():
    module = torch.export.export(network(nn.BatchNorm1d(16)), (torch.zeros(N),)).module()
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(ModelError, match="exported in train mode"):
        ts.audit("burgers", model=FixedOperator(module), n=N)
    assert all(value.equal(before[name]) for name, value in module.state_dict().items())


def test_eval_mode_is_entered_and_left_through_the_module_s_own_train():
    class Denormaliser(nn.Module):
        scale = 1.0

        def train(self, mode=True):
            self.scale = 1.0 if mode else 3.0
            return super().train(mode)

        def forward(self, u):
            return self.scale * u

    module = Denormaliser()
    assert_audited_like(module, lambda u: 3 * u)
    assert (module.training, module.scale) == (True, 1)


def test_a_kink_near_the_state_is_no_broken_gradient():
    for _ in range(12):
        net = network(nn.ReLU(), nn.Conv1d(16, 16, 1), nn.ReLU())
        report = ts.audit(model=FixedOperator(net), truth=net, base=STATE)
        assert report.differentiation.method == "batched_reverse"


@pytest.mark.parametrize(
    "saved",
    [
        lambda weights: weights | {"_metadata": {}},
        lambda weights: {"model_state_dict": weights, "epoch": 3},
        lambda weights: {"state_dict": {f"model.{k}": v for k, v in weights.items()}, "epoch": 3},
        lambda weights: {f"module._orig_mod.{k}": v for k, v in weights.items()},
    ],
)
def test_checkpoints_load_as_they_are_saved(saved, tmp_path):
    source, target = nn.Linear(4, 4), nn.Linear(4, 4)
    torch.save(saved(dict(source.state_dict())), tmp_path / "saved.pt")
    ts.load_weights(target, torch.load(tmp_path / "saved.pt", weights_only=True))
    assert target.weight.equal(source.weight)


def test_a_pt_file_as_the_model_names_the_remedy(tmp_path):
    torch.save(nn.Linear(4, 4).state_dict(), tmp_path / "x.pt")
    with pytest.raises(CheckpointError, match="load_weights"):
        ts.audit("burgers", model=str(tmp_path / "x.pt"))


def test_an_onnx_model_is_audited_and_its_own_error_is_shown():
    import onnxruntime
    from onnx import TensorProto, helper

    u, v = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [N]) for name in "uv")
    graph = helper.make_graph([helper.make_node("Tanh", ["u"], ["v"])], "tanh", [u], [v])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    operator = FixedOperator(lambda u: session.run(None, {"u": u})[0])
    learned = ts.jacobians("burgers", model=operator, base=STATE)[0]
    assert learned == pytest.approx(np.diag(np.cosh(STATE) ** -2), abs=1e-3)
    with pytest.raises(ModelError, match="Got: 100 Expected: 64"):
        ts.audit("burgers", model=operator)
    with pytest.raises(ts.RequestError, match="path of its file"):
        ts.audit("burgers", model=session)


def test_a_device_is_not_ignored_for_a_model_object():
    if torch.cuda.is_available():
        seen, layer = set(), nn.Linear(N, N)
        layer.register_forward_hook(lambda module, inputs, output: seen.add(output.device.type))
        ts.audit("burgers", model=FixedOperator(layer), n=N, device="cuda")
        assert (seen, layer.weight.device.type) == ({"cuda"}, "cpu")
        return
    for model in (FixedOperator(torch.sin), ts.load_model("burgers")):
        with pytest.raises(ts.RequestError, match="no CUDA device"):
            ts.audit("burgers", model=model, device="cuda")
