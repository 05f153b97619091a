"""A difference between two nearby outputs needs every digit of float32."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...errors import ModelError
from ..signature import Signature
from .tangent_term import STEPS
from .true_tangents import Targets

# Over the states' scale. A longer step measures a secant.
_LONGEST_STEP = 0.3


class WithoutAutocast(TorchFunctionMode):
    """Also turns off an autocast that is entered inside `forward`, where Accelerate puts it."""

    def __init__(self) -> None:
        self.met_autocast = False
        self.half_precision: torch.dtype | None = None

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            self.met_autocast = True
            with torch.autocast(device, enabled=False):
                return self.__torch_function__(func, types, args, kwargs)
        result = func(*args, **(kwargs or {}))
        if torch.is_tensor(result) and result.dtype in (torch.float16, torch.bfloat16):
            self.half_precision = result.dtype
        return result


def difference_step(signature: Signature, targets: Targets, dtype: torch.dtype) -> float:
    """In standard coordinates. It follows how much the batch varies.

    Rounding follows the absolute size, so values far from their zero need a longer step.
    """
    domain, codomain = signature.domain, signature.output_space
    now = domain.fitted([targets.input])
    varies = now.has_scale & domain.scored
    size = float(np.sqrt(np.mean((now.scale / domain.scale)[varies] ** 2))) if varies.any() else 1
    outputs = codomain.means((targets.output / codomain.per_channel(codomain.scale)) ** 2)
    absolute = max(
        (now.rms / domain.scale)[domain.scored].max(), np.sqrt(outputs[..., codomain.scored].max())
    )
    step = 2 * float(np.sqrt(torch.finfo(dtype).eps * absolute / size))
    if step > _LONGEST_STEP:
        raise ModelError(
            f"a difference is lost in {dtype}: these values are {absolute / size:.2g} times as "
            "large as their variation; subtract their mean, or keep the model in float64"
        )
    return size * max(STEPS[dtype.itemsize], step)
