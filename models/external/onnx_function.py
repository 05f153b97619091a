"""An ONNX graph as a function of NumPy arrays, which onnxruntime computes on the CPU."""

import os
import sys
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...errors import CheckpointError
from ..onnx_graph import OnnxGraph, Port

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_ONLY_FATAL_MESSAGES = 4


class OnnxFunction:
    """It takes the state by position and the graph's other inputs by name, or in their order.

    Each array gets the axes of length 1 and the dtype that the graph asks for. A graph that was
    exported for a fixed batch gets copies of a single state.
    """

    def __init__(self, graph: OnnxGraph) -> None:
        self.graph = graph
        self._session = _session_for(graph)
        self._has_independent_rows: bool | None = None

    def __reduce__(self) -> tuple[Callable[[OnnxGraph], "OnnxFunction"], tuple[OnnxGraph]]:
        """A session cannot be copied or pickled, so a copy opens one."""
        return _reopened, (self.graph,)

    @property
    def takes_any_batch(self) -> bool:
        shape = self.graph.inputs[0].shape
        return shape is not None and len(shape) > 1 and shape[0] is None

    def __call__(self, /, *by_position: ArrayLike, **by_name: ArrayLike) -> np.ndarray:
        arguments = self._bound(by_position, by_name)
        state = self.graph.inputs[0]
        batch = state.shape[0] if state.shape else None
        if batch and batch > 1 and _fitted_shape(np.shape(arguments[state]), state.shape) is None:
            return self._with_copies(arguments, batch)
        return self._run({port.name: _fitted(value, port) for port, value in arguments.items()})

    def _bound(
        self, by_position: tuple[ArrayLike, ...], by_name: dict[str, ArrayLike]
    ) -> dict[Port, ArrayLike]:
        ports = {port.name: port for port in self.graph.inputs}
        unnamed = [port for name, port in ports.items() if name not in by_name]
        if not by_name.keys() <= ports.keys() or len(by_position) != len(unnamed):
            given = [*(["the state"] if by_position else []), *by_name]
            raise ValueError(f"its inputs are {', '.join(ports)}, and it got {', '.join(given)}")
        named = {ports[name]: value for name, value in by_name.items()}
        return dict(zip(unnamed, by_position, strict=True)) | named

    def _with_copies(self, arguments: dict[Port, ArrayLike], batch: int) -> np.ndarray:
        state = self.graph.inputs[0]
        feed = {port.name: _fitted(value, port, batch) for port, value in arguments.items()}
        output = self._run(feed)
        if self._has_independent_rows is None:
            self._has_independent_rows = self._treats_rows_alike(feed)
        if not self._has_independent_rows:
            raise _mismatch(arguments[state], state)
        return output[:1]

    def _treats_rows_alike(self, feed: dict[str, np.ndarray]) -> bool:
        """Whether the first axis is a batch, and does not hold channels, frames or points."""
        name = self.graph.inputs[0].name
        copies = feed[name]
        size = np.abs(copies).max() or 1
        noise = np.random.default_rng(0).random(copies.shape)
        rows = (copies + size / 10 * noise).astype(copies.dtype)
        together = self._run(feed | {name: rows})
        last_alone = self._run(feed | {name: np.repeat(rows[-1:], len(rows), axis=0)})
        if together.shape[:1] != rows.shape[:1]:
            return False
        rounding = 16 * np.finfo(copies.dtype).eps * np.abs(together).max()
        return bool(np.abs(last_alone - together[-1]).max() <= rounding)

    def _run(self, feed: dict[str, np.ndarray]) -> np.ndarray:
        return self._session.run(None, feed)[0]


@lru_cache(maxsize=1)
def _reopened(graph: OnnxGraph) -> OnnxFunction:
    """An executor's worker gets the function with every call, and opens it only for the first."""
    return OnnxFunction(graph)


def _threads() -> int:
    """As many as torch uses. A worker does without torch, and 0 lets onnxruntime choose."""
    if "torch" in sys.modules:
        return sys.modules["torch"].get_num_threads()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0


def _session_for(graph: OnnxGraph) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    # Otherwise it guesses the format, and might run something else than what was checked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # Threads that spin between calls would take the cores from the solver.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(
            graph.source, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # its errors share no base class
        cause = " ".join(str(error).split())
        raise CheckpointError(f"onnxruntime cannot load {graph.label}: {cause[-300:]}") from None


def _fitted(value: ArrayLike, port: Port, batch: int | None = None) -> np.ndarray:
    """With `batch`, an input whose first axis has that length gets as many copies of the value."""
    values = np.asarray(value)
    converted = values.astype(port.dtype)
    if converted.dtype.kind != "f" and (converted != values).any():
        raise ValueError(f"its input {port.name} takes {port.dtype}, and got other values")
    shape = _fitted_shape(values.shape, port.shape)
    if shape is not None:
        return converted.reshape(shape)
    if batch and port.shape and port.shape[0] == batch:
        row_shape = _fitted_shape(values.shape, port.shape[1:])
        if row_shape is not None:
            return np.repeat(converted.reshape(1, *row_shape), batch, axis=0)
    raise _mismatch(value, port)


def _fitted_shape(
    given: tuple[int, ...], wanted: tuple[int | None, ...] | None
) -> tuple[int, ...] | None:
    """The given axes in their order, as far right as they fit, with axes of length 1 between."""
    if wanted is None:
        return given
    long_axes = [size for size in given if size != 1]
    for places in reversed(list(combinations(range(len(wanted)), len(long_axes)))):
        sizes = dict(zip(places, long_axes, strict=True))
        shape = tuple(sizes.get(axis, 1) for axis in range(len(wanted)))
        if all(fixed in (None, size) for fixed, size in zip(wanted, shape, strict=True)):
            return shape
    return None


def _mismatch(value: ArrayLike, port: Port) -> ValueError:
    return ValueError(f"its input {port.name} has the shape {port}, and got {np.shape(value)}")
