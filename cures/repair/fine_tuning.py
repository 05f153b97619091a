"""The optimiser for a user's own modules."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...errors import ModelError
from ...models.training.loop import Duration, TrainingLoop

# The shares of a run in which the rate rises, and in which it falls to zero.
_WARM_UP, _DECAY = 0.05, 0.8
# A tensor moves by this share of its own RMS in a step, in a run of `_LONG_RUN` steps or more.
_RELATIVE_RATE, _LONG_RUN = 0.1, 2000
# Its RMS counts as within these multiples of the median tensor's, so that a tensor of zeros moves
# too, and a norm's gains of 1 do not outrun the rest.
_SMALLEST, _LARGEST = 0.3, 3.0


def rate_share(steps: float) -> float:
    """The share of the full rate for a run. A short one has no time to undo a high rate's noise."""
    return min(1.0, math.sqrt(steps / _LONG_RUN))


class FineTuner(TrainingLoop):
    """Adam on a user's weights. Without a `rate`, each tensor has its own."""

    def __init__(
        self,
        weights: Sequence[Tensor],
        loss: Callable[[], Tensor],
        duration: Duration,
        rate: float | None,
    ) -> None:
        sizes = [float(each.detach().abs().square().mean().sqrt()) for each in weights]
        median = sorted(sizes)[len(sizes) // 2] or 0.03
        groups = []
        for tensor, size in zip(weights, sizes, strict=True):
            counted = min(max(size, _SMALLEST * median), _LARGEST * median)
            groups.append({"params": [tensor], "peak": rate or _RELATIVE_RATE * counted})
        super().__init__(weights, [torch.optim.Adam(groups, betas=(0.9, 0.99))], duration)
        self._loss = loss
        self._rate = rate

    def _gradient(self) -> float:
        self.optimizers[0].zero_grad()
        loss = self._loss()
        if not loss.requires_grad:
            raise ModelError(
                "no gradient reaches this model's weights; remove its no_grad or detach"
            )
        torch.autograd.backward(loss, inputs=self.weights)
        return loss.item()

    def _set_rates(self, done_after: float) -> None:
        share = min(1.0, done_after / _WARM_UP, (1 - self.done) / _DECAY)
        if not self._rate:
            share *= rate_share((self.step + 1) / done_after)
        for group in self.optimizers[0].param_groups:
            group["lr"] = share * group["peak"]
