"""A file in any supported format to a base state or a test set."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from .fields import Fields
from .options import Options
from .periodic import on_periodic_grid
from .placing import is_geographic, mask_of, placed
from .positions import fit_even_grid, is_monotone
from .state import BaseState
from .variables import ALL


def read_state(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int | None = None,
    channels: int | None = None,
    regrid: bool | None = None,
    layout: str | None = None,
) -> BaseState:
    """Read one state from a file, with its values and its axes in space as they are stored.

    Args:
        source: A path, or a file's bytes. The content decides the format.
        variable: Which array or column, if there are several.
        sample: Which member of a batch.
        frame: Which time of a trajectory.
        endpoint: True drops the last point of each axis, as a repeat of the first. False keeps
            it, also where a built-in equation would drop it.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: True moves the values onto an even periodic grid, as a built-in equation does.
        layout: The array's axes in words, such as `sample time x`. It overrides the file's names.

    Returns:
        The `values`, `notes` on what was decided, and the file's own domain `length` if it gives
        positions. It can be passed as `base`.

    Notes:
        Names decide the axes, and then coordinates such as `x` and `t` that fit one. Without
        either, space lies on the last axes, after samples and frames. Four or more numbered columns
        or arrays, such as `u0`, `u1`, …, are samples. A bare matrix whose rows follow one another
        smoothly may hold frames or points, so give `layout="sample x"`, `"time x"` or `"x sample"`.

        A table may hold values alone or beside x, a matrix of states, a row for each point, a pivot
        table, gnuplot's blocks or a COMSOL export. Titles, comments and decimal commas are
        understood. Without names, an evenly spaced first row is taken for x, and so is the first of
        two or three columns; name a sawtooth `u0` for that reason. Uneven positions that are not in
        order need the heading `x`. Rows that are a shuffled even grid are sorted, unless `regrid`
        is False.

        A `variable` without a header is called `column 2`, and one in a group `run/u`. It may carry
        a suffix: `:axis=1` says where space begins, `:first=x` that the first line holds the
        positions, `:skip=first` or `:skip=last` that an entry is no value, and `:channel=1` picks
        one channel.

        For a built-in equation, cell centres are taken for the nodes, repeated positions are
        averaged, and uneven ones are resampled by a periodic cubic spline. The first axis is x. A
        last point counts as a repeat only if it equals the first, so set `endpoint` for a state
        that is flat or symmetric at the seam and saved without x.

        NaN, infinity or text among the values is an error, unless the NaN make a mask. Complex
        values pass as real if the imaginary part stays below 1e-4 of the peak.

    Example:
        >>> x = np.arange(64) / 32
        >>> np.savetxt("u0.csv", np.column_stack([x, np.sin(np.pi * x)]), header="x u")
        >>> state = ts.read_state("u0.csv")
        >>> state.values.shape, state.length
        ((64,), 2.0)
    """
    options = Options(
        "state", variable, sample, frame, endpoint, dimensions, channels, regrid, layout
    )
    return _read(source, options)


def read_states(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int | None = None,
    channels: int | None = None,
    regrid: bool | None = None,
    layout: str | None = None,
) -> BaseState:
    """Read a test set: one frame of each sample, or every frame of a single trajectory.

    Args:
        source: A path, or a file's bytes.
        variable: Which array, if there are several. `u,v` makes two arrays the channels.
        sample: Only this member of the batch.
        frame: Which time, if the array holds trajectories.
        endpoint: True drops the last point of each axis, as a repeat of the first.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: True moves the values onto an even periodic grid, as a built-in equation does.
        layout: The array's axes in words, such as `sample time x`. It overrides the file's names.

    Returns:
        A stack of `values`, `notes` and the file's `length`. It can be passed as `states`.
        Its `space` is a `Sphere` or a masked `Grid`, if the file calls for one.

    Example:
        >>> np.save("runs.npy", runs)
        >>> ts.read_states("runs.npy", layout="sample time x", frame=0).values.shape
        (8, 32)
    """
    options = Options(
        "stack", variable, sample, frame, endpoint, dimensions, channels, regrid, layout
    )
    return _read(source, options)


def _read(source: str | Path | bytes, options: Options) -> BaseState:
    fields = Fields(source, options)
    try:
        state = _as_stored(fields)
    finally:
        fields.file.close()
    if options.regrid and not state.space:
        state = on_periodic_grid(state)
    # A copy, where the values would otherwise stay mapped to the file.
    return replace(state, values=np.require(state.values, requirements=["C", "W", "O"]))


def _as_stored(fields: Fields) -> BaseState:
    slab = fields.slabs[0]
    mask = None
    # In a single state, NaN is a fault unless the state is a map of the Earth.
    if fields.samples * fields.frames > 1 or is_geographic(slab.space):
        last = partial(fields.frame, fields.samples - 1, fields.frames - 1)
        mask = mask_of(fields.frame(0, 0), last, fields.notes)
    values = fields.read(None, ALL, mask)
    stack = values.reshape(-1, *values.shape[2:])
    if slab.state.origin == "table" and fields.options.regrid is not False:
        stack = _unshuffled(fields, stack)
    return placed(fields, stack if fields.options.many else stack[0], mask)


def _unshuffled(fields: Fields, stack: np.ndarray) -> np.ndarray:
    """A table's values in the order of x, since its rows may have been sorted by any column."""
    space = fields.slabs[0].space
    axis = space[0]
    x = axis.positions
    if len(space) > 1 or x is None or is_monotone(x) or len(np.unique(x)) < len(x):
        return stack
    if not fit_even_grid(x):  # then they are the nodes of a mesh, in its own order
        return stack
    order = np.argsort(x)
    space[0] = replace(axis, positions=x[order])
    fields.notes.append(f"Sorted the rows by {axis.name}.")
    return stack[..., order]
