"""A stabilized model as a file that runs without tangentscope."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import ModelError
from ...models.external.outputs import described
from ...models.onnx_graph import OnnxGraph
from ..wrapping import argument_names
from .calls import Layout
from .correction import Correction
from .stabilized import CorrectionModule, Stabilized

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

# The versions of ONNX's operators that torch's exporter writes.
_LOWEST_OPSET, _HIGHEST_OPSET = 18, 20
_TRIAL_ROWS = 3
_PREFIX = "stabilize/"


class Example(NamedTuple):
    """The arguments of one call of a module."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    # Whether each tensor's first axis is a batch.
    is_batch: bool

    def mapped(self, change: Callable[[Tensor], Tensor], *, is_batch: bool) -> "Example":
        """With each tensor changed."""

        def changed(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: changed(each) for name, each in value.items()}
            return change(value) if torch.is_tensor(value) else value

        keywords = {name: changed(value) for name, value in self.keywords.items()}
        return Example(tuple(map(changed, self.arguments)), keywords, is_batch)

    def outputs(self, module: nn.Module) -> list[Tensor]:
        copies = self.mapped(torch.clone, is_batch=self.is_batch)  # it may write into them
        return _tensors_in(module(*copies.arguments, **copies.keywords))


def _tensors_in(*values: Any) -> list[Tensor]:
    """Those among the values, and in any that is a dict."""
    found = []
    for value in values:
        if isinstance(value, Mapping):
            found += _tensors_in(*value.values())
        elif torch.is_tensor(value):
            found.append(value)
    return found


def example_of(module: nn.Module, layout: Layout, step: Callable[[], object]) -> Example | None:
    """Arguments like those that the module gets during `step`, which advances several runs."""
    calls: list[Example] = []

    def record(_: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        state = _tensors_in(layout.state_among(arguments, keywords, argument_names(module)))
        if not state:
            return
        is_batch = sum(map(torch.numel, state)) > layout.reads * math.prod(layout.shape)

        def like(value: Tensor) -> Tensor:
            return torch.ones((2, *value.shape[1:]) if is_batch else value.shape, dtype=value.dtype)

        calls.append(Example(arguments, keywords, is_batch).mapped(like, is_batch=is_batch))

    # TorchScript takes no hooks, and only the user knows what demos or hidden state a file needs.
    if isinstance(module, torch.jit.ScriptModule) or layout.position or layout.has_hidden:
        return None
    with module.register_forward_pre_hook(record, with_kwargs=True):
        step()
    return calls[-1] if calls else None


def as_program(module: nn.Module, example: Example) -> bytes:
    """What `torch.export.load` opens."""
    file = io.BytesIO()
    with _exporting("torch.export"):
        torch.export.save(_program(module, example), file)
    return file.getvalue()


def as_onnx(module: nn.Module, example: Example) -> bytes:
    return _onnx_model(module, example, _HIGHEST_OPSET).SerializeToString()


def _program(module: nn.Module, example: Example) -> torch.export.ExportedProgram:
    """In eval mode and on the CPU, for a batch of any size if the module's code allows it."""
    module = copy.deepcopy(module).cpu().eval()
    if not example.is_batch:
        example = _as_batch(module.model if isinstance(module, Stabilized) else module, example)
    shapes: Any = torch.export.ShapesCollection()  # `export` takes it, though its types omit it
    if example.is_batch:
        for value in _tensors_in(*example.arguments, example.keywords):
            shapes[value] = {0: torch.export.Dim.AUTO}
    return torch.export.export(module, example.arguments, example.keywords, dynamic_shapes=shapes)


def _as_batch(module: nn.Module, single: Example) -> Example:
    """A batch of such arguments, if the module gives for it what it gives for each row."""
    generator = torch.Generator().manual_seed(0)

    def stacked(value: Tensor) -> Tensor:
        noise = torch.rand(_TRIAL_ROWS, *value.shape, generator=generator)
        return (value + noise).to(value.dtype)

    batch = single.mapped(stacked, is_batch=True)
    rows = (batch.mapped(itemgetter(row), is_batch=False) for row in range(_TRIAL_ROWS))
    # A module of one state may raise anything for a batch.
    with suppress(Exception), torch.no_grad():
        apart = map(torch.stack, zip(*(row.outputs(module) for row in rows), strict=True))
        if all(_agree(*pair) for pair in zip(apart, batch.outputs(module), strict=True)):
            return batch
    return single


def _agree(apart: Tensor, together: Tensor) -> bool:
    tolerance = 1e-3 * (apart - apart.mean(0)).abs().max()
    return together.shape == apart.shape and bool((together - apart).abs().max() <= tolerance)


def _onnx_model(module: nn.Module, example: Example, opset: int) -> "ModelProto":
    with _exporting("ONNX"):
        exported = torch.onnx.export(_program(module, example), opset_version=opset, verbose=False)
        assert exported
        model = exported.model_proto
    # Each node comes with a stack trace, which has the paths of this machine.
    for node in model.graph.node:
        del node.metadata_props[:]
    return model


@contextmanager
def _exporting(kind: str) -> Iterator[None]:
    # The exporter warns of each operator of torchvision's that it cannot register.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's own
            yield
    except Exception as error:  # the exporters' errors share no base class
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(
            f"torch cannot export this model to {kind} ({cause:.200}); save it as .safetensors"
        ) from error
    finally:
        logger.setLevel(level)


def joined(graph: OnnxGraph, correction: Correction | None, layout: Layout) -> bytes:
    """An ONNX model followed by its correction, with the same inputs and the same output."""
    import onnx
    from onnx import helper, numpy_helper

    source = graph.source
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    if correction is None:
        return model.SerializeToString()
    if _opset_of(model) < _LOWEST_OPSET:
        model = _converted(model, _LOWEST_OPSET, graph.label)
    tail = _correction_graph(correction, layout, graph, _opset_of(model))
    # A model that was stabilized before has the first prefix already.
    prefix = _PREFIX
    while any(name.startswith(prefix) for node in model.graph.node for name in node.output):
        prefix = f"again/{prefix}"
    tail = onnx.compose.add_prefix(tail, prefix)

    # The correction's result takes over the name of the model's output.
    output, plain = graph.output.name, f"{prefix}plain_output"
    _rename(model.graph, output, plain)
    for name, port in zip((graph.inputs[0].name, plain), tail.graph.input, strict=True):
        rows = f"{port.name}_shape"
        size = port.type.tensor_type.shape.dim[1].dim_value
        model.graph.initializer.append(
            numpy_helper.from_array(np.array([-1, size], np.int64), rows)
        )
        model.graph.node.append(helper.make_node("Reshape", [name, rows], [port.name]))
    model.graph.node.extend(tail.graph.node)
    model.graph.initializer.extend(tail.graph.initializer)
    shape = f"{prefix}plain_shape"
    model.graph.node.append(helper.make_node("Shape", [plain], [shape]))
    model.graph.node.append(
        helper.make_node("Reshape", [tail.graph.output[0].name, shape], [output])
    )
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for(tail.opset_import))
    return model.SerializeToString()


class _OnRows(nn.Module):
    """A correction of states that are flattened, since a graph may give them any shape."""

    def __init__(self, correction: Correction, layout: Layout) -> None:
        super().__init__()
        self.correction = CorrectionModule(correction, layout)

    def forward(self, state: Tensor, output: Tensor) -> Tensor:
        layout = self.correction.layout
        shape = layout.form.array_shape(layout.shape)
        before = state.reshape(-1, layout.reads, *shape)
        after = output.reshape(-1, layout.writes, *shape)
        return self.correction(before, after).reshape(output.shape)


def _correction_graph(
    correction: Correction, layout: Layout, graph: OnnxGraph, opset: int
) -> "ModelProto":
    size = math.prod(layout.shape)
    state = torch.zeros(2, layout.reads * size, dtype=getattr(torch, graph.inputs[0].dtype))
    output = torch.zeros(2, layout.writes * size, dtype=getattr(torch, graph.output.dtype))
    module = _OnRows(correction, layout).to(torch.promote_types(output.dtype, torch.float32))
    tail = _onnx_model(module, Example((state, output), {}, True), min(opset, _HIGHEST_OPSET))
    return tail if _opset_of(tail) == opset else _converted(tail, opset, "the correction")


def _opset_of(model: "ModelProto") -> int:
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    return max(versions, default=_LOWEST_OPSET)


def _converted(model: "ModelProto", opset: int, label: str) -> "ModelProto":
    from onnx import inliner, version_converter

    try:
        return version_converter.convert_version(inliner.inline_local_functions(model), opset)
    except Exception as error:  # its errors share no base class
        raise ModelError(
            f"{label} cannot be converted to ONNX's opset {opset} ({described(error)}); export "
            f"the model with opset_version={_LOWEST_OPSET}"
        ) from error


def _rename(graph: "GraphProto", old: str, new: str) -> None:
    """A value, wherever a node makes or uses it."""
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        node.output[:] = [new if name == old else name for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, old, new)
