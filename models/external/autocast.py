"""Turning off an autocast that a model enters inside its own `forward`, as Accelerate's does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch.overrides import TorchFunctionMode

_DEVICES = ("cpu", "cuda", "mps")


class WithoutAutocast(TorchFunctionMode):
    """Turns autocast off, and notes whether there was one and any result in half precision."""

    def __init__(self) -> None:
        self.met_autocast = False
        self.half_precision: torch.dtype | None = None

    def __enter__(self) -> Self:
        self._outer = [*filter(torch.is_autocast_enabled, _DEVICES)]
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)  # type: ignore[no-untyped-call]
        for device in self._outer:
            torch.set_autocast_enabled(device, True)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        # It stays off to the end of its block, so that a checkpoint recomputes without it too.
        for device in filter(torch.is_autocast_enabled, _DEVICES):
            self.met_autocast = True
            torch.set_autocast_enabled(device, False)
        result = func(*args, **(kwargs or {}))
        if torch.is_tensor(result) and result.dtype in (torch.float16, torch.bfloat16):
            self.half_precision = result.dtype
        return result
