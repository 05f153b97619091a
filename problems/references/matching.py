"""Finding a user's states among those of a reference, also after rounding to float32."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.operator import Held
from ..cases import Cases, Indices
from .table import name_of

_SINGLE_ROUNDING, _ROUNDING = 2e-7, 1e-12


def arguments_of(cases: Cases, indices: Indices) -> Held:
    """The arguments of the solver's first call for these cases, as the user would give them."""
    some = cases.subset(indices)
    state = None if cases.varied else cases.space.as_given(some.stack())
    return Held(cases.inputs.at(some.rows, some.frames), state)


def as_point(arguments: Held) -> Array:
    """All the arguments as one real vector: the state, and then by name. NaN counts as 0."""
    parts = [] if arguments.state is None else [np.ravel(arguments.state)]
    parts += [np.ravel(arguments.inputs[name]) for name in sorted(arguments.inputs)]
    real = [p.astype("<c16").view("<f8") if np.iscomplexobj(p) else p.astype("<f8") for p in parts]
    return np.nan_to_num(np.concatenate(real), posinf=0, neginf=0) + 0.0


class Points:
    """Stored points, among which another is found if it differs by no more than rounding."""

    def __init__(self, points: Sequence[Array]) -> None:
        self._points = points
        self._exactly = {name_of(point): index for index, point in enumerate(points)}

    def find(self, point: Array) -> int | None:
        if (index := self._exactly.get(name_of(point))) is not None:
            return index
        if not self._points or any(each.shape != point.shape for each in self._points):
            return None
        sizes = np.abs(self._points[:64]).max(axis=0)
        allowed = _SINGLE_ROUNDING * np.abs(point) + _ROUNDING * sizes + 1e-300
        with np.errstate(over="ignore"):
            apart = [(np.abs(each - point) / allowed).max() for each in self._points]
        return int(np.argmin(apart)) if min(apart) <= 1 else None
