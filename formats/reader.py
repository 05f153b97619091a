"""A file in any supported format to a base state or a test set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .fields import Fields
from .options import Options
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
    """Read one state from a file.

    Args:
        source: A path, or a file's bytes. The format is told from the content.
        variable: Which array or column, if there are several.
        sample: Which member of a batch.
        frame: Which time of a trajectory.
        endpoint: Whether the last point repeats the first. It is worked out if left out.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: Whether values at cell centres or on an uneven mesh move to even nodes. False
            keeps them as stored, which your own solver may need.
        layout: The array's axes in words, such as `sample time x`. It overrides every guess.

    Returns:
        The `values`, `notes` on what was decided, and the file's own domain `length` if it gives
        positions. It can be passed as `base`.

    Example:
        >>> tangentscope.audit("burgers", base=tangentscope.read_state("u0.csv"))
    """
    picks = variable, sample, frame, endpoint, dimensions, channels, regrid, layout
    return _read(source, Options("state", *picks))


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
        endpoint: Whether the last point of each axis repeats the first.
        dimensions: How many axes are space, if the file does not name them. One by default.
        channels: How many fields an axis without a name holds.
        regrid: Whether values at cell centres or on an uneven mesh move to even nodes. False
            keeps them as stored, which your own solver may need.
        layout: The array's axes in words, such as `sample time x`. It overrides every guess.

    Returns:
        A stack of `values`, `notes` and the file's `length`. It can be passed as `states`.
        Its `space` is a `Sphere` or a masked `Grid`, if the file calls for one.

    Example:
        >>> test_u = tangentscope.read_states("test.h5", variable="tensor", frame=0)
    """
    picks = variable, sample, frame, endpoint, dimensions, channels, regrid, layout
    return _read(source, Options("stack", *picks))


def _read(source: str | Path | bytes, options: Options) -> BaseState:
    fields = Fields(source, options)
    try:
        values = fields.read(ALL, ALL)
        stack = values.reshape(-1, *values.shape[2:])
        state = fields.placed(stack if options.many else stack[0])
    finally:
        fields.file.close()
    # A copy, where the values would otherwise stay mapped to the file.
    return replace(state, values=np.require(state.values, requirements=["C", "W", "O"]))
