"""ONNX files as models: graphs of a few nodes, whose outputs and Jacobians have closed forms."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tangentscope as ts
from tangentscope import CheckpointError, FixedOperator, ModelError
from tangentscope.models import catalog
from tangentscope.models.loading import import_checkpoint, model_of
from tangentscope.models.onnx_graph import read_onnx

N = 16
STATES = np.random.default_rng(0).standard_normal((4, N))
GAIN = numpy_helper.from_array(np.float32(0.9), "gain")
DECAY = [helper.make_node("Tanh", ["u"], ["t"]), helper.make_node("Mul", ["t", "gain"], ["v"])]


def decay(u):
    return 0.9 * np.tanh(np.asarray(u))


def port(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def model_with(nodes=DECAY, inputs=None, outputs=None, weights=(GAIN,), shape=(N,), **more):
    inputs, outputs = inputs or [port("u", shape)], outputs or [port("v", shape)]
    graph = helper.make_graph(nodes, "step", inputs, outputs, weights)
    versions = [helper.make_opsetid(*each) for each in [("", 17), ("mine", 1)]]
    return helper.make_model(graph, ir_version=9, opset_imports=versions, **more)


@pytest.fixture
def saved(tmp_path):
    def save(*arguments, **named):
        path = tmp_path / "step.onnx"
        path.write_bytes(model_with(*arguments, **named).SerializeToString())
        return path

    return save


@pytest.mark.parametrize(
    "shape",
    [
        [N],
        [1, N],
        ["batch", 1, N],
        ["batch", N, 1],
        ["batch", 1, "points"],
        [5, 1, N],
        [5, N],
        None,
    ],
)
def test_the_jacobian_is_right_whatever_axes_the_graph_has(saved, shape):
    learned, _ = ts.jacobians(str(saved(shape=shape)), truth=decay, base=STATES[0])
    assert learned == pytest.approx(np.diag(0.9 / np.cosh(STATES[0]) ** 2), abs=2e-3)


@pytest.mark.parametrize(
    ("shape", "n", "channels"),
    [
        (["batch", N], N, None),
        ([8, 1, N, 8], (N, 8), None),
        (["batch", 2, N], N, 2),
        (["batch", 4, 8, 8, 8], (8, 8, 8), 4),
        (["batch", 8, N], None, None),
        ([2, N], None, None),
        (["batch", 1, "points"], None, None),
        (["batch", 1], None, None),
    ],
)
def test_the_grid_is_declared_only_where_the_shape_leaves_no_doubt(shape, n, channels):
    task = read_onnx(model_with(shape=shape).SerializeToString()).task
    assert (task.n, task.channels) == (n, channels)


def test_a_card_is_that_of_the_function_that_the_file_holds(saved):
    states = np.random.default_rng(1).standard_normal((16, N))
    runs = np.stack([states := 0.88 * np.tanh(states) for _ in range(6)], axis=1)
    card = ts.assess(saved(shape=["batch", 1, N]), data=runs, free_steps=10)
    expected = ts.assess(decay, data=runs, free_steps=10)
    assert card.scalars()["vrmse"] == pytest.approx(expected.scalars()["vrmse"], rel=1e-3)


@pytest.mark.parametrize("batch", ["batch", 3])
def test_named_inputs_reach_the_graph_even_if_the_state_is_not_its_first(saved, batch):
    inputs = [port("nu", [batch, 1]), port("u", [batch, N])]
    nodes = [helper.make_node("Mul", ["nu", "u"], ["v"])]
    path = saved(nodes, inputs, weights=(), shape=[batch, N])
    report = ts.audit(
        path, truth=lambda u, nu: nu * u, states=STATES, inputs={"nu": [0.2, 0.4, 0.6, 0.8]}
    )
    assert report.scalars()["anomaly_error"] < 1e-6


def test_an_input_under_another_name_is_answered_with_the_names_of_the_graph(saved):
    with pytest.raises(ModelError, match="its inputs are u, and it got the state, nu"):
        ts.audit(saved(), truth=lambda u, nu: u, states=STATES, inputs={"nu": [0.2]})


def test_channels_are_not_taken_for_a_fixed_batch(saved):
    gains = numpy_helper.from_array(np.float32([[0.9], [0.5]]), "gain")
    with pytest.raises(ModelError, match=r"has the shape \(2, 16\), and got \(16,\)"):
        ts.audit(saved(weights=[gains], shape=[2, N]), truth=decay, states=STATES)


def test_past_frames_are_declared_beside_the_path(saved):
    nodes = [helper.make_node("ReduceMean", ["u"], ["v"], axes=[1], keepdims=0)]
    path = saved(nodes, [port("u", ["batch", 2, N])], weights=(), shape=["batch", N])
    report = ts.audit(FixedOperator(path, history=2), truth=lambda u: u, states=STATES)
    assert report.scalars()["anomaly_error"] < 1e-6


def test_a_pickled_model_still_runs(saved):
    copy = pickle.loads(pickle.dumps(FixedOperator(saved())))
    assert copy(STATES[0]) == pytest.approx(decay(STATES[0]), abs=1e-6)


def outside(location="weights.bin"):
    tensor = TensorProto(name="gain", data_type=TensorProto.FLOAT, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=location)
    return tensor


def hidden_in(place, node):
    """A model whose `gain` is made by this node."""
    if place == "subgraph":
        branch = helper.make_graph([node], "branch", [], [port("gain", [])])
        node = helper.make_node("If", ["yes"], ["gain"], then_branch=branch, else_branch=branch)
        return model_with([node, *DECAY], weights=[numpy_helper.from_array(np.True_, "yes")])
    if place == "function":
        versions = [helper.make_opsetid("", 17)]
        function = helper.make_function("mine", "Gain", [], ["gain"], [node], versions)
        node = helper.make_node("Gain", [], ["gain"], domain="mine")
        return model_with([node, *DECAY], weights=(), functions=[function])
    return model_with([node, *DECAY], weights=())


@pytest.mark.parametrize("place", ["graph", "subgraph", "function"])
def test_custom_operators_are_refused_anywhere(place):
    model = hidden_in(place, helper.make_node("Secret", [], ["gain"], domain="com.microsoft"))
    with pytest.raises(CheckpointError, match="custom operator 'com.microsoft::Secret'"):
        read_onnx(model.SerializeToString())


@pytest.mark.parametrize("place", ["graph", "subgraph", "function"])
def test_an_import_refuses_external_data_anywhere(tmp_path, place):
    model = hidden_in(place, helper.make_node("Constant", [], ["gain"], value=outside()))
    (tmp_path / "step.onnx").write_bytes(model.SerializeToString())
    np.float32(0.9).tofile(tmp_path / "weights.bin")
    with pytest.raises(CheckpointError, match="external_data=False"):
        import_checkpoint(tmp_path / "step.onnx", "step", None, None, force=False)
    assert "step" not in catalog.paths()


def test_a_function_of_standard_operators_is_run(tmp_path):
    model = hidden_in("function", helper.make_node("Constant", [], ["gain"], value=GAIN))
    onnx.save(model, tmp_path / "step.onnx")
    output = FixedOperator(tmp_path / "step.onnx")(STATES[0])
    assert output == pytest.approx(decay(STATES[0]), abs=1e-6)


def test_weights_beside_a_path_are_used_and_hashed(saved, tmp_path):
    path = saved(weights=[outside()])
    with pytest.raises(CheckpointError, match="'weights.bin', which is not beside it"):
        model_of(path)
    np.float32(0.5).tofile(tmp_path / "weights.bin")
    before = model_of(path).metadata.sha256
    np.float32(0.9).tofile(tmp_path / "weights.bin")
    assert model_of(path).metadata.sha256 != before
    assert FixedOperator(path)(STATES[0]) == pytest.approx(decay(STATES[0]), abs=1e-6)


def test_weights_outside_the_folder_are_refused(saved):
    with pytest.raises(CheckpointError, match="outside its folder"):
        model_of(saved(weights=[outside("../weights.bin")]))


def test_a_file_that_is_cut_or_has_a_changed_byte_raises_only_our_error(tmp_path):
    whole = model_with().SerializeToString()
    cut = [whole[:end] for end in range(len(whole) - 20)]
    for content in cut:
        with pytest.raises(CheckpointError, match="not a whole ONNX file"):
            read_onnx(content)
    refused = 0
    for place in range(len(whole)):
        (tmp_path / "step.onnx").write_bytes(whole[:place] + b"\xfe" + whole[place + 1 :])
        try:
            FixedOperator(tmp_path / "step.onnx")
        except CheckpointError:
            refused += 1
    assert refused > len(whole) / 2


def test_several_outputs_are_refused_by_name(saved):
    with pytest.raises(CheckpointError, match=r"2 outputs \(v, t\)"):
        model_of(saved(outputs=[port("v", [N]), port("t", [N])]))


def test_an_imported_file_is_listed_without_torch_and_runs_by_its_name(saved):
    import_checkpoint(saved(shape=["batch", 1, N]), "mine", None, None, force=False)
    program = (
        "import sys; from tangentscope.models import catalog; "
        "found = catalog.metadata_of_file(catalog.find('mine')); "
        "print(found.n, found.sha256, 'torch' in sys.modules)"
    )
    listed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert listed.stdout.split() == [str(N), model_of("mine").metadata.sha256, "False"]
    assert ts.audit("mine", truth=decay, states=STATES).scalars()["anomaly_error"] < 1e-6
    with pytest.raises(ts.RequestError, match="already a model named 'mine'"):
        catalog.user_path("mine")


def test_workers_give_the_same_audit_of_a_file(saved):
    fields = {"model": saved(shape=["batch", N]), "truth": np.tanh, "states": STATES[:2]}
    on_workers = ts.audit(model_workers=2, **fields)
    assert on_workers.scalars() == pytest.approx(ts.audit(**fields).scalars())


def test_a_function_that_is_sent_with_each_call_is_opened_once(saved):
    sent = pickle.dumps(FixedOperator(saved()).function)
    assert pickle.loads(sent) is pickle.loads(sent)
