"""Fine-tuning on outputs and tangents, which ends on the best weights that it met."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor, nn

from ...errors import ModelError
from ...interrupts import stop_requests

# The tangent term's weight, for states of size 1.
WEIGHT = 0.5
_CHECKS = 8
_WARM_UP = 0.05
# A tensor moves by this share of its own RMS in a step, in a run of `_LONG_RUN` steps or more.
_RELATIVE_RATE, _LONG_RUN = 0.1, 2000

OnProgress: TypeAlias = Callable[[float], None]


@dataclass(frozen=True)
class Budget:
    """Ends at whichever comes first."""

    steps: int | None
    minutes: float | None

    def done(self, step: int, seconds: float) -> float:
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(step / self.steps if self.steps else 0.0, by_time))


def rate_share(steps: float) -> float:
    """A short run has no time to undo the noise of a high rate."""
    return min(1.0, math.sqrt(steps / _LONG_RUN))


def descend(
    modules: Sequence[nn.Module], loss: Callable[[], Tensor], budget: Budget, rate: float | None
) -> Iterator[float]:
    """Yield the share of the budget that is used. Without a `rate`, each tensor has its own."""
    weights = [each for module in modules for each in module.parameters() if each.requires_grad]
    sizes = [float(each.detach().abs().square().mean().sqrt()) for each in weights]
    floor = 0.3 * sorted(sizes)[len(sizes) // 2] or 1e-2  # a tensor of zeros must move too
    ceiling = 3 * floor / 0.3  # and a norm's gains of 1 must not outrun the rest
    groups = [
        {"params": [each], "peak": rate or _RELATIVE_RATE * min(max(size, floor), ceiling)}
        for each, size in zip(weights, sizes, strict=True)
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99))
    start, step, done = time.perf_counter(), 0, 0.0
    while done < 1:
        optimizer.zero_grad()
        if not (value := loss()).requires_grad:
            raise ModelError(
                "no gradient reaches this model's weights; remove its no_grad or detach"
            )
        if not value.isfinite():
            return
        torch.autograd.backward(value)
        before, step = done, step + 1
        done = budget.done(step, time.perf_counter() - start)
        share = min(1.0, done / _WARM_UP, (1 - before) / 0.8) * (
            1 if rate else rate_share(step / done)
        )
        for group in optimizer.param_groups:
            group["lr"] = share * group["peak"]
        optimizer.step()
        yield done


def keep_best(
    modules: Sequence[nn.Module],
    run: Iterator[float],
    score: Callable[[], float],
    on_progress: OnProgress,
) -> tuple[int, int]:
    """Leave the modules at the lowest score met, which may be their first one.

    Returns the steps taken, and the step whose weights were kept.
    """

    trained = [each for module in modules for each in module.parameters()]

    def weights() -> list[Tensor]:
        return [each.detach().clone() for each in trained]

    best, checks, step = (score(), 0, weights()), 0, 0
    with stop_requests() as stop:
        for step, done in enumerate(run, 1):
            on_progress(done)
            if (stopped := stop.is_set()) or int(done * _CHECKS) > checks:
                checks = int(done * _CHECKS)
                best = (now, step, weights()) if (now := score()) < best[0] else best
            if stopped:
                warnings.warn(f"stopped at step {step}, with the best weights so far", stacklevel=1)
                break
    with torch.no_grad():
        for each, kept in zip(trained, best[2], strict=True):
            each.copy_(kept)
    return step, best[1]
