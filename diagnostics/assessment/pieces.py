"""The runs that a card follows, and where along them its forecasts begin."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...problems.predictions import SavedPredictions
from ...problems.problem import Problem
from ...problems.references.reference import Reference
from ...problems.surrogate import Surrogate

_ENOUGH_RUNS, _LEAST_FRAMES, _MOST_STARTS = 16, 100, 4


@dataclass(frozen=True)
class Pieces:
    """The true runs. A few long ones are cut up, so that statistics have enough samples."""

    # Its problem has one case for each piece.
    surrogate: Surrogate
    # How far each can be followed.
    steps: int

    @classmethod
    def of(cls, surrogate: Surrogate, forecast_steps: int) -> "Pieces":
        problem, reads = surrogate.problem, surrogate.framing.reads
        recorded = problem.definition.recorded_steps(reads)
        if recorded is None:
            steps = forecast_steps
            if isinstance(problem.truth, Reference):
                steps = problem.truth.contents.frames - reads + 1
            return cls(surrogate.on(problem.from_the_start()), steps)
        if isinstance(surrogate, SavedPredictions):  # they cannot start again in mid-run
            return cls(surrogate.on(problem.from_the_start()), recorded)
        frames = recorded + reads
        most = frames // max(_LEAST_FRAMES, forecast_steps + reads)
        count = max(1, min(most, math.ceil(_ENOUGH_RUNS / problem.definition.run_count)))
        firsts = np.linspace(0, frames - frames // count, count).astype(int)
        return cls(surrogate.on(problem.from_the_start(firsts)), frames // count - reads)

    @property
    def problem(self) -> Problem:
        return self.surrogate.problem

    @property
    def cases(self) -> Array:
        return np.arange(len(self.problem.cases))

    @property
    def runs(self) -> Array:
        """For each piece, the number of the user's run that it comes from."""
        return self.problem.cases.rows

    @property
    def first_frames(self) -> Array:
        return self.problem.cases.frames

    @property
    def forced_steps(self) -> Array:
        """For each piece, the steps until a forcing ends. They are infinite if there is none."""
        forced_frames = self.problem.cases.inputs.frames - self.first_frames
        return forced_frames - self.surrogate.framing.reads + 1

    def forecast_starts(self, recorded: int, steps: int) -> list[int]:
        """Where forecasts begin: evenly from the start to the last place with `steps` left."""
        if isinstance(self.surrogate, SavedPredictions):
            return [0]
        count = min(_MOST_STARTS, math.ceil(recorded / steps))
        return [int(each) for each in np.linspace(0, max(recorded - steps, 0), max(count, 1))]
