"""The one way from a file to values, for a state, a test set and runs."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.grid import Grid
from ..core.sphere import Sphere
from ..errors import AmbiguousStateError, StateError
from .choosing import choose, usable
from .domain import on_even_grid
from .files.opening import DataFile
from .hyperslab import Hyperslab, select
from .options import Options
from .state import BaseState
from .variables import (
    NEGLIGIBLE_IMAGINARY,
    Question,
    Variable,
    imaginary_share,
    listed,
    real_and_finite,
)

FIRST, LAST = slice(1), slice(-1, None)
_MOST_TRIED = 12


class Fields:
    """The chosen arrays of an open file, with the axes (sample, frame, channel, *space)."""

    def __init__(self, source: str | Path | bytes, options: Options) -> None:
        self.file, self._options = DataFile(source), options
        with self.file.reading():
            variables = usable(self.file.variables)
            try:
                self.slabs = _select(variables, options)
            except Question as question:
                choices = _working(variables, options, question)
                message = f"{question.doubt}; set variable to one of {listed(choices)}"
                raise AmbiguousStateError(message, "variable", choices) from None
        self.samples, self.frames, _, *self.points = self.slabs[0].shape
        self.names = tuple(name for slab in self.slabs for name in slab.channel_names)
        self.channels = len(self.names) if len(self.names) > 1 or options.channels else None
        self.notes = [note for slab in self.slabs for note in slab.notes]

    def read(self, samples: slice, frames: slice, where: str = "") -> np.ndarray:
        """Without the axis of channels, if there are none."""
        parts = []
        for slab, values in zip(self.slabs, self._stored(samples, frames), strict=True):
            if not (keep := self._is_complex) and (share := imaginary_share(values)) is not None:
                note = f"the imaginary part is at most {share:.2g} of the peak"
                self.notes += [f"Read complex values as real: {note}."] * (not where)
            parts.append(real_and_finite(values, slab.state.label + where, self.mask, keep))
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return whole if self.channels else whole[:, :, 0]

    def _stored(self, samples: slice, frames: slice) -> list[np.ndarray]:
        with self.file.reading():
            return [slab.values(samples, frames) for slab in self.slabs]

    @cached_property
    def _first(self) -> list[np.ndarray]:
        return self._stored(FIRST, FIRST)

    @cached_property
    def _is_complex(self) -> bool:
        """Only runs may be. One that starts from a real state shows it in its last frame."""
        if self._options.kind != "runs" or not any(map(np.iscomplexobj, self._first)):
            return False
        ends = *self._first, *self._stored(FIRST, LAST)
        return any((imaginary_share(each) or 0) >= NEGLIGIBLE_IMAGINARY for each in ends)

    @cached_property
    def mask(self) -> np.ndarray | None:
        """From the first state and the last. A NaN anywhere else is an error when it is read."""
        if self.samples * self.frames == 1 or not any(np.isnan(u).any() for u in self._first):
            return None
        ends = (np.concatenate(parts, axis=2) for parts in (self._first, self._stored(LAST, LAST)))
        missing = np.logical_and(*map(np.isnan, ends)).any(axis=(0, 1, 2))
        if missing.all() or not missing.any():
            return None
        self.notes.append(f"Masked {missing.sum():,} of {missing.size:,} points, which hold NaN.")
        return np.asarray(~missing)

    def placed(self, values: np.ndarray) -> BaseState:
        """On the audit's kind of grid. On a sphere, a mesh or a masked grid, nothing is moved."""
        slab, options, space = self.slabs[0], self._options, None
        if slab.sphere:
            space = Sphere(slab.sphere.lat, slab.sphere.lon, self.channels, self.mask)
        if slab.sphere or "node" in options.words:
            return BaseState(values, (*dict.fromkeys(self.notes),), space=space)
        regrid = options.regrid if self.mask is None else False
        with self.file.reading():
            state = on_even_grid(values, slab.positions, options.endpoint, regrid)
        if self.mask is not None:
            shape = state.values.shape[-len(self.points) :]
            mask = self.mask[tuple(map(slice, shape))]
            state = replace(state, space=Grid(shape, state.length or 1.0, self.channels, mask))
        return replace(state, notes=(*dict.fromkeys(self.notes), *state.notes))


def _select(variables: list[Variable], options: Options) -> list[Hyperslab]:
    if not any(one.path == options.variable for one in variables):
        options = options.without_suffixes()
    chosen = choose(variables, options)
    each = replace(options, channels=None) if len(chosen) > 1 else options
    slabs = [select(state, variables, each) for state in chosen]
    names = listed([state.path for state in chosen])
    if len({(one.shape[:2], one.shape[3:]) for one in slabs}) > 1:
        raise StateError(f"{names} differ in shape, so they are not the channels of one state")
    if options.channels not in (None, count := sum(one.shape[2] for one in slabs)):
        raise StateError(
            f"channels is {options.channels}, but {names} of shape {chosen[0].shape} gives "
            f"{count}; they must lie on the axis just before space or just after it"
        )
    return slabs


def _working(variables: list[Variable], options: Options, question: Question) -> list[str]:
    """The choices that lead to a state, with any that would ask again replaced by its answers."""
    if len(question.choices) > _MOST_TRIED:
        return question.choices
    working, failures = [], []
    for choice in question.choices:
        try:
            for slab in _select(variables, replace(options, variable=choice)):
                slab.state.line(slab.axes[-1] or 0)
            working.append(choice)
        except Question as further:
            is_new = choice not in further.choices and further.choices != question.choices
            working += _working(variables, options, further) if is_new else [choice]
        except AmbiguousStateError:
            working.append(choice)
        except StateError as failure:
            failures.append(failure)
    if not working:
        raise failures[0] from None
    return working
