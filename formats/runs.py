"""A data set of runs, which stays in its files until it is used."""

import math
import os
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.grid import Grid
from ..core.space import Space
from ..errors import StateError
from .choosing import by_number
from .fields import FIRST, Fields
from .files.opening import files_of
from .names import names_time, space_rank
from .options import Options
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
        path: A file, its bytes, a zarr store, or a folder whose files each hold some runs.
        variable: Which array, if there are several. `u,v` makes two arrays the channels.
        layout: The array's axes in words, such as `sample time x`. It overrides every guess.
        dimensions: How many axes are space, if the file does not name them.
        channels: How many fields an axis without a name holds.
        endpoint: True drops the last point of each axis, as a repeat of the first.
        space: Where the points lie, if the file does not say so, such as a `Mesh`.

    Returns:
        `Runs` of the shape (runs, frames, *state). They can be passed as `data`.

    Example:
        >>> tangentscope.assess(model, data=tangentscope.read_runs("pdebench.h5"))
    """
    options = Options("runs", variable, None, None, endpoint, dimensions, channels, False, layout)
    return Runs([path] if isinstance(path, bytes) else files_of(Path(path)), options, space)


class Runs:
    """What `read_runs` returns. `runs[i]` reads one run, and `runs[i, a:b]` only those frames.

    Attributes:
        shape: (runs, frames, *state), with any channels first in the state.
        time_step: From one frame to the next, if the file gives evenly spaced times.
        channels: The length of the axis of channels, or None if there is no such axis.
        channel_names: The name of each field.
        mask: True where a point counts, or None if all do.
        parameters: The numbers that the file keeps for each run, by name.
        space: The `Grid`, `Sphere` or `Mesh` of the states, with the channels and the mask.
        length: The size of the domain along each axis, if the file gives positions.
        notes: What was decided in reading.

    Example:
        >>> first_ten = runs[0, :10]
    """

    def __init__(self, sources: list[Any], options: Options, space: Space | None) -> None:
        self._arguments = sources, options, space
        # A forked process, such as a DataLoader's, must not share a file's position.
        self._open = lru_cache(_OPEN_FILES)(lambda file, _process: Fields(sources[file], options))
        first = self._open(0, os.getpid())
        state = first.placed(first.read(FIRST, FIRST)[0])
        points, notes = state.values.shape[-len(first.points) :], [*state.notes]
        self.space = _on(space, state.space or Grid(points, state.length or 1.0, first.channels))
        self.channels, self.channel_names, self.mask = first.channels, first.names, self.space.mask

        self.length, files = state.length, []
        for number, source in enumerate(sources):
            file = self._open(number, os.getpid())
            if (file.names, file.points) != (first.names, first.points):
                raise StateError(f"{source} holds other fields or points than {sources[0].name}")
            with file.file.reading():
                described = _time_step(file, notes), _parameters(file)
            files.append((file.samples, file.frames, *described))
        counts, frames, steps, parameters = zip(*files, strict=True)
        if min(frames) < 2:
            raise StateError(f"runs need two frames or more, and these have one. {notes[0]}")
        self._starts, self.dtype = np.cumsum([0, *counts]), state.values.dtype
        self.shape: tuple[int, ...] = (sum(counts), min(frames), *self.space.state_shape)
        is_shared = all(steps) and max(steps) < 1.0001 * min(steps)
        self.time_step: float | None = steps[0] if is_shared else None
        names = [name for name in parameters[0] if all(name in each for each in parameters)]
        self.parameters = {k: np.concatenate([each[k] for each in parameters]) for k in names}
        notes += [f"Joined {len(sources)} files, with {len(self)} runs."] * (len(sources) > 1)
        notes += [f"Cut every run to the shortest, of {min(frames)} frames."] * (len({*frames}) > 1)
        notes += ["The files differ in their time steps."] * (any(steps) and not is_shared)
        self.notes = tuple(dict.fromkeys(notes))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        runs, *rest = index if isinstance(index, tuple) else [index]
        frames, *rest = rest or [ALL]
        if runs is Ellipsis or frames is Ellipsis:
            raise IndexError("say which runs and which frames, as in runs[:, :, 0]")
        runs, frames = np.arange(len(self))[runs], np.arange(self.shape[1])[frames]
        values = np.empty((runs.size, frames.size, *self.shape[2:]), self.dtype)
        if values.size:
            low, step = int(frames.min()), int(np.gcd.reduce(np.ravel(frames - frames.min()))) or 1
            span, kept = slice(low, int(frames.max()) + 1, step), np.ravel(frames - low) // step
            for place, run in enumerate(runs.flat):
                file = int(np.searchsorted(self._starts, run, "right")) - 1
                at, where = int(run - self._starts[file]), f" in run {run}, from frame {low} on,"
                read = self._open(file, os.getpid()).read(slice(at, at + 1), span, where)
                values[place] = read[0][kept][:, *map(slice, self.shape[2:])]
        values = values.reshape(*runs.shape, *frames.shape, *self.shape[2:])
        return values[*[ALL] * (runs.ndim + frames.ndim), *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runs, self._arguments

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'run')} of {self.shape[1]:,} frames on {self.space!r}>"


def _on(given: Space | None, own: Space) -> Space:
    """The user's points, with the file's channels and with both masks."""
    if given is None:
        return own
    if given.shape != own.shape:
        raise StateError(f"the runs have {own.shape} points, and `space` has {given.shape}")
    mask = (given.weights > 0) & (own.weights > 0) & np.ones(own.shape, bool)
    return type(given)(**given.geometry(), channels=own.channels, mask=mask)


def _time_step(fields: Fields, notes: list[str]) -> float | None:
    state, axis = fields.slabs[0].state, fields.slabs[0].axes[1]
    tied = state.positions[axis] if state.positions and axis is not None else None
    named = (one for one in fields.file.variables if names_time(one.name) and one is not state)
    for times in [tied] if tied else named:
        # PDEBench stores one time more than it has frames.
        if times.long_axes and times.shape[along := times.long_axes[-1]] - fields.frames in (0, 1):
            steps = np.diff(times.line(along, part=slice(fields.frames)).real)
            if steps.size and steps.min() > 0 and np.ptp(steps) < 0.01 * steps.mean():
                return float(f"{steps.mean():.6g}")
            notes.append(f"The times in {times.label} are not evenly spaced.")
            break
    return None


def _parameters(fields: Fields) -> dict[str, np.ndarray]:
    """Single numbers hold for every run, unless each run's group has its own."""
    along_runs = {"", "sample", fields.slabs[0].state.axis_name(fields.slabs[0].axes[0])}
    found, counts = defaultdict[str, list[float]](list), (1, fields.samples)
    fitting = [one for one in fields.file.variables if math.prod(one.shape) in counts]
    for one in sorted(fitting, key=lambda one: by_number(one.group)):
        is_coordinate = names_time(one.name) or space_rank(one.name) is not None
        if len(one.long_axes) <= 1 and not is_coordinate and {*one.axis_names} <= along_runs:
            with suppress(StateError):
                found[one.name] += one.block((ALL,) * len(one.shape)).real.ravel().tolist()
    return {k: np.resize(v, fields.samples) for k, v in found.items() if len(v) in counts}
