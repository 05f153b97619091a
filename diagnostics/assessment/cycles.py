"""Runs that have returned exactly to earlier states, and so need the model no longer."""

from dataclasses import dataclass
from typing import Any

from ...core.arrays import States
from ...core.tensors import beside
from ...problems.trajectory import Trajectory

# A cycle is kept only if it holds at most this many values, or a single step.
_HELD_VALUES = 2**24


@dataclass
class _KnownStep:
    result: States
    device: Any

    def __call__(self, states: States) -> States:
        return self.result


class CycleFinder:
    """Brent's search for a cycle, for a step that depends on nothing but the state."""

    def __init__(self, runs: Trajectory) -> None:
        self._runs = runs
        self._mark, self._marked_at = runs.space.filled(runs.states), 0
        self._period = 0
        self._cycle: list[States] = []

    def look(self) -> None:
        """Call this after each step. Once a whole cycle is known, the runs look their steps up."""
        runs = self._runs
        if not self._period:
            self._search()
        if len(self._cycle) < self._period:
            self._cycle.append(runs.states)
            if len(self._cycle) == self._period:
                last, device = runs.steps, runs.step_at(0).device
                known = [_KnownStep(states, device) for states in self._cycle]
                runs.step_at = lambda number: known[(number - last) % len(known)]

    def _search(self) -> None:
        states, step = self._runs.space.filled(self._runs.states), self._runs.steps
        self._mark, period = beside(self._mark, states), step - self._marked_at
        fits = period == 1 or period * len(states.reshape(-1)) <= _HELD_VALUES
        if fits and (states == self._mark).all():
            self._period = period
        elif step >= 2 * self._marked_at:
            self._mark, self._marked_at = states, step
