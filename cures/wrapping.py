"""What the cures share that wrap a user's model, so that it is still called as before."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from keyword import iskeyword
from types import MethodType
from typing import Any

import torch
from torch import nn

from ..errors import ModelError
from ..models.external.arguments import arguments_of
from ..models.external.native import Native
from ..models.external.onnx_function import OnnxFunction


class ForwardLikeTheModel:
    """A module's `forward`, with the arguments of its `model`, which exporters and `assess` read.

    It calls the module's `step(arguments, keywords)`.
    """

    def __get__(self, module: nn.Module | None, _: type) -> Callable[..., Any]:
        def forward(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return self.step(arguments, keywords)

        if module is None:
            return forward
        if torch.compiler.is_dynamo_compiling():  # it cannot trace the making of a method
            return partial(forward, module)
        signature = signature_of(module.get_submodule("model"))
        if signature is not None:
            own = inspect.Parameter("_self", inspect.Parameter.POSITIONAL_ONLY)
            parameters = [own, *signature.parameters.values()]
            vars(forward)["__signature__"] = signature.replace(parameters=parameters)
        return MethodType(forward, module)


def signature_of(model: Callable[..., Any]) -> inspect.Signature | None:
    if isinstance(model, OnnxFunction):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        # A graph's input may have a name such as "input.1", which only a position can stand for.
        names = [
            name if name.isidentifier() and not iskeyword(name) else f"_input_{index}"
            for index, name in enumerate(argument_names(model))
        ]
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])
    try:
        return inspect.signature(getattr(model, "forward", model))
    except (ValueError, TypeError):
        return None


def argument_names(model: Callable[..., Any]) -> list[str]:
    return [name for name, _ in arguments_of(model, keywords=True)]


def cast(values: Native, dtype: Any) -> Native:
    """In torch, JAX or NumPy."""
    return values.to(dtype) if torch.is_tensor(values) else values.astype(dtype)


def check_shape(shape: Sequence[int], state: tuple[int, ...], frames: int, cure: str) -> None:
    """Refuse an array that does not end in these frames of a state. `cure` is a function's name.

    Axes of length 1 do not matter. A batch's size is never read, so an export leaves it open.
    """
    wanted = [size for size in (frames, *state) if size > 1]
    for size in reversed(shape):
        if not wanted or size not in (1, wanted[-1]):
            break
        if size == wanted[-1]:
            wanted.pop()
    if wanted:
        raise ModelError(
            f"this model was {cure}d for states of shape {state}, and met an array of shape "
            f"{tuple(shape)}; {cure} it again with runs on that grid"
        )
