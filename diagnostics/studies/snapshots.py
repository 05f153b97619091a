"""The frames of one state's two runs that a rollout keeps, for pictures."""

from typing import Any

import numpy as np

from ...core.arrays import Array, State
from ...core.mesh import Mesh
from ...core.space import Space
from ...core.tensors import to_numpy
from ...core.trees import Tree
from ..audit.shown import geometry_of

_KEPT_VALUES, _KEPT_FRAMES = 2**17, 256
_KEPT_POINTS = {1: 512, 2: 128, 3: 32}


class Snapshots:
    """Evenly spaced frames. When it is full, every other one goes. A mesh keeps its nodes."""

    def __init__(self, space: Space, basis: str) -> None:
        self._space = space
        most = space.points if isinstance(space, Mesh) else _KEPT_POINTS[space.dimensions]
        thin = [slice(None, None, -(-n // most)) for n in space.shape]
        self._thin: Any = (..., *thin)
        self._stride = 1
        self._geometry = geometry_of(space, basis)
        axes = self._geometry["axes"] or [range(space.points)]
        self._axes = [list(axis[each]) for axis, each in zip(axes, thin, strict=True)]
        self._frames: dict[int, Array] = {}

    def add(self, step: int, model: State, true: State) -> None:
        if step % self._stride == 0:
            both = (self._space.filled(each, np.nan)[self._thin] for each in (model, true))
            self._frames[step] = np.array([*map(to_numpy, both)])
        if len(self._frames) > min(max(2 * _KEPT_VALUES // self._frames[0].size, 8), _KEPT_FRAMES):
            self._stride *= 2
            self._frames = {s: f for s, f in self._frames.items() if s % self._stride == 0}

    def frames(self) -> Tree:
        model, true = np.array([*self._frames.values()]).swapaxes(0, 1)
        found = {"step": [*self._frames], "axes": self._axes, "model": model, "true": true}
        return found | {"space": self._geometry}

    def of_channel(self, channel: int) -> Tree:
        """The first frame alone. A few numbers stay together, though each is a channel."""
        model, true = self._frames[0]
        if self._space.channels and self._space.points > 1:
            model, true = model[channel], true[channel]
        found = {"channel": channel, "axes": self._axes, "model": model, "true": true}
        return found | {"space": self._geometry}
