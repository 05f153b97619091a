"""The runs that a card follows, and where along them its forecasts begin."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..problem.setup import Setup
from ..studies.trajectories import recorded_steps

_ENOUGH_RUNS, _LEAST_FRAMES, _MOST_STARTS = 16, 100, 4


@dataclass(frozen=True)
class Pieces:
    """The true runs. A few long ones are cut up, so that statistics have enough samples."""

    # It has one case for each piece.
    setup: Setup
    # How far each can be followed.
    steps: int

    @classmethod
    def of(cls, setup: Setup, forecast_steps: int) -> "Pieces":
        whole, reads = setup.from_the_start(), setup.framing.reads
        if (recorded := recorded_steps(setup.request, setup.framing)) is None:
            held = setup.own_truth and setup.own_truth.stored_frames
            return cls(whole, held - reads + 1 if held else forecast_steps)
        frames = recorded + reads
        most = frames // max(_LEAST_FRAMES, forecast_steps + reads)
        count = max(1, min(most, -(-_ENOUGH_RUNS // len(whole.sample))))
        firsts = np.linspace(0, frames - frames // count, count).astype(int)
        return cls(setup.from_the_start(firsts), frames // count - reads)

    @property
    def cases(self) -> Array:
        return np.arange(len(self.setup.sample))

    @property
    def runs(self) -> Array:
        """For each piece, the number of the user's run that it comes from."""
        return self.setup.sample.rows(self.cases)[0]

    @property
    def first_frames(self) -> Array:
        return self.setup.sample.rows(self.cases)[1]

    @property
    def forced_steps(self) -> Array:
        """For each piece, the steps until a forcing ends. They are infinite if there is none."""
        return self.setup.inputs.frames - self.first_frames - self.setup.framing.reads + 1


def forecast_starts(recorded: int, steps: int) -> list[int]:
    """Spread evenly, from the start of a record to the last place that leaves `steps` steps."""
    count = min(_MOST_STARTS, -(-recorded // steps))
    return [int(each) for each in np.linspace(0, max(recorded - steps, 0), max(count, 1))]
