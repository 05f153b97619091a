"""Where a file's states lie: on a grid or a sphere, and with which points masked."""

from collections.abc import Callable

import numpy as np

from ..core.grid import Grid
from ..core.sphere import Sphere
from ..errors import RequestError
from .domain import domain_of
from .fields import Fields
from .hyperslab import SpaceAxis
from .names import names_latitude, names_longitude
from .state import BaseState, check_points


def mask_of(
    first: np.ndarray, last: Callable[[], np.ndarray], notes: list[str]
) -> np.ndarray | None:
    """A mask that is False where the first state and the last, (channel, *space), both hold NaN."""
    missing = np.isnan(first)
    if not missing.any():
        return None
    missing &= np.isnan(last())
    if not missing.any() or any(channel.all() for channel in missing):
        return None
    what = "values, by channel"
    if (missing == missing[0]).all():
        missing, what = missing[0], "points"
    notes.append(f"Masked {missing.sum():,} of {missing.size:,} {what}, which hold NaN.")
    return np.asarray(~missing)


def is_geographic(axes: list[SpaceAxis]) -> bool:
    names = [axis.name for axis in axes if axis.positions is not None]
    return len(axes) == 2 and any(map(names_latitude, names)) and any(map(names_longitude, names))


def placed(fields: Fields, values: np.ndarray, mask: np.ndarray | None) -> BaseState:
    """The values with their domain. Only a last point that repeats the first is ever dropped."""
    slab = fields.slabs[0]
    endpoint = fields.options.endpoint
    notes = list(dict.fromkeys(fields.notes))
    if "node" in fields.options.words:
        space = None if mask is None else Grid(fields.points[0], 1.0, fields.channels, mask)
        return BaseState(values, tuple(notes), space=space, endpoint=False)
    if is_geographic(slab.space):
        try:
            return _on_sphere(fields, values, mask, notes)
        except RequestError as error:
            notes.append(f"Read it as a plane and not as a sphere, where {error}.")

    if slab.axes.space != sorted(slab.axes.space):
        order = ", ".join(axis.name for axis in slab.space)
        notes.append(f"Space keeps the file's order of axes, ({order}). Plots call the first x.")
    positions, lengths = [], []
    for at, axis in enumerate(slab.space, -len(slab.space)):
        x = axis.positions
        with fields.file.reading():
            domain = domain_of(np.moveaxis(values, at, -1), x, endpoint)
        if endpoint:
            check_points(values.shape[at] - 1, "the state, without its end point,")
            values, mask = _without_last(values, mask, at)
            notes.append(f"Dropped the last point in {axis.name}, as asked.")
        elif domain.repeats_first_point:
            remedy = "; set endpoint to true to drop it" if fields.options.kind == "runs" else ""
            notes.append(f"The last point in {axis.name} repeats the first{remedy}.")
        if not domain.is_even:
            notes.append(f"{axis.name} is uneven. Unless it is resampled, all points weigh alike.")
        elif domain.is_rounded:
            notes.append(f"Took {axis.name} as even: it is rounded, or else a point is missing.")
        positions.append(x if x is None else x[: values.shape[at]])
        lengths.append(domain.length)
    known = [length for length in lengths if length]
    length: float | tuple[float, ...] | None = None
    if len(known) == len(lengths):
        length = known[0] if len(known) == 1 else tuple(known)
    if length and fields.options.kind != "runs" and not np.allclose(known, 1, rtol=1e-6):
        sizes = ",".join(f"{each:.6g}" for each in known)
        notes.append(f"To keep the file's units, give length={sizes}.")
    shape = values.shape[-len(lengths) :]
    space = None if mask is None else Grid(shape, length or 1.0, fields.channels, mask)
    is_named = all(axis.source or slab.state.role(axis.index) for axis in slab.space)
    return BaseState(
        values,
        tuple(notes),
        length,
        tuple(positions),
        space,
        endpoint=None if endpoint is None else False,
        has_walls=slab.state.has_walls,
        has_known_axes=is_named or bool(fields.options.dimensions),
    )


def _on_sphere(
    fields: Fields, values: np.ndarray, mask: np.ndarray | None, notes: list[str]
) -> BaseState:
    axes = fields.slabs[0].space
    lon_first = names_longitude(axes[0].name)
    lat, lon = (axis.positions for axis in (axes[::-1] if lon_first else axes))
    assert lat is not None and lon is not None
    dropped = []
    if abs(np.ptp(lon) - 360) < 1e-4 and fields.options.endpoint is not False:
        lon = lon[:-1]
        values, mask = _without_last(values, mask, -2 if lon_first else -1)
        dropped = ["Dropped the last longitude, which repeats the first."]
    sphere = Sphere(lat, lon, fields.channels, mask, lon_first)
    order = "longitude, latitude" if lon_first else "latitude, longitude"
    notes = [*notes, *dropped, f"The states lie on a sphere, with the axes ({order})."]
    return BaseState(values, tuple(notes), space=sphere)


def _without_last(
    values: np.ndarray, mask: np.ndarray | None, axis: int
) -> tuple[np.ndarray, np.ndarray | None]:
    return np.delete(values, -1, axis), None if mask is None else np.delete(mask, -1, axis)
