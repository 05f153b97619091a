"""What `stabilize` returns, and its files."""

import os
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from ...diagnostics.assessment.card import Assessment
from ...errors import CheckpointError, ModelError, RequestError
from ...models.external.onnx_function import OnnxFunction
from ...models.external.wrappers import ContextModel
from ...models.state_dicts import CORRECTION_SETTINGS, load_weights
from ...models.weight_files import read_weights
from ...storage import write_atomically
from ..cure import Cure
from . import exporting
from .calls import Layout
from .correction import Correction
from .exporting import Example
from .stabilized import CorrectionModule, read_settings, stabilized

_CORRECTION = "correction."


class Stabilization(Cure):
    """What `stabilize` returns. Printing it says what was done, and what came of it.

    `model` is called like the model that was given. If nothing helps without harm, it is that
    model itself, and `changed` is False. `cards` has the keys `"before"` and `"after"`.

    Example:
        >>> safer = ts.stabilize(net, data=runs[:4, :8], free_steps=100, quiet=True)
        >>> safer.after.grades["stability"]
        'good'
        >>> safer.save("safer.safetensors")
    """

    def __init__(
        self,
        model: Any,
        cards: dict[str, Assessment],
        changed: bool,
        notes: list[str],
        *,
        plain: Any,
        correction: Correction,
        layout: Layout,
        example: Example | None,
    ) -> None:
        super().__init__(model, cards, changed, notes)
        # The given function or module, and what follows it, which may change nothing.
        self._plain, self._correction, self._layout = plain, correction, layout
        self._example = example

    @property
    def before(self) -> Assessment:
        """The given model's card, on runs that did not choose the correction."""
        return self.cards["before"]

    @property
    def after(self) -> Assessment:
        """The same for `model`."""
        return self.cards["after"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, whose suffix says how.

        Args:
            path: A `.safetensors` file holds the correction, and a module's weights too;
                `load_stabilized` reads it. An `.onnx` file, of a module or of an ONNX model, and
                a module's `.pt2` file, for `torch.export.load`, run without tangentscope.
        """
        path = Path(path).expanduser()
        check_format(path, self._plain)
        if path.suffix == ".onnx":
            content = self.to_onnx()
        elif path.suffix == ".pt2":
            content = exporting.as_program(*self._module_and_example())
        else:
            content = safetensors.torch.save(self._tensors())
        write_atomically(path, content)

    def to_onnx(self) -> bytes:
        """The content of an ONNX file: the model's graph, followed by the correction's."""
        check_format(Path("model.onnx"), self._plain)
        if isinstance(self._plain, OnnxFunction):
            correction = self._correction if self.changed else None
            return exporting.joined(self._plain.graph, correction, self._layout)
        return exporting.as_onnx(*self._module_and_example())

    def _module_and_example(self) -> tuple[nn.Module, Example]:
        if self._example is None:
            raise ModelError(
                "a model in TorchScript, or one with a prompt or a hidden state, is not exported "
                "here; call torch's exporter yourself, or save it as .safetensors"
            )
        module = self.model.function if isinstance(self.model, ContextModel) else self.model
        assert isinstance(module, nn.Module)
        return module, self._example

    def _tensors(self) -> dict[str, torch.Tensor]:
        if isinstance(self._plain, nn.Module):
            weights = stabilized(self._plain, self._correction, self._layout).state_dict()
        else:
            weights = CorrectionModule(self._correction, self._layout).state_dict(
                prefix=_CORRECTION
            )
        return {
            name: values.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, values in weights.items()
            if torch.is_tensor(values)
        }


def check_format(path: Path, model: Any) -> None:
    """Refuse a file that cannot hold such a model."""
    function = model.function if isinstance(model, ContextModel) else model
    suffixes = [".safetensors"]
    if isinstance(function, nn.Module | OnnxFunction):
        suffixes.append(".onnx")
    if isinstance(function, nn.Module):
        suffixes.append(".pt2")
    if path.suffix not in suffixes:
        raise RequestError(
            f"this model can be saved as {', '.join(suffixes)}, and not as {path.name}"
        )


def with_saved_correction(model: Any, path: Path) -> Any:
    """The model with the correction in a file. A module gets the file's weights too."""
    weights = read_weights(path)
    if not isinstance(weights, dict) or _CORRECTION + CORRECTION_SETTINGS not in weights:
        raise CheckpointError(f"{path.name} holds no stabilized model; try `load_weights`")
    buffers = {
        name.removeprefix(_CORRECTION): values
        for name, values in weights.items()
        if str(name).startswith(_CORRECTION)
    }
    plan, layout = read_settings(buffers.pop(CORRECTION_SETTINGS))
    try:
        correction = Correction.of(plan, {name: _array(each) for name, each in buffers.items()})
        correction.check()
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
        raise CheckpointError(f"the correction in {path.name} is damaged") from None
    function = model.function if isinstance(model, ContextModel) else model
    if any(str(name).startswith("model.") for name in weights):
        if not isinstance(function, nn.Module):
            raise CheckpointError(f"{path.name} holds a module's weights; give such a module")
        load_weights(function, weights, path.name, prefix="model.")
    return stabilized(model, correction, layout)


def _array(buffer: torch.Tensor) -> Any:
    return (buffer.double() if buffer.is_floating_point() else buffer).numpy()
