"""How writers of HDF5 label an array's axes: dimension scales, The Well, py-pde and Dedalus."""

import json
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from ..variables import Variable, in_memory, unreadable

_SPACE = ("x", "y", "z")


def labelled(array: Variable, dataset: h5py.Dataset) -> Variable:
    file, attributes = dataset.file, dataset.attrs
    if not np.all(attributes.get("grid_space", True)):
        cause = "holds spectral coefficients, not grid values; save it with layout='g'"
        return unreadable(array.name, array.group, cause)
    if "dimensions" in file and "spatial_dims" in file["dimensions"].attrs:
        return _the_well(array, dataset)
    if array.name == "data" and "field_attributes" in file.attrs:
        fields = json.loads(file.attrs["field_attributes"])
        return _py_pde(array, json.loads(fields.get("grid") or _first_field(fields)), ("time",))
    if "bounds" in (grid := text_attribute(dataset, "grid")) or "UnitGrid" in grid:
        return _py_pde(array, json.loads(grid), ())
    scales = [axis[0] if len(axis) else None for axis in dataset.dims]
    positions = [scale and _coordinate(scale) for scale in scales]
    names = [
        axis.label or (scale.name.rpartition("/")[2] if scale else "")
        for axis, scale in zip(dataset.dims, scales, strict=True)
    ]
    return replace(
        array, axis_names=tuple(names), positions=tuple(positions), is_grid=dataset.is_scale
    )


def text_attribute(dataset: h5py.Dataset, name: str) -> str:
    return _text(dataset.attrs.get(name, ""))


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _coordinate(dataset: h5py.Dataset) -> Variable | None:
    """None for a NetCDF dimension without values, and for one that the library must unpack."""
    if not dataset.id.get_storage_size() or "scale_factor" in dataset.attrs:
        return None
    return Variable(dataset.name.lstrip("/"), dataset.shape, dataset.__getitem__)


def _the_well(array: Variable, dataset: h5py.Dataset) -> Variable:
    if not array.group.endswith("_fields"):
        return replace(array, is_grid=True)
    dimensions, varies = dataset.file["dimensions"], dataset.attrs
    space = [_coordinate(dimensions[_text(name)]) for name in dimensions.attrs["spatial_dims"]]
    leading = [name for name in ("sample", "time") if varies.get(f"{name}_varying", True)]
    return replace(_with_axes(array, leading, space, "after"), is_channel="time" in leading)


def _first_field(collection: dict[str, str]) -> str:
    return str(json.loads(collection["fields"])[0]["grid"])


def _py_pde(array: Variable, grid: dict[str, Any], leading: tuple[str, ...]) -> Variable:
    """Its values stand at cell centres, and only the grid's bounds are stored."""
    if grid.get("class") not in ("CartesianGrid", "UnitGrid"):
        return array
    sizes = array.shape[-len(grid["shape"]) :]
    bounds = grid.get("bounds") or [(0, size) for size in sizes]
    centres = [
        in_memory("grid", low + (np.arange(size) + 0.5) * (high - low) / size)
        for size, (low, high) in zip(sizes, bounds, strict=True)
    ]
    return _with_axes(array, [*leading], [*centres], "before")


def _with_axes(
    array: Variable, leading: list[str], space: list[Variable | None], channels: str
) -> Variable:
    """The axes that are left over hold channels, "before" or "after" those of space."""
    rest = ["channel"] * (len(array.shape) - len(leading) - len(space))
    before, after = (leading + rest, []) if channels == "before" else (leading, rest)
    names = (*before, *_SPACE[: len(space)], *after)
    positions = (*[None] * len(before), *space, *[None] * len(after))
    return replace(array, axis_names=names, positions=positions)
