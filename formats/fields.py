"""The one way from a file to values, for a state, a test set and runs."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import AmbiguousStateError, StateError
from .choosing import choose, usable
from .coordinates import dated
from .files.opening import DataFile
from .hyperslab import Hyperslab, select
from .options import Options
from .variables import (
    NEGLIGIBLE_IMAGINARY,
    Question,
    Variable,
    imaginary_share,
    listed,
    real_and_finite,
)

_MOST_TRIED = 12


class Fields:
    """The chosen arrays of an open file, with the axes (sample, frame, channel, *space)."""

    def __init__(self, source: str | Path | bytes, options: Options) -> None:
        self.file = DataFile(source)
        self.options = options
        with self.file.reading():
            variables = usable(dated(self.file.variables))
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

    def read(
        self, sample: int | None, frames: slice, mask: np.ndarray | None, where: str = ""
    ) -> np.ndarray:
        """Some frames of one sample or of all, without the axis of channels if there are none.

        They must be finite where `mask` is true. `where` names the place in an error.
        """
        parts = []
        channel = 0
        masks = np.broadcast_to(True if mask is None else mask, (len(self.names), *self.points))
        for slab in self.slabs:
            with self.file.reading():
                values = slab.values(sample, frames)
                self._check_written(slab, values, range(self.frames)[frames], where)
            if not (where or self._is_complex) and (share := imaginary_share(values)) is not None:
                note = f"the imaginary part is at most {share:.2g} of the peak"
                self.notes.append(f"Read complex values as real: {note}.")
            own = None if mask is None else masks[channel : channel + slab.shape[2]]
            channel += slab.shape[2]
            parts.append(real_and_finite(values, slab.state.label + where, own, self._is_complex))
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return whole if self.channels else whole[:, :, 0]

    def frame(self, sample: int, frame: int) -> np.ndarray:
        """One state as it is stored, with the axes (channel, *space)."""
        with self.file.reading():
            parts = [slab.values(sample, slice(frame, frame + 1))[0, 0] for slab in self.slabs]
        return np.concatenate(parts)

    @cached_property
    def _is_complex(self) -> bool:
        """Whether the values are kept complex, which only runs may be."""
        if self.options.kind != "runs":
            return False
        first = self.frame(0, 0)
        if not np.iscomplexobj(first):
            return False
        # A run that starts from a real state shows it in its last frame.
        ends = first, self.frame(0, self.frames - 1)
        return any((imaginary_share(each) or 0) >= NEGLIGIBLE_IMAGINARY for each in ends)

    def _check_written(
        self, slab: Hyperslab, values: np.ndarray, frames: range, where: str
    ) -> None:
        """Refuse a frame that holds only zarr's fill value, which is how a lost chunk reads."""
        if (fill := slab.state.fill_value) is None:
            return

        def blank(values: np.ndarray) -> np.ndarray:
            return np.asarray(np.isclose(values, fill, atol=0).all(tuple(range(3, values.ndim))))

        lost = blank(values)
        if self.options.kind == "runs" and frames[0] == 0 and self.frames > 1:
            lost[:, 0] = False  # a run may start from rest
        if lost.any() and len(self.names) > 1:  # and one of its fields may stay at rest
            at_rest = blank(slab.values(0, slice(-1, None)))
            lost &= ~at_rest | (self.frame(0, self.frames - 1) == fill).all()
        if lost.any():
            sample, frame, _ = np.argwhere(lost)[0]
            place = f"index {frame}" if where else f"sample {sample}, frame {frame}"
            raise StateError(
                f"{slab.state.label}{where} holds only its fill value, {fill:g}, at {place}, so a "
                "chunk may be lost; if these are its values, save it with NaN as the fill value"
            )


def _select(variables: list[Variable], options: Options) -> list[Hyperslab]:
    if not any(one.path == options.variable for one in variables):
        options = options.without_suffixes()
    chosen = choose(variables, options)
    each = replace(options, channels=None) if len(chosen) > 1 else options
    slabs = [select(state, variables, each) for state in chosen]
    names = listed([state.path for state in chosen])
    if len({(one.shape[:2], one.shape[3:]) for one in slabs}) > 1:
        raise StateError(f"{names} differ in shape, so they are not the channels of one state")
    orders = {tuple(one.state.role(axis.index) for axis in one.space) for one in slabs}
    if len({order for order in orders if all(order)}) > 1:
        raise StateError(f"{names} store space in different orders, so their points do not match")
    count = sum(one.shape[2] for one in slabs)
    if options.channels not in (None, count):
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
                slab.state.line(slab.space[-1].index)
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
