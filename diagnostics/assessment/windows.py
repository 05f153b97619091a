"""The stretches of the true and the free runs whose statistics are compared."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, States
from ...core.space import Space
from ...core.tensors import beside, to_numpy
from ..grades.motion import sizes_of
from ..grades.statistics import (
    LEAST_RUNS,
    Difference,
    Statistics,
    Window,
    differences,
    has_settled,
    statistics_of,
)
from ..problem.setup import Setup
from ..studies.trajectories import first_frames, true_side

# A window holds about this many values, in the first number of frames to the second.
_HELD_VALUES, _FRAMES = 2**23, (16, 256)


class Watch:
    """Keeps the frames of the first few runs, from the step after `start` for `steps` steps."""

    def __init__(self, space: Space, runs: int, start: int, steps: int) -> None:
        self._space, self.end = space, start + steps
        self.runs = min(runs, max(LEAST_RUNS, _HELD_VALUES // (2 * _FRAMES[0] * space.size)))
        count = min(steps, int(np.clip(_HELD_VALUES // (self.runs * space.size), *_FRAMES)))
        # Drawn at random, since an even stride could keep time with a cycle.
        self._steps = {*(start + 1 + np.random.default_rng(0).choice(steps, count, replace=False))}
        self._frames: list[States] = []
        self._changes: list[Array] = []

    def add(self, step: int, before: States, states: States) -> None:
        if step in self._steps:
            states = states[: self.runs]
            self._frames.append(np.array(to_numpy(states)))
            self._changes.append(
                sizes_of(self._space, states - beside(before[: self.runs], states))
            )

    def window(self) -> Window | None:
        """None if the runs ended before it did."""
        if not self._frames or len(self._frames) < len(self._steps):
            return None
        return Window(np.stack(self._frames, axis=1), np.stack(self._changes, axis=1))


class Windows:
    """The end of the free run is compared with true runs that have settled, and else its start."""

    def __init__(
        self, setup: Setup, cases: Array, recorded: int, free_steps: int, stationary: bool | None
    ) -> None:
        self._setup, self._cases, self._space = setup, cases, setup.domain
        self._recorded, self._free_steps, self._stationary = recorded, free_steps, stationary
        is_pod = setup.weighting.basis_name == "pod"  # whose columns mix the channels
        self._basis = setup.domain.basis() if is_pod else setup.weighting.basis
        self.is_settled = bool(stationary) and free_steps > 1
        self.steps = min(recorded, free_steps // 2 if self.is_settled else free_steps)
        self.runs = len(cases)

    def follow_the_truth(self) -> Iterator[float]:
        """Yields the share that is done, and then sets `true` and `watch`."""
        setup, space, steps = self._setup, self._space, self.steps
        watch = Watch(space, self.runs, self._recorded - steps if self.is_settled else 0, steps)
        cases, self.runs = self._cases[: watch.runs], watch.runs
        side = true_side(setup, cases, first_frames(setup, cases))
        while side.steps < watch.end:
            before = side.states
            if not side.advance():
                break
            watch.add(side.steps, before, side.states)
            yield side.steps / watch.end
        self.true = watch.window()
        # What a forcing does after the data has ended is not known.
        if self.true and self._stationary is None and not setup.inputs.change_in_time:
            self.is_settled = has_settled(space, self._basis, self.true, steps, self._free_steps)
        start = self._free_steps - steps if self.is_settled else 0
        self.watch = Watch(space, self.runs, start, steps)

    def statistics(self, window: Window) -> Statistics:
        return statistics_of(self._space, self._basis, window)

    def differences(self, true: Statistics, model: Window, noise: Array) -> dict[str, Difference]:
        """A model may carry its start's noise along, so it is tried with more noise and without."""
        tried = [
            differences(self.statistics(each), true)
            for each in (model, model.with_noise(self._space, noise))
        ]
        return min(tried, key=lambda found: sum(each.error.sum() for each in found.values()))
