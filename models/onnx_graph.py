"""What an ONNX file's graph takes and returns. Nothing here runs it, or imports torch."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ..errors import CheckpointError
from .metadata import ModelMetadata
from .task import MIN_POINTS, Task

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

SUFFIX = ".onnx"

_FLOATS = ("float16", "float32", "float64")
_MAX_AXES = 8
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
# onnxruntime has operators of its own here, which it would prefer to a file's functions.
_RUNTIME_DOMAINS = ("com.microsoft", "com.ms.", "org.pytorch.aten", "ai.onnx.")


@dataclass(frozen=True)
class Port:
    """One input or output of a graph."""

    name: str
    dtype: str
    # An axis is None where any length will do, and the whole is None where any shape will.
    shape: tuple[int | None, ...] | None

    def __str__(self) -> str:
        if self.shape is None:
            return "any shape"
        return f"({', '.join('any' if size is None else str(size) for size in self.shape)})"


@dataclass(frozen=True)
class OnnxGraph:
    """An ONNX model that passed the checks of `read_onnx`."""

    # The file's name, for messages.
    label: str
    # The state comes first.
    inputs: tuple[Port, ...]
    output: Port
    # Of the file and of its external data.
    sha256: str
    # What onnxruntime opens: the bytes that were checked, or the path if weights lie beside it.
    source: bytes | Path = field(repr=False)

    @property
    def task(self) -> Task:
        """The grid and the channels of a state, as far as the graph's shapes leave no doubt."""
        shape, returned = self.inputs[0].shape, self.output.shape
        if not shape or returned is None or _long_axes(shape) != _long_axes(returned):
            return Task()
        with suppress(ValidationError):  # no grid has such axes
            return _task_of(shape)
        return Task()

    def metadata(self, name: str) -> ModelMetadata:
        names = tuple(port.name for port in self.inputs)
        return ModelMetadata(
            name=name,
            sha256=self.sha256,
            architecture="onnx",
            source="user",
            dtype=self.inputs[0].dtype,
            uses_prompt=False,
            takes_eta=len(names) > 1,
            arguments=names,
            second_argument=names[1] if len(names) > 1 else None,
            **self.task.task_fields(),
        )


def is_onnx_path(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == SUFFIX


def read_onnx(
    source: Path | bytes, label: str | None = None, *, external_data: bool = True
) -> OnnxGraph:
    """Check a model, and read its inputs and its output.

    Args:
        source: The file's path or its content.
        label: What messages call it. The default is the file's name.
        external_data: Whether its weights may lie in other files of its folder. Pass False for a
            file that someone else sent. Content alone never has any.
    """
    import onnx  # it takes a third of a second, which most programs need not pay

    label = label or (source.name if isinstance(source, Path) else "the model")
    content = _content_of(source) if isinstance(source, Path) else source
    model = _parsed(content, label)
    parts = list(_parts_of(model))
    _refuse_custom_operators(model, [p for p in parts if isinstance(p, onnx.NodeProto)], label)
    locations = _external_locations([p for p in parts if isinstance(p, onnx.TensorProto)])
    digest = hashlib.sha256(content)
    opened: bytes | Path = content
    if locations:
        if not (external_data and isinstance(source, Path)):
            raise CheckpointError(
                f"{label} keeps its weights in another file ({locations[0][:80]!r}), and only a "
                "whole model is taken here; export it with `external_data=False`"
            )
        opened = source.absolute()
        for location in locations:
            digest.update(_external_digest(source, location))
    inputs, output = _ports_of(model, label)
    return OnnxGraph(label, inputs, output, digest.hexdigest(), opened)


def _content_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from None


def _parsed(content: bytes, label: str) -> "ModelProto":
    import onnx
    from google.protobuf.message import DecodeError

    if content.startswith(b"version https://git-lfs"):
        raise CheckpointError(f"{label} is a Git LFS pointer; fetch it with `git lfs pull`")
    model = onnx.ModelProto()
    with suppress(DecodeError):
        model.ParseFromString(content)
        # A file that is cut between two of its fields still parses.
        if model.ir_version and model.graph.output and model.opset_import:
            return model
    raise CheckpointError(f"{label} is not a whole ONNX file; export or copy it again")


def _parts_of(message: "Message") -> Iterator["Message"]:
    """Every message at any depth, so that nothing hides in a subgraph or in a function."""
    import onnx
    from google.protobuf.message import Message

    yield message
    if isinstance(message, onnx.TensorProto):  # listing its fields would copy the weights
        return
    for description, value in message.ListFields():
        if description.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _parts_of(part)


def _refuse_custom_operators(model: "ModelProto", nodes: list["NodeProto"], label: str) -> None:
    import onnx

    functions = {(function.domain, function.name) for function in model.functions}
    for node in nodes:
        # Damaged text comes back as bytes.
        domain, name = str(node.domain), str(node.op_type)
        if domain in _STANDARD_DOMAINS:
            is_standard = onnx.defs.has(name, "" if domain == "ai.onnx" else domain)
        else:
            is_standard = (domain, name) in functions and not domain.startswith(_RUNTIME_DOMAINS)
        if not is_standard:
            full_name = f"{domain}::{name}" if domain else name
            raise CheckpointError(
                f"{label} uses the custom operator {full_name[:80]!r}, and only ONNX's standard "
                "ones are run; export it without that, or pass the model itself from Python"
            )


def _external_locations(tensors: list["TensorProto"]) -> list[str]:
    locations = set()
    for tensor in tensors:
        if tensor.data_location == tensor.EXTERNAL or tensor.external_data:
            own = [str(entry.value) for entry in tensor.external_data if entry.key == "location"]
            locations.update(own or [""])
    return sorted(locations)


def _external_digest(model: Path, location: str) -> bytes:
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise CheckpointError(
            f"{model.name} takes weights from {location[:80]!r}, which is outside its folder"
        )
    try:
        with (model.parent / location).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except (OSError, ValueError):
        raise CheckpointError(
            f"{model.name} keeps its weights in {location[:80]!r}, which is not beside it; copy "
            "that file too, or export the model with `external_data=False`"
        ) from None


def _ports_of(model: "ModelProto", label: str) -> tuple[tuple[Port, ...], Port]:
    graph = model.graph
    if len(graph.output) > 1:
        names = ", ".join(str(output.name) for output in graph.output)
        raise CheckpointError(
            f"{label} has {len(graph.output)} outputs ({names[:200]}); export it with one, with "
            "any fields stacked as channels"
        )
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_port(each, label) for each in graph.input if each.name not in weights]
    output = _port(graph.output[0], label)
    floats = [port for port in inputs if port.dtype in _FLOATS]
    if not floats or output.dtype not in _FLOATS:
        raise CheckpointError(f"{label} must take and return floats of 16, 32 or 64 bits")
    # A step returns what it takes, and some exporters sort the inputs by name.
    state = next((port for port in floats if port.shape == output.shape), floats[0])
    return (state, *(port for port in inputs if port is not state)), output


def _port(value: "ValueInfoProto", label: str) -> Port:
    import onnx

    tensor, name = value.type.tensor_type, str(value.name)
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    except KeyError:
        dtype = None
    if dtype is None or (dtype.kind not in "biu" and dtype.name not in _FLOATS):
        raise CheckpointError(
            f"{name[:80]!r} in {label} is not an array of integers, or of floats of 16, 32 or 64 "
            "bits; export the model in float32"
        )
    if len(tensor.shape.dim) > _MAX_AXES:
        raise CheckpointError(f"{name[:80]!r} in {label} has more than {_MAX_AXES} axes")
    if not tensor.HasField("shape"):
        return Port(name, dtype.name, None)
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    return Port(name, dtype.name, shape)


def _long_axes(shape: tuple[int | None, ...]) -> list[int]:
    return [size for size in shape if size is not None and size > 1]


def _task_of(shape: tuple[int | None, ...]) -> Task:
    """Two or three long axes stay open, since the first may hold channels or points."""
    if len(shape) > 1:
        has_batch_axis = shape[0] in (None, 1) or shape[1] == 1
        if not has_batch_axis:
            return Task()
        shape = shape[1:]
    if None in shape:
        return Task()
    axes = tuple(_long_axes(shape))
    if len(axes) == 1 or shape[0] == 1:
        return Task(n=axes)
    if len(axes) == 4 or axes[0] < MIN_POINTS:
        return Task(n=axes[1:], channels=axes[0])
    return Task()
