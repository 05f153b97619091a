"""The arguments that a user's function takes, read from its signature."""

import inspect
from collections.abc import Callable
from typing import Any

from .onnx_function import OnnxFunction
from .parallel import unwrapped


def asks_for_eta(arguments: list[tuple[str, bool]]) -> bool:
    if len(arguments) < 2:
        return False
    name, has_default = arguments[1]
    return name == "eta" or not has_default


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    """Whether it has `**keywords`."""
    function = unwrapped(function)
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (ValueError, TypeError):
        return False
    return any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def arguments_of(function: Callable[..., Any], *, keywords: bool = False) -> list[tuple[str, bool]]:
    """The name of each argument that can go by position, and whether it has a default."""
    function = unwrapped(function)
    if isinstance(function, OnnxFunction):
        return [(port.name, False) for port in function.graph.inputs]
    forward = getattr(function, "forward", function)
    if schema := getattr(forward, "schema", None):  # TorchScript has no Python signature
        return [(a.name, a.has_default_value()) for a in schema.arguments if a.name != "self"]
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (ValueError, TypeError):
        return []
    return [
        (p.name, p.default is not p.empty)
        for p in parameters
        if p.kind <= p.POSITIONAL_OR_KEYWORD or (keywords and p.kind == p.KEYWORD_ONLY)
    ]
