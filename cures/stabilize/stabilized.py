"""A user's model with a correction after each step. It is called as the model is."""

import copy
import inspect
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from ...errors import CheckpointError
from ...models.external.native import Native
from ...models.external.wrappers import ContextModel
from ...models.state_dicts import CORRECTION_SETTINGS
from ..wrapping import ForwardLikeTheModel, argument_names, signature_of
from .calls import Layout, in_precision_of
from .correction import Correction, Plan
from .waves import library_of

FORMAT_VERSION = 1
# The settings are padded to this length, so that any correction's fit into another's buffer.
_SETTINGS_BYTES = 2048


class CorrectionModule(nn.Module):
    """A correction whose arrays are buffers. One more holds its settings, as the bytes of JSON."""

    def __init__(self, correction: Correction, layout: Layout) -> None:
        super().__init__()
        self.plan, self.layout = correction.plan, layout
        self._names = list(correction.arrays())
        for name, values in correction.arrays().items():
            self.register_buffer(name, torch.from_numpy(np.array(values, order="C")))
        settings = {"version": FORMAT_VERSION, "plan": asdict(self.plan), "layout": asdict(layout)}
        text = json.dumps(settings).ljust(_SETTINGS_BYTES).encode()
        self.register_buffer(CORRECTION_SETTINGS, torch.tensor(list(text), dtype=torch.uint8))
        self.register_load_state_dict_post_hook(_follow_loaded_settings)  # type: ignore[no-untyped-call]

    def forward(self, state: Tensor, output: Tensor) -> Tensor:
        correction = Correction.of(self.plan, {name: getattr(self, name) for name in self._names})
        return self.layout.corrected(correction, state, output, _tensor_like)


def read_settings(buffer: Tensor) -> tuple[Plan, Layout]:
    try:
        settings = json.loads(bytes(buffer.tolist()))
        if settings["version"] <= FORMAT_VERSION:
            plan = TypeAdapter(Plan).validate_python(settings["plan"])
            return plan, TypeAdapter(Layout).validate_python(settings["layout"])
    except (KeyError, TypeError, ValueError):
        raise CheckpointError("the settings of this correction are damaged") from None
    raise CheckpointError("a newer tangentscope saved this correction; upgrade to load it")


def _follow_loaded_settings(module: CorrectionModule, _: Any) -> None:
    module.plan, module.layout = read_settings(module.get_buffer(CORRECTION_SETTINGS))


def _tensor_like(buffer: Tensor, like: Tensor) -> Tensor:
    return buffer.to(like.device, like.dtype if buffer.is_floating_point() else None)


class Stabilized(nn.Module):
    """It holds the user's module as `model`, and so shares its weights."""

    is_stabilized = True
    forward = ForwardLikeTheModel()

    def __init__(self, model: nn.Module, correction: Correction, layout: Layout) -> None:
        super().__init__()
        self.model = model
        self.correction = CorrectionModule(correction, layout)
        tensors = (*model.parameters(), *model.buffers())
        weights = [each for each in tensors if each.is_floating_point() or each.is_complex()]
        if weights:
            largest = max(weights, key=torch.numel)
            dtype = torch.promote_types(largest.dtype.to_real(), torch.float32)
            self.correction.to(largest.device, dtype)
        self.training = self.correction.training = getattr(model, "training", False)
        self.__name__ = f"{type(model).__name__}_stabilized"
        self._argument_names = argument_names(model)

    def step(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor:
        state = self.correction.layout.state_among(arguments, keywords, self._argument_names)
        return self.correction(state, self.model(*arguments, **keywords))


class StabilizedFunction:
    """The same for a function, in torch, JAX or NumPy."""

    is_stabilized = True

    def __init__(self, model: Callable[..., Any], correction: Correction, layout: Layout) -> None:
        self.model, self.correction, self.layout = model, correction, layout
        self.__name__ = f"{getattr(model, '__name__', 'model').strip('<>')}_stabilized"
        self._argument_names = argument_names(model)
        self._sent: dict[tuple[int, torch.device, torch.dtype], Tensor] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Native:
        state = self.layout.state_among(arguments, keywords, self._argument_names)
        output = self.model(*arguments, **keywords)
        return self.layout.corrected(self.correction, state, output, self._like)

    def _like(self, array: np.ndarray, like: Native) -> Native:
        if not torch.is_tensor(like):
            return library_of(like).asarray(in_precision_of(array, like))
        if like.device.type == "cpu":
            return torch.from_numpy(in_precision_of(array, like))
        key = id(array), like.device, like.dtype
        if key not in self._sent:
            # Autograd would refuse a tensor that was first made in inference mode.
            with torch.inference_mode(False):
                self._sent[key] = torch.from_numpy(in_precision_of(array, like)).to(like.device)
        return self._sent[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sent": {}}

    @property
    def __signature__(self) -> inspect.Signature | None:
        return signature_of(self.model)


def stabilized(model: Any, correction: Correction, layout: Layout) -> Any:
    """A module stays a module, a function a function, and a wrapper keeps its declarations."""
    if isinstance(model, ContextModel):
        other = copy.copy(model)
        other.function = stabilized(model.function, correction, layout)
        return other
    if isinstance(model, nn.Module):
        return Stabilized(model, correction, layout)
    return StabilizedFunction(model, correction, layout)
