"""A stabilized model in files: its state dict, `torch.export`, ONNX and the command line."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.torch
import torch
from onnx import TensorProto, helper, numpy_helper
from stabilizing import QUICK, RUNS, WAVE, N, Unstable, shift, unstable

import tangentscope as ts
from tangentscope import CheckpointError, RequestError
from tangentscope.cli.main import main
from tangentscope.cures.stabilize.calls import Layout
from tangentscope.cures.stabilize.envelope import Envelope
from tangentscope.cures.stabilize.exporting import Example, as_onnx
from tangentscope.cures.stabilize.stabilized import Stabilized

FIXTURE = Path(__file__).parents[1] / "fixtures" / "stabilized-v1.safetensors"
ROUGH = torch.tensor(RUNS[:5, 0] + WAVE, dtype=torch.float32)


@pytest.fixture(scope="module")
def cured():
    return ts.stabilize(Unstable(), data=RUNS, **QUICK)


def test_a_state_dict_brings_its_own_correction_into_another_stabilized_module(cured):
    blank = Envelope(ts.Grid(N), "fourier", RUNS / 100).blank
    other = Stabilized(Unstable(), blank.with_ceiling(), Layout((N,)))
    assert not torch.allclose(other(ROUGH), cured.model(ROUGH))
    other.load_state_dict(cured.model.state_dict())
    torch.testing.assert_close(other(ROUGH), cured.model(ROUGH))


@pytest.mark.parametrize("name", ["cured.pt", "cured.safetensors"])
def test_saved_weights_are_loaded_with_their_correction_or_not_at_all(cured, tmp_path, name):
    path, fresh = tmp_path / name, Unstable()
    if path.suffix == ".pt":
        torch.save(cured.model.state_dict(), path)
    else:
        cured.save(path)
    torch.nn.init.zeros_(fresh.gain)
    with pytest.raises(CheckpointError, match="correction would be lost"):
        ts.load_weights(fresh, path)
    torch.testing.assert_close(ts.load_stabilized(fresh, path)(ROUGH), cured.model(ROUGH))


def test_a_file_of_format_version_1_opens():
    model = ts.load_stabilized(Unstable(), FIXTURE)
    np.testing.assert_allclose(model(ROUGH).detach(), RUNS[:5, 1], atol=2e-3)


@pytest.mark.parametrize(
    ("name", "damaged", "message"),
    [
        ("correction.stabilize_settings", None, "holds no stabilized model"),
        ("correction.stabilize_settings", list(b'{"version": 2}'), "upgrade"),
        ("correction.stabilize_settings", list(b"[]"), "damaged"),
        ("correction.gains", None, "damaged"),
        ("correction.gains", [[1.0, 1.0]], "damaged"),
        ("correction.low", [[np.nan]], "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, name, damaged, message):
    weights = safetensors.torch.load_file(FIXTURE)
    del weights[name]
    if damaged:
        weights[name] = torch.tensor(damaged)
    safetensors.torch.save_file(weights, path := tmp_path / "damaged.safetensors")
    with pytest.raises(CheckpointError, match=message):
        ts.load_stabilized(Unstable(), path)


def test_torch_export_takes_the_module_with_the_model_s_own_argument_names(cured):
    shapes = {"u": {0: torch.export.Dim("batch")}}
    program = torch.export.export(cured.model, (ROUGH[:2],), dynamic_shapes=shapes)
    torch.testing.assert_close(program.module()(ROUGH), cured.model(ROUGH))


class Newest(torch.nn.Module):
    def forward(self, frames):
        return 3 * frames[:, -1] - frames[:, 0]


def with_every_correction(space, basis):
    runs = np.random.default_rng(0).random((2, 6, *space.state_shape))
    envelope = Envelope(space.fitted([runs]), basis, runs)
    correction = envelope.blank.with_filter([*envelope.filters()][-6].gains).with_ceiling()
    everywhere = np.ones_like(correction.has_low)
    held = np.arange(space.points) == 1
    correction = replace(
        correction,
        plan=replace(correction.plan, has_limits=True, keeps_means=True),
        movable=correction.movable & ~held,
        pinned=correction.movable & held,
        has_low=everywhere,
        keeps_mean=everywhere,
        restores_mean=everywhere,
    )
    return Stabilized(Newest(), correction, Layout(space.given_shape, reads=2)).float()


@pytest.mark.parametrize(
    ("space", "basis"),
    [
        (ts.Grid((5, 4, 6), channels=2), "fourier"),
        (ts.Grid((1024, 4)), "sine"),
        # With a mask, a sphere takes the route of a mesh.
        (ts.Sphere([-60, -20, 20, 60], np.arange(8) * 45.0, mask=np.eye(4, 8) == 0), "laplacian"),
    ],
)
def test_onnxruntime_agrees_with_the_module_for_a_batch_of_any_size(space, basis):
    model = with_every_correction(space, basis)
    frames = torch.rand(3, 2, *space.state_shape, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(as_onnx(model, Example((frames[:2].clone(),), {}, True)))
    [found] = session.run(None, {"frames": frames.numpy()})
    np.testing.assert_allclose(found, model(frames), atol=2e-4)
    assert np.abs(found - model.model(frames).numpy()).max() > 0.5


def write_unstable_graph(path):
    """`unstable` is affine. The graph has an older opset than torch's exporter writes."""
    offset = unstable(np.zeros(N))
    weights = {"matrix": unstable(np.eye(N)) - offset, "offset": offset}
    nodes = [
        helper.make_node("MatMul", ["input.1", "matrix"], ["product"]),
        helper.make_node("Add", ["product", "offset"], ["next"]),
    ]
    state, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 1, N])
        for name in ("input.1", "next")
    )
    tensors = [numpy_helper.from_array(np.float32(each), name) for name, each in weights.items()]
    graph = helper.make_graph(nodes, "step", [state], [output], tensors)
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), path)


def test_the_command_turns_an_onnx_file_into_a_cured_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_unstable_graph("plain.onnx")
    np.save("runs.npy", RUNS)
    command = "stabilize --model plain.onnx --data runs.npy --free-steps 100 --out cured.onnx"
    assert main(command.split()) == 0
    assert "restores the mean" in capsys.readouterr().out
    onnx.checker.check_model("cured.onnx", full_check=True)
    session = onnxruntime.InferenceSession("cured.onnx")
    [found] = session.run(["next"], {"input.1": ROUGH[:, None].numpy()})
    np.testing.assert_allclose(found[:, 0], RUNS[:5, 1], atol=2e-3)
    assert main(command.split()) == 2
    assert "--force" in capsys.readouterr().err


class Pushed(Unstable):
    def forward(self, u, push):
        return super().forward(u) + push[..., None]


def test_a_saved_program_takes_the_named_inputs_too(tmp_path):
    model = ts.stabilize(Pushed(), data=RUNS, inputs={"push": np.zeros(8)}, **QUICK)
    model.save(path := tmp_path / "cured.pt2")
    push = torch.linspace(0, 1, 5)
    found = torch.export.load(path).module()(ROUGH, push=push)
    torch.testing.assert_close(found, model.model(ROUGH, push))


def test_a_function_cannot_be_exported(tmp_path):
    with pytest.raises(RequestError, match=r"can be saved as .safetensors, and not as a.onnx"):
        ts.stabilize(shift, data=RUNS, free_steps=5).save(tmp_path / "a.onnx")


class OfFields(Unstable):
    def forward(self, state):
        velocity = super().forward(state["u"].transpose(-1, -2)).transpose(-1, -2)
        return {"p": super().forward(state["p"]), "u": velocity}


def test_a_module_of_a_dict_with_its_channels_last_is_cured_and_exported(tmp_path):
    runs = {"p": RUNS, "u": np.stack([2 * RUNS, 5 - RUNS], -1)}
    layout = "sample time x channel"
    result = ts.stabilize(OfFields(), data=runs, layout=layout, channels_last=True, **QUICK)
    result.save(path := tmp_path / "cured.pt2")
    state = {"p": ROUGH, "u": torch.stack([2 * ROUGH, 5 - ROUGH], -1)}
    found = torch.export.load(path).module()(state)
    for name in runs:
        np.testing.assert_allclose(found[name].detach(), runs[name][:5, 1], atol=5e-3)
