"""A difference between two nearby outputs needs every digit of float32."""

import numpy as np
import torch

from ...errors import ModelError
from ..external.autocast import WithoutAutocast as WithoutAutocast
from ..signature import Signature
from .tangent_term import STEPS
from .true_tangents import Targets

# Over the states' scale. A longer step measures a secant.
_LONGEST_STEP = 0.3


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
