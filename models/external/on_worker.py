"""What runs in a worker process. It imports nothing, so that a worker starts quickly."""

from collections.abc import Callable
from typing import Any

_function: Callable[..., Any]


def keep(function: Callable[..., Any]) -> None:
    """Hold the function for all later calls, since its weights may be large."""
    global _function
    _function = function


def call_kept(*by_position: Any, **by_name: Any) -> Any:
    return _function(*by_position, **by_name)
