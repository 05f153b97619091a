"""What the truth has answered for one card, kept for the cards of other models."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core.arrays import State
from .true_runs import TrueRuns


@dataclass
class Solved:
    """It holds for one test set and one length of forecast."""

    # Why the truth is not to be asked for its gradients, if it is not.
    no_gradients: str | None = None
    runs: TrueRuns | None = None
    # By the argument that varies, and the case.
    gradients: dict[tuple[str, int], State] = field(default_factory=dict)
    # What these took, which a later card is spared.
    seconds: float = 0.0

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
