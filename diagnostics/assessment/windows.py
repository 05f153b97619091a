"""The stretches of the true and the free runs whose statistics are compared."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, States
from ...core.space import Space
from ...core.tensors import beside, to_numpy
from ...problems.surrogate import Surrogate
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

# A window holds about this many values, in the first number of frames to the second.
_HELD_VALUES, _FRAMES = 2**23, (16, 256)
# Too few runs get no grade, so their window serves only the figure.
_DRAWN_FRAMES = 4


class Watch:
    """Some frames of the first few runs, kept from the step after `start` for `steps` steps."""

    def __init__(self, space: Space, runs: int, start: int, steps: int) -> None:
        self._space, self.end = space, start + steps
        self.runs = min(runs, max(LEAST_RUNS, _HELD_VALUES // (2 * _FRAMES[0] * space.size)))
        least = _FRAMES[0] if runs >= LEAST_RUNS else _DRAWN_FRAMES
        count = min(
            steps, int(np.clip(_HELD_VALUES // (self.runs * space.size), least, _FRAMES[1]))
        )
        # Drawn at random, since an even stride could keep time with a cycle.
        self._steps = {*(start + 1 + np.random.default_rng(0).choice(steps, count, replace=False))}
        self._frames = np.empty((self.runs, count, *space.state_shape))
        self._changes: list[Array] = []

    def add(self, step: int, before: States, states: States) -> None:
        if step in self._steps:
            states = states[: self.runs]
            self._frames[:, len(self._changes)] = to_numpy(states)
            self._changes.append(
                sizes_of(self._space, states - beside(before[: self.runs], states))
            )

    def window(self) -> Window | None:
        """The kept frames, or None if the runs ended too soon."""
        if not self._changes or len(self._changes) < len(self._steps):
            return None
        return Window(self._frames, np.stack(self._changes, axis=1))


class Windows:
    """The true window, and the free run's: its end if the truth has settled, and else its start."""

    def __init__(
        self,
        surrogate: Surrogate,
        cases: Array,
        recorded: int,
        free_steps: int,
        stationary: bool | None,
    ) -> None:
        problem = surrogate.problem
        self._surrogate, self._cases, self._space = surrogate, cases, problem.domain
        self._recorded, self._free_steps, self._stationary = recorded, free_steps, stationary
        is_pod = problem.weighting.basis_name == "pod"  # whose columns mix the channels
        self._basis = problem.domain.basis() if is_pod else problem.weighting.basis
        self.is_settled = bool(stationary) and free_steps > 1
        self.steps = min(recorded, free_steps // 2 if self.is_settled else free_steps)
        self.runs = len(cases)

    def follow_the_truth(self) -> Iterator[float]:
        """Set `true` and `watch`, and yield the share that is done."""
        problem, space, steps = self._surrogate.problem, self._space, self.steps
        watch = Watch(space, self.runs, self._recorded - steps if self.is_settled else 0, steps)
        cases, self.runs = self._cases[: watch.runs], watch.runs
        runs = self._surrogate.true_trajectory(cases)
        runs.on_device = True
        before = runs.frame
        for frame in runs.until(watch.end):
            watch.add(runs.steps, before, frame)
            before = frame
            yield runs.steps / watch.end
        self.true = watch.window()
        # What a forcing does after the data has ended is not known.
        if self.true and self._stationary is None and not problem.cases.inputs.change_in_time:
            self.is_settled = has_settled(space, self._basis, self.true, steps, self._free_steps)
        start = self._free_steps - steps if self.is_settled else 0
        self.watch = Watch(space, self.runs, start, steps)

    def statistics(self, window: Window) -> Statistics:
        return statistics_of(self._space, self._basis, window)

    def differences(self, true: Statistics, model: Window, noise: Array) -> dict[str, Difference]:
        """The differences with or without noise, since a model may carry its start's along."""
        tried = [
            differences(self.statistics(each), true)
            for each in (model, model.with_noise(self._space, noise))
        ]
        return min(tried, key=lambda found: sum(each.error.sum() for each in found.values()))
