"""A small data set and a model that was fitted to it, for trying a check with one click.

The data are waves that drift and disperse on a periodic square. The model is one convolution,
fitted by least squares. It never saw short waves, and so it lets some of them grow.
"""

import io

import numpy as np

from ...core.arrays import Array

_POINTS, _RUNS, _FRAMES = 24, 8, 31
_LARGEST_WAVENUMBER = 3
_REACH = 2
_RIDGE = 1e-5


def sample_files() -> dict[str, bytes]:
    """The test set and the model, by their files' names. The model was fitted on other runs."""
    x = np.arange(_POINTS) / _POINTS
    data = io.BytesIO()
    np.savez(data, u=_runs(seed=1).astype("f4"), t=0.1 * np.arange(_FRAMES), x=x, y=x)
    return {
        "sample-waves.npz": data.getvalue(),
        "sample-net.onnx": _as_onnx(_fitted(_runs(seed=0))),
    }


def _runs(seed: int) -> Array:
    k = np.fft.fftfreq(_POINTS, 1 / _POINTS)
    kx, ky = np.meshgrid(k, k, indexing="ij")
    size = np.hypot(kx, ky)
    amplitudes = np.where((size > 0) & (size <= _LARGEST_WAVENUMBER), 1 / np.maximum(size, 1), 0)
    noise = np.random.default_rng(seed).normal(size=(_RUNS, 1, _POINTS, _POINTS))
    frequency = 0.12 * kx + 0.06 * ky - 0.0036 * kx * size**2
    steps = np.arange(_FRAMES)[:, None, None]
    runs = np.fft.ifft2(amplitudes * np.fft.fft2(noise) * np.exp(-1j * frequency * steps)).real
    return np.asarray(runs / runs.std())


def _fitted(runs: Array) -> Array:
    """The kernel that best takes each run's first frame to its second."""
    offsets = range(-_REACH, _REACH + 1)
    before, after = runs[:, 0], runs[:, 1].ravel()
    neighbours = np.stack(
        [np.roll(before, (-i, -j), (1, 2)).ravel() for i in offsets for j in offsets], axis=1
    )
    gram = neighbours.T @ neighbours + _RIDGE * len(after) * np.eye(len(offsets) ** 2)
    return np.asarray(np.linalg.solve(gram, neighbours.T @ after)).reshape(len(offsets), -1)


def _as_onnx(kernel: Array) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    shape: list[str | int] = ["batch", 1, _POINTS, _POINTS]
    graph = helper.make_graph(
        [
            helper.make_node("Pad", ["u", "margins"], ["padded"], mode="wrap"),
            helper.make_node("Conv", ["padded", "kernel"], ["next"]),
        ],
        "sample",
        [helper.make_tensor_value_info("u", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("next", TensorProto.FLOAT, shape)],
        [
            numpy_helper.from_array(np.array([0, 0, _REACH, _REACH] * 2, np.int64), "margins"),
            numpy_helper.from_array(kernel[None, None].astype("f4"), "kernel"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())
