"""One summary of the true runs: how they move, what range they fill, and what stays as it is."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, State, States
from ...core.space import Space
from .motion import WINDOW, Motion, MotionSums, parts_of
from .stability import Extent, extent_of


@dataclass(frozen=True)
class Summary:
    # Each run's largest, over its windows.
    motion: Motion
    # With the shape (frames, runs, channels).
    extent: Extent
    # For each run and channel, how far its spatial mean ever is from the first one.
    drift: Array
    # For each value of a state, how far it ever is from its run's first one, in the user's units.
    change: State
    # Over all the runs and frames.
    mean_map: State
    # Each channel's standard deviation, in the user's units.
    spread: Array
    # That of its pattern about the mean map.
    pattern_spread: Array


class Summing:
    """A summary in the making. It takes runs frame by frame, so that none has to be held."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._origin: State | None = None
        self._motions: list[Motion] = []
        self._drifts: list[Array] = []
        self._extents: list[list[Extent]] = []
        self._change = np.zeros(space.state_shape)
        self._sum = np.zeros(space.state_shape)
        self._squares = np.zeros((int(space.scored.sum()), 2))
        self._count = 0

    def begin(self, first: States) -> None:
        if self._origin is None:
            self._origin = first[0]
        else:
            self._end_window()
        self._first = first
        self._window = MotionSums(self._space, first)
        self._motions.append(self._window.motion())
        self._drifts.append(np.zeros((len(first), len(self._squares))))
        self._extents.append([])
        self._count_in(first)

    def add(self, states: States) -> None:
        space = self._space
        moved = space.filled(states - self._first)
        self._drifts[-1] = np.maximum(self._drifts[-1], parts_of(space, moved)[..., 1])
        self._change = np.maximum(self._change, np.abs(moved).max(axis=0))
        self._count_in(states)
        self._window.add(states[None])
        if self._window.frames > WINDOW:
            self._end_window()
            self._window = MotionSums(space, states)

    def _count_in(self, states: States) -> None:
        space = self._space
        self._extents[-1].append(extent_of(space, states))
        # Sums are taken about one of the states, so that a large fixed pattern cancels first.
        about = space.filled(states - self._origin)
        self._sum += about.sum(axis=0)
        self._squares += (parts_of(space, about) ** 2).sum(axis=0)
        self._count += len(states)

    def _end_window(self) -> None:
        self._motions[-1] = self._motions[-1].or_larger(self._window.motion())

    def summary(self) -> Summary:
        assert self._origin is not None, "no run has begun"
        self._end_window()
        space = self._space
        frames = min(map(len, self._extents))
        extents = np.concatenate([np.array(each[:frames]) for each in self._extents], axis=2)
        offset = self._sum / self._count
        mean_map = space.filled(self._origin + offset)
        variances = np.maximum(self._squares / self._count - parts_of(space, offset) ** 2, 0)
        spread = np.sqrt(variances.sum(axis=-1) + parts_of(space, mean_map)[:, 0] ** 2)
        scale = space.scale[space.scored]
        return Summary(
            motion=Motion(*np.concatenate(self._motions, axis=1)),
            extent=Extent(*extents.swapaxes(0, 1)),
            drift=np.concatenate(self._drifts),
            change=self._change,
            mean_map=mean_map,
            spread=scale * np.where(spread > 0, spread, 1),
            pattern_spread=scale * np.sqrt(variances[:, 0 if space.points > 1 else 1]),
        )


def summary_of(space: Space, runs: Array) -> Summary:
    """The summary of runs of the shape (runs, frames, *state)."""
    summing = Summing(space)
    summing.begin(runs[:, 0])
    for frame in range(1, runs.shape[1]):
        summing.add(runs[:, frame])
    return summing.summary()
