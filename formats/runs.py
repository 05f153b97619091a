"""A data set of runs, which stays in its files until it is used."""

import math
import os
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.grid import Grid
from ..core.space import Space
from ..errors import StateError
from .choosing import by_number
from .fields import Fields
from .files.opening import files_of
from .names import space_rank
from .options import Options
from .placing import mask_of, placed
from .timeline import Record, time_step, unbroken
from .variables import ALL, counted

# So many files of a folder stay open.
_OPEN_FILES = 16


def read_runs(
    path: str | Path | bytes,
    *,
    variable: str | None = None,
    layout: str | None = None,
    dimensions: int | None = None,
    channels: int | None = None,
    endpoint: bool | None = None,
    space: Space | None = None,
) -> "Runs":
    """Open a data set of runs. Its values stay as they are stored, and are read only when used.

    Args:
        path: A file, its bytes, a zarr store, or a folder of files. Files that follow one another
            in time make one run, and a run ends at a gap in the times.
        variable: Which array, if there are several. `u,v` makes two arrays the channels.
        layout: The array's axes in words, such as `sample time x`. It overrides the file's names.
        dimensions: How many axes are space, if the file does not name them.
        channels: How many fields an axis without a name holds.
        endpoint: True drops the last point of each axis, as a repeat of the first.
        space: Where the points lie, if the file does not say so, such as a `Mesh`.

    Returns:
        `Runs` of the shape `(runs, frames, *state)`. They can be passed as `data`.

    Notes:
        Values come as float64 or complex128, with any channels first in a state. Opening a file
        reads its index and one frame. Runs can be pickled, and read from threads or forked
        processes.

        The reader asks for a `layout` if the values speak against the usual order, if time and an
        axis in space have the same length, if an axis could hold runs or channels, or if a `.mat`
        file has no `t`. A layout may leave out axes of length one, and may call several axes
        `sample`. In NetCDF and zarr, the CF attributes count as names.

        - PDEBench: `tensor` is read, or `density`, `pressure`, `Vx`, `Vy` and `Vz` as channels in
          that order. A group for each seed gives a run for each group.
        - The Well: give one file or the folder of one split. The channels are the fields that
          change in time, in the order of its own loader. Walls give the cosine basis. Read a
          constant field with `read_states`.
        - A folder: its files must hold the same fields on the same points. Files that share their
          times give their runs in the order of their names.
        - Gaps: a run ends where a step differs from the usual one by half or more. Runs of
          different lengths are cut to the length that keeps the most steps, and shorter ones are
          left out.
        - Forecasts: a start and a lead time give one run for each start and member.
        - A long table has no order of axes, so space comes as x, y, z.
        - A curved grid, whose latitudes are a matrix, is read as a plain grid. On a sphere, a last
          longitude that repeats the first is dropped.
        - zarr reads a lost chunk as its fill value, so a frame that holds nothing else is refused.
          A chunk that covers part of a frame shows only if that value is NaN.

    Example:
        >>> np.savez("test.npz", u=runs, t=0.1 * np.arange(21))
        >>> data = ts.read_runs("test.npz")
        >>> data.shape, data.time_step
        ((8, 21, 32), 0.1)
    """
    options = Options(
        "runs", variable, endpoint=endpoint, dimensions=dimensions, channels=channels, layout=layout
    )
    return Runs([path] if isinstance(path, bytes) else files_of(Path(path)), options, space)


class Runs:
    """Runs in their files, from `read_runs`. `runs[i]` reads one, and `runs[i, a:b]` some frames.

    Attributes:
        shape: `(runs, frames, *state)`, with any channels first in the state.
        time_step: From one frame to the next, if the file gives evenly spaced times.
        channels: The length of the axis of channels, or None if there is no such axis.
        channel_names: The name of each field.
        axis_names: The file's names for the axes in space.
        layout: How the stored axes were understood, in the words that `read_runs` takes.
        file_name: The name of the file or the folder.
        mask: True where a point counts, or None if all do. It may differ by channel.
        parameters: The numbers that the file keeps for each run, by name.
        space: The `Grid`, `Sphere` or `Mesh` of the states, with the channels and the mask.
        length: The size of the domain along each axis, if the file gives positions.
        has_walls: Whether the file says that the domain is not periodic.
        notes: What was decided in reading.

    Example:
        >>> np.save("test.npy", runs)
        >>> ts.read_runs("test.npy", layout="sample time x")[0, :10].shape
        (10, 32)
    """

    def __init__(
        self, sources: list[Any], options: Options, space: Space | None, every: int = 1
    ) -> None:
        self._arguments = sources, options, space, every
        # A forked process, such as a DataLoader's, must not share a file's position.
        self._open = lru_cache(_OPEN_FILES)(lambda file, _process: Fields(sources[file], options))
        first = self._file(0)
        files = []
        parameters = []
        for number, source in enumerate(sources):
            file = self._file(number)
            if number and (difference := _difference(file, first)):
                raise StateError(f"{source} holds {difference} than {sources[0].name}")
            with file.file.reading():
                frames = np.arange(file.frames)
                numbers = np.full(file.frames, number)
                files.append(Record(file.samples, numbers, frames, _times(file, first)))
                parameters.append(_parameters(file))
        notes = first.notes
        records = unbroken(files, notes)
        if every > 1:
            if every >= len(records[0]):
                raise StateError(f"every must be under {len(records[0]):,}, the frames of a run")
            records = [record.part(0, len(record), every) for record in records]
            notes.append(f"Kept one frame in {every}.")
        self._records = records
        if len(records[0]) < 2:
            raise StateError(
                "runs need two frames or more, and these have one. Name the axis of time with "
                "layout, or give a table a column called t, or the folder of a run's files; a "
                f"steady map takes `inputs` and `outputs`. {notes[0]}"
            )
        self.time_step = time_step(records, notes)
        self._starts = np.cumsum([0, *(record.samples for record in records)])
        names = [name for name in parameters[0] if all(name in each for each in parameters)]
        own = [parameters[record.files[0]] for record in records]
        self.parameters = {name: np.concatenate([each[name] for each in own]) for name in names}

        def last() -> np.ndarray:
            end = records[-1]
            return self._file(end.files[-1]).frame(end.samples - 1, end.frames[-1])

        self._stored_mask = mask = mask_of(first.frame(0, 0), last, notes)
        state = placed(first, first.read(0, slice(1), mask)[0], mask)
        points = state.values.shape[-len(first.points) :]
        self.space = _on(space, state.space or Grid(points, state.length or 1.0, first.channels))
        self.mask = self.space.mask
        self.channels = first.channels
        self.channel_names = first.names
        self.axis_names = tuple(axis.name for axis in first.slabs[0].space)
        self.layout = first.slabs[0].layout
        self.file_name = _name_of(sources)
        self.length = state.length
        self.has_walls = state.has_walls
        self.has_known_axes = state.has_known_axes
        self.dtype = state.values.dtype
        count = int(self._starts[-1])
        self.shape: tuple[int, ...] = (count, len(records[0]), *state.values.shape[1:])
        self.notes = state.notes
        if self.shape[:2] != (first.samples, first.frames):
            self.notes += (f"That makes {counted(len(self), 'run')} of {self.shape[1]:,} frames.",)

    def every(self, stride: int) -> "Runs":
        """The same runs with only the frames 0, `stride`, 2 `stride` and so on."""
        if stride < 1:
            raise StateError(f"a stride is 1 or more, got {stride}")
        sources, options, space, own = self._arguments
        return Runs(sources, options, space, own * stride)

    def for_a_step_of(self, step: float | None) -> "Runs":
        """With frames that are `step` apart, if skipping some gives that. Otherwise unchanged."""
        stride = stride_for(step, self.time_step)
        return self.every(stride) if stride and 1 < stride < self.shape[1] else self

    def _file(self, number: int) -> Fields:
        return self._open(int(number), os.getpid())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        runs, *rest = index if isinstance(index, tuple) else [index]
        frames, *rest = rest or [ALL]
        if runs is Ellipsis or frames is Ellipsis:
            raise IndexError("say which runs and which frames, as in runs[:, :, 0]")
        runs = np.arange(len(self))[runs]
        frames = np.arange(self.shape[1])[frames]
        values = np.empty((runs.size, frames.size, *self.shape[2:]), self.dtype)
        for place, run in enumerate(runs.flat):
            values[place] = self._read(int(run), frames.ravel())
        values = values.reshape(*runs.shape, *frames.shape, *self.shape[2:])
        leading = (ALL,) * (runs.ndim + frames.ndim)
        return values[(*leading, *rest)]

    def _read(self, run: int, frames: np.ndarray) -> np.ndarray:
        number = int(np.searchsorted(self._starts, run, "right")) - 1
        record = self._records[number]
        sample = run - int(self._starts[number])
        # The stored states are larger if their end points are dropped.
        points = tuple(slice(size) for size in self.shape[2:])
        values = np.empty((len(frames), *self.shape[2:]), self.dtype)
        for file in np.unique(record.files[frames]):
            here = record.files[frames] == file
            wanted = record.frames[frames[here]]
            low = int(wanted.min())
            step = int(np.gcd.reduce(wanted - low)) or 1
            span = slice(low, int(wanted.max()) + 1, step)
            where = f" in run {run}, from frame {frames[here].min()} on,"
            read = self._file(file).read(sample, span, self._stored_mask, where)[0]
            values[here] = read[(wanted - low) // step][:, *points]
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runs, self._arguments

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'run')} of {self.shape[1]:,} frames on {self.space!r}>"


def stride_for(step: float | None, time_step: float | None) -> int | None:
    """How many frames make one step, if that is a whole number."""
    if not (step and time_step):
        return None
    stride = round(step / time_step)
    return stride if math.isclose(stride * time_step, step, rel_tol=1e-3) else None


def _name_of(sources: list[Any]) -> str:
    """The name of the file, or of the folder of several. Bytes have none."""
    if isinstance(sources[0], bytes):
        return ""
    return str(sources[0].name if len(sources) == 1 else sources[0].parent.name)


def _on(given: Space | None, own: Space) -> Space:
    """The user's points, with the file's channels and with both masks."""
    if given is None:
        return own
    if given.shape != own.shape:
        raise StateError(f"the runs have {own.shape} points, and `space` has {given.shape}")
    mask = (given.weights > 0) & (own.weights > 0) & np.ones(own.shape, bool)
    return type(given)(**given.geometry(), channels=own.channels, mask=mask)


def _difference(file: Fields, first: Fields) -> str:
    """What keeps two files from being parts of one data set."""
    if (file.names, file.points) != (first.names, first.points):
        return "other fields or points"
    for axis, other in zip(file.slabs[0].space, first.slabs[0].space, strict=True):
        if space_rank(axis.name) != space_rank(other.name):
            return "its axes in another order"
        x, y = axis.positions, other.positions
        if x is not None and y is not None and np.abs(x - y).max() > 1e-5 * np.ptp(x):
            return f"other positions along {axis.name}"
    return ""


def _times(file: Fields, first: Fields) -> np.ndarray | None:
    """The time of each of a file's frames, with dates counted as the first file counts them."""
    if (times := file.slabs[0].times) is None:
        return None
    axis = times.long_axes[-1] if times.long_axes else 0
    values = times.line(axis, part=slice(file.frames)).real
    first_times = first.slabs[0].times
    if times.clock and first_times and first_times.clock:
        zero, unit = times.clock
        first_zero, first_unit = first_times.clock
        return np.asarray((zero - first_zero + unit * values) / first_unit)
    return values


def _parameters(fields: Fields) -> dict[str, np.ndarray]:
    """Each run's numbers by name. A single one holds for all, unless each group has its own."""
    slab = fields.slabs[0]
    state = slab.state
    counts = (1, fields.samples)
    along_runs = {"", "sample"} | {state.axis_name(axis) for axis in slab.axes.samples}
    coordinates = [slab.times] + [axis.source for axis in slab.space]
    coordinate_paths = {one.path for one in coordinates if one}
    fitting = [
        one
        for one in fields.file.variables
        if math.prod(one.shape) in counts and len(one.long_axes) <= 1
        if one.path not in coordinate_paths and along_runs.issuperset(one.axis_names)
    ]
    is_numbered_group = state.group.rpartition("/")[2].isdecimal()
    if not (is_numbered_group and state.axis_name(0) == "sample"):
        own = {one.name for one in fitting if one.group == state.group}
        fitting = [one for one in fitting if one.group == state.group or one.name not in own]
    found = defaultdict[str, list[float]](list)
    for one in sorted(fitting, key=lambda one: by_number(one.group)):
        with suppress(StateError):
            found[one.name] += one.block((ALL,) * len(one.shape)).real.ravel().tolist()
    return {k: np.resize(v, fields.samples) for k, v in found.items() if len(v) in counts}
