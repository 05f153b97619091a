"""One step of a study under way. It works in slices of time, so that it can be watched."""

import time
from collections.abc import Callable

import numpy as np

from ..problem.setup import Setup
from ..sections import plain
from .study import WHOLE, Progress, Reading


class Run:
    def __init__(self, progress: Progress, setup: Setup) -> None:
        self.setup, self._progress = setup, progress
        self._reading: Callable[[], Reading] | None = None
        self.ticks = 0
        self._started = self._shown = time.monotonic()

    def advance(self, seconds: float) -> bool:
        """Work for about this long. Returns whether the step is finished."""
        deadline = time.monotonic() + seconds
        with self.setup.running(), np.errstate(all="ignore"):
            for reading in self._progress:
                if isinstance(reading, float):
                    self.ticks = min(int(WHOLE * reading), WHOLE - 1)
                else:
                    self.ticks, self._reading = self.ticks + 1, reading or self._reading
                if time.monotonic() > deadline:
                    return False
        return True

    def is_worth_showing(self) -> bool:
        """Ever more rarely, since a reading grows with the run and its cost must not."""
        now = time.monotonic()
        if due := now - self._shown > (now - self._started) / 8:
            self._shown = now
        return due

    def reading(self) -> Reading | None:
        """What has been measured so far, in JSON's own types."""
        if self._reading is None:
            return None
        with np.errstate(all="ignore"):
            reading: Reading = plain(self._reading())
        return reading | {"assumptions": [*self.setup.assumptions, *self.setup.sample.notes]}
