"""The settings of a repair, and the optimiser for a user's own modules."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import ModelError
from ..header import Header
from .loop import Duration, TrainingLoop
from .shortlist import Candidate, Shortlist

# The tangent term's weight, for states of size 1.
WEIGHT = 0.5
_WARM_UP = 0.05
# A tensor moves by this share of its own RMS in a step, in a run of `_LONG_RUN` steps or more.
_RELATIVE_RATE, _LONG_RUN = 0.1, 2000


@dataclass(frozen=True)
class RepairSettings:
    """The arguments of `repair`. Its minutes count from when this was made."""

    steps: int | None = None
    minutes: float | None = None
    weight: float | None = None
    rate: float | None = None
    varied_states: bool = False
    constrained: bool = False
    compiled: bool = False
    seed: int = 0
    white_share: float = 0.5
    run_share: float = 0.5
    control: bool = False
    free_steps: int | None = None
    _start: float = field(default_factory=lambda: time.perf_counter())

    @property
    def seconds_left(self) -> float:
        return 60 * (self.minutes or math.inf) - (time.perf_counter() - self._start)

    def lasting(self, seconds: float) -> "RepairSettings":
        """For a run that starts now. It always takes one step."""
        minutes = max(seconds, 1e-3) / 60 if seconds < math.inf else None
        return replace(self, minutes=minutes, _start=time.perf_counter())

    @property
    def duration(self) -> Duration:
        """What is left."""
        return Duration(self.steps, self.lasting(self.seconds_left).minutes)


@dataclass(frozen=True)
class Trained:
    """A run that is over, whose weights are still to be chosen."""

    # As the user gets it, and as an audit takes it.
    model: Any
    declared: Any
    shortlist: Shortlist
    # The record of the run, with a checkpoint's header, for the candidate that is loaded.
    describe: Callable[[Candidate], tuple[dict[str, Any], Header | None]]


def rate_share(steps: float) -> float:
    """A short run has no time to undo the noise of a high rate."""
    return min(1.0, math.sqrt(steps / _LONG_RUN))


class FineTuner(TrainingLoop):
    """Adam on a user's modules. Without a `rate`, each tensor has its own."""

    def __init__(
        self,
        modules: Sequence[nn.Module],
        loss: Callable[[], Tensor],
        duration: Duration,
        rate: float | None,
    ) -> None:
        weights = [each for m in modules for each in m.parameters() if each.requires_grad]
        sizes = [float(each.detach().abs().square().mean().sqrt()) for each in weights]
        floor = 0.3 * sorted(sizes)[len(sizes) // 2] or 1e-2  # a tensor of zeros must move too
        ceiling = 3 * floor / 0.3  # and a norm's gains of 1 must not outrun the rest
        groups = [
            {"params": [each], "peak": rate or _RELATIVE_RATE * min(max(size, floor), ceiling)}
            for each, size in zip(weights, sizes, strict=True)
        ]
        super().__init__(weights, [torch.optim.Adam(groups, betas=(0.9, 0.99))], duration)
        self._loss, self._rate = loss, rate

    def _gradient(self) -> float:
        self.optimizers[0].zero_grad()
        if not (value := self._loss()).requires_grad:
            raise ModelError(
                "no gradient reaches this model's weights; remove its no_grad or detach"
            )
        torch.autograd.backward(value, inputs=self.weights)
        return value.item()

    def _set_rates(self, done_after: float) -> None:
        share = min(1.0, done_after / _WARM_UP, (1 - self.done) / 0.8)
        share *= 1 if self._rate else rate_share((self.step + 1) / done_after)
        for group in self.optimizers[0].param_groups:
            group["lr"] = share * group["peak"]
