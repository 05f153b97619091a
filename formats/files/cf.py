"""The arrays of NetCDF and zarr, labelled by xarray and by the CF conventions."""

import re
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import netCDF4
import numpy as np
import xarray

from ..names import names_lead, role_of
from ..variables import CURVED_GRID, NUMERIC_KINDS, Index, Variable

_STANDARD_NAMES = {
    "latitude": "latitude",
    "grid_latitude": "latitude",
    "longitude": "longitude",
    "grid_longitude": "longitude",
    "time": "time",
    "forecast_reference_time": "time",
    "forecast_period": "lead",
    "realization": "sample",
}
_UNITS = {r"degrees?_?(north|N)": "latitude", r"degrees?_?(east|E)": "longitude"}


def open_group(store: Any, **options: Any) -> xarray.Dataset:
    """A group with no values loaded, in which bounds and cell areas count as coordinates."""
    with warnings.catch_warnings(action="ignore"):  # of attributes that name no array
        return xarray.open_dataset(
            store,
            decode_coords="all",
            decode_times=False,
            decode_timedelta=False,
            create_default_indexes=False,
            cache=False,
            **options,
        )


def labelled_variables(
    groups: Mapping[str, xarray.Dataset], read: Callable[[str, str, Index], Any]
) -> list[Variable]:
    """The arrays of some groups, of which parents come first.

    `read` takes a group, a name and an index.
    """
    found: list[Variable] = []
    inherited: dict[str, dict[Hashable, Variable]] = {}
    for group, dataset in groups.items():
        parent = group.rpartition("/")[0]
        labels = inherited[group] = dict(inherited.get(parent, {}))
        arrays = {
            name: Variable(
                str(name),
                array.shape,
                partial(read, group, str(name)),
                group,
                is_grid=name in dataset.coords,
                clock=_clock(array.attrs),
            )
            for name, array in dataset.variables.items()
            if array.dtype.kind in NUMERIC_KINDS
        }
        for axis in dataset.dims:
            if (name := _coordinate_of(axis, dataset)) in arrays:
                meaning = _meaning(dataset[name]) or str(axis)
                arrays[name] = labels[axis] = replace(
                    arrays[name], axis_names=(meaning,), is_grid=True
                )
        found += [_labelled(dataset[name], arrays, labels) for name in arrays]
    return found


def _labelled(
    array: xarray.DataArray, arrays: dict[Hashable, Variable], labels: dict[Hashable, Variable]
) -> Variable:
    positions = [labels.get(axis) for axis in array.dims]
    positions = [
        label if label and label.shape == (size,) else None
        for label, size in zip(positions, array.shape, strict=True)
    ]
    names = [
        label.axis_names[0] if label else str(axis)
        for axis, label in zip(array.dims, positions, strict=True)
    ]
    coords = [*array.coords.values()]
    texts = [each for each in coords if each.dims == (each.name,) and each.name not in arrays]
    texts = [each for each in texts if role_of(str(each.name)) in ("", "channel")]
    # A forecast's own time, and not that of its start.
    dates = sorted(coords, key=lambda each: each.attrs.get("standard_name") != "time")
    dates = [each for each in dates if each.size == 1 and _clock(each.attrs)]
    is_curved = any(each.ndim > 1 and _meaning(each) == "latitude" for each in coords)
    return replace(
        arrays[array.name],
        axis_names=tuple(names),
        positions=tuple(positions),
        channel_names=tuple(texts[-1].values.astype(str).tolist()) if texts else (),
        date=arrays.get(dates[0].name) if dates else None,
        notes=(CURVED_GRID,) if is_curved else (),
    )


def _coordinate_of(axis: Hashable, dataset: xarray.Dataset) -> Hashable | None:
    """The array that is called after an axis, or else the only one along it with a meaning."""
    along = [dataset[name] for name, each in dataset.variables.items() if each.dims == (axis,)]
    own = next((each for each in along if each.name == axis), None)
    meaning = str(axis) if own is None else _meaning(own) or str(axis)
    role = role_of(meaning)
    if role == "time" and not names_lead(meaning):
        # NEMO only counts along its axis of time, and keeps the dates beside it.
        dated = [each.name for each in along if _clock(each.attrs)]
        if dated and axis not in dated:
            return dated[0]
    if own is not None:
        return axis
    named = [each for each in along if each.name in dataset.coords and _meaning(each)]
    return named[0].name if len(named) == 1 and role in ("", role_of(_meaning(named[0]))) else None


def _meaning(coordinate: xarray.DataArray) -> str:
    """The name of an axis that a coordinate's attributes, or else its own name, stand for."""
    name, attributes = str(coordinate.name), coordinate.attrs
    for pattern, meaning in _UNITS.items():
        if re.fullmatch(pattern, str(attributes.get("units"))):
            return meaning
    if standard := _STANDARD_NAMES.get(str(attributes.get("standard_name"))):
        return standard
    if " since " in str(attributes.get("units")):
        return "time"
    if str(attributes.get("dtype")).startswith("timedelta"):
        return "lead"
    axis = {"X": "x", "Y": "y", "T": "time"}.get(str(attributes.get("axis")), "")
    return name if role_of(name) else axis


def _clock(attributes: Mapping[Hashable, Any]) -> tuple[float, float] | None:
    """For dates: their zero in seconds since 1970, and their unit in seconds."""
    calendar = str(attributes.get("calendar", "standard"))
    try:
        dates: Any = netCDF4.num2date(np.arange(2), str(attributes.get("units")), calendar)
    except ValueError:  # no dates, or in units such as months, which have no fixed length
        return None
    zero = netCDF4.date2num(dates[0], "seconds since 1970-01-01", calendar)
    return float(zero), (dates[1] - dates[0]).total_seconds()
