"""Runs on a line, and ONNX models of them whose steps and Jacobians are known."""

import io

import numpy as np
from linear import zero_mean_states
from onnx import TensorProto, helper, numpy_helper

POINTS = 16
# Each step moves the state on by one point.
RUNS = np.stack([np.roll(zero_mean_states(6, POINTS), step, -1) for step in range(13)], axis=1)
SHIFT = np.roll(np.eye(POINTS), 1, axis=0)
_SHORTEST_WAVE = (-1.0) ** np.arange(POINTS) / POINTS**0.5
# It is exact on the runs, and multiplies the shortest wave by 1.3.
UNSTABLE = SHIFT - 0.3 * np.outer(_SHORTEST_WAVE, _SHORTEST_WAVE)


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def onnx_of(matrix, square=0.0, shape=None):
    """The model u ↦ matrix u + square u², along the last axis."""
    shape = shape or ["batch", len(matrix)]
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["u", "matrix"], ["linear"]),
            helper.make_node("Mul", ["u", "u"], ["squares"]),
            helper.make_node("Mul", ["squares", "square"], ["quadratic"]),
            helper.make_node("Add", ["linear", "quadratic"], ["next"]),
        ],
        "step",
        [helper.make_tensor_value_info("u", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("next", TensorProto.FLOAT, shape)],
        [
            numpy_helper.from_array(np.float32(matrix.T), "matrix"),
            numpy_helper.from_array(np.array(square, "f4"), "square"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return model.SerializeToString()
