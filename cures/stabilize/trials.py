"""A model's runs, with and without a correction, from the starts of a few true runs."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from ...core.arrays import Array, States
from ...core.space import Space
from ...core.tensors import beside, is_tensor
from ...diagnostics.grades.motion import anomaly_errors, parts_of, sizes_of, yardsticks_of
from ...diagnostics.grades.noise import rounding_of, white_floor
from ...diagnostics.grades.physics import Kept, Violation, held_errors, violations
from ...diagnostics.grades.stability import ROUGHER, Extent, Range, extent_of, is_still_growing
from ...diagnostics.grades.summary import summary_of
from ...errors import RequestError
from .correction import Correction

_SCORED_STEPS, _NOISE_FRAMES = 100, 12
# A run this many half widths from the middle of the data's range is on its way to a blow-up.
_STRAYED = 3.0

# Gives the model's states after each step, and ends early if they are no longer finite.
Run = Callable[[Correction | None], Iterator[States]]


class Trials:
    """`runs` are the true ones, with the shape (runs, frames, *state)."""

    def __init__(self, space: Space, runs: Array, run: Run, free_steps: int) -> None:
        self.space, self.runs, self._run, self._free_steps = space, runs, run, free_steps
        self.summary = summary_of(space, runs)
        if not self.summary.motion.moves.any():
            raise RequestError("the true runs stay at rest, so they show nothing to stabilize by")
        self._yardsticks = yardsticks_of(space, self.summary.motion)
        self._scored_steps = min(runs.shape[1] - 1, _SCORED_STEPS)
        self._sent: Array | None = None

    def errors(self, correction: Correction | None, give_up_at: float = np.inf) -> Array:
        """At each step, the mean over the runs of the worst channel's error, capped at 1.

        The rest count as 1 once their mean is sure to pass `give_up_at`.
        """
        errors = np.ones(self._scored_steps)
        for index, states in enumerate(islice(self._run(correction), len(errors))):
            apart = parts_of(self.space, states - self._true(index + 1, states))
            of_runs = np.fmax.reduce(anomaly_errors(apart, self._yardsticks), axis=1)
            errors[index] = of_runs.clip(max=1).mean()
            if errors[: index + 1].sum() > give_up_at * len(errors):
                break
        return errors

    def _true(self, step: int, states: States) -> States:
        """The true frames beside the model's. They are sent to a device once, for all trials."""
        if not is_tensor(states):
            return self.runs[:, step]
        if self._sent is None:
            self._sent = beside(self.runs[:, : self._scored_steps + 1], states)
        return self._sent[:, step]

    def error_of_the_truth(self) -> float:
        """The error that the data's noise, in the start and in each frame, gives an exact model."""
        space, sample = self.space, self.runs[:1, -_NOISE_FRAMES:]
        floor = white_floor(space, sample, self.summary.pattern_spread)
        noise = np.maximum(rounding_of(space, sample), floor) / space.scale[space.scored]
        return float(np.sqrt(2) * np.fmax.reduce(noise / self._yardsticks[..., 0], axis=1).mean())

    def take_a_step(self) -> None:
        next(self._run(None), None)

    def violations(self, kept: Kept) -> list[Violation]:
        """How far the plain model breaks each law, as the physics grade measures it."""
        space, extents, held, mean = self.space, [], [], []
        for index, states in enumerate(islice(self._run(None), self._scored_steps)):
            errors = states - self._true(index + 1, states)
            extents.append(extent_of(space, states))
            held.append(held_errors(space, kept, errors))
            mean.append(parts_of(space, states - self._true(0, states))[..., 1])
        if not extents:
            return []
        extent, whole = Extent(*np.stack(extents, axis=1)), self._yardsticks[..., 1]
        return violations(space, kept, self.summary, extent, held / whole, mean / whole)

    def strays(self, correction: Correction | None) -> bool:
        """Whether a long run leaves the data's range, or gets much rougher than the data."""
        data, frames = Range.of(self.space, self.summary.extent), self.runs.shape[1]
        rates, step = self._growth_rates(data), 0
        for step, states in enumerate(islice(self._run(correction), self._free_steps), 1):
            extent = extent_of(self.space, states)
            excess = data.reach(extent).max() / _STRAYED, data.rougher(extent).max() / ROUGHER
            if (np.log(np.maximum(excess, 1)) > rates * max(step - frames, 0)).any():
                return True
        return step < self._free_steps

    def _growth_rates(self, data: Range) -> Array:
        """Of the range and of the roughness. True runs that still grew may go on growing so."""
        true, half = self.summary.extent, self.runs.shape[1] // 2
        if not is_still_growing(self.space, true, self._free_steps):
            return np.zeros(2)
        early = Range.of(self.space, Extent(*(each[: half + 1] for each in true)))
        growth = np.max([data.width / early.width, data.roughness / early.roughness], axis=1)
        # Peaks also rise by chance, or as waves steepen, and neither goes on for long.
        growth[0] = min(growth[0], self._growth_of_the_bulk(data))
        return np.log(growth) / half

    def _growth_of_the_bulk(self, data: Range) -> float:
        """The factor by which the runs' RMS grows in their second half, or their level moves."""
        space, tiny = self.space, np.finfo(float).tiny
        centre = space.per_channel(space.means(self.runs[:, 0]).mean(axis=0))
        sizes = np.array([sizes_of(space, run - centre) for run in self.runs])
        levels = np.array([space.means(run)[:, space.scored] for run in self.runs])
        drifts = 2 * np.abs(levels - levels[:, :1]) / data.width
        return float(np.exp(max(_sure_rise(np.log(sizes + tiny)), _sure_rise(np.log1p(drifts)))))


def _sure_rise(curves: Array) -> float:
    """The rise in the second half of curves (runs, frames, channels), beyond what chance gives.

    That is the rise of their mean less two standard errors, or that of a curve which never falls.
    """
    rises = curves[:, -1] - curves[:, curves.shape[1] // 2]
    of_the_mean = rises.mean(axis=0) - 2 * rises.std(axis=0) / np.sqrt(max(len(rises) - 1, 1))
    is_steady = (np.diff(curves, axis=1) >= 0).all(axis=1)
    return float(max(of_the_mean.max(), rises.max(where=is_steady, initial=0)))
