"""The one training loop, for our networks and for users' modules."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from ...errors import ModelError
from ...interrupts import stop_requests

_AVERAGED_STEPS = 50

OnProgress: TypeAlias = Callable[[float], None]


class DivergedError(ModelError):
    """The loss is no longer finite."""


@dataclass(frozen=True)
class Duration:
    """How long a run may last. It ends at whichever limit comes first."""

    steps: int | None
    minutes: float | None

    def share(self, step: int, seconds: float) -> float:
        by_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(step / self.steps if self.steps else 0.0, by_time))


class TrainingLoop(ABC):
    """Steps of an optimiser, for which a subclass gives the gradient and the learning rates."""

    def __init__(
        self,
        weights: Sequence[Tensor],
        optimizers: Sequence[torch.optim.Optimizer],
        duration: Duration,
    ) -> None:
        self.weights = weights
        self.optimizers = optimizers
        self.duration = duration
        self.step = 0
        self.seconds = 0.0
        self.loss = 0.0
        self.is_within_a_step = False

    @abstractmethod
    def _gradient(self) -> float:
        """Leave this step's gradient in the weights, and return its loss."""

    @abstractmethod
    def _set_rates(self, done_after: float) -> None:
        """Set the learning rates for a step after which this share of the run is done."""

    @property
    def done(self) -> float:
        """The share of the run that is over: of its steps or of its minutes, whichever is more."""
        return self.duration.share(self.step, self.seconds)

    def steps(self) -> Generator[int, None, None]:
        """Yield after each step. Ctrl-C is held back until then."""
        with stop_requests() as stop:
            while self.done < 1:
                self.is_within_a_step = True
                self._advance()
                self.is_within_a_step = False
                yield self.step
                if stop.is_set():
                    raise KeyboardInterrupt

    def _advance(self) -> None:
        start = time.perf_counter()
        loss = self._gradient()
        if not math.isfinite(loss):
            raise DivergedError(f"the loss is {loss} at step {self.step}; lower the learning rate")
        seconds = self.seconds + time.perf_counter() - start
        self._set_rates(self.duration.share(self.step + 1, seconds))
        for optimizer in self.optimizers:
            optimizer.step()
        self.step += 1
        self.loss += (loss - self.loss) / min(self.step, _AVERAGED_STEPS)
        self.seconds += time.perf_counter() - start
