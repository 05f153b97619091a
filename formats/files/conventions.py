"""How writers of HDF5 label an array's axes: dimension scales, The Well, py-pde and Dedalus."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress, product
from typing import Any

import h5py
import numpy as np

from ..variables import ALL, CURVED_GRID, Index, Variable, in_memory, unreadable

_SPACE = ("x", "y", "z")


def is_from_the_well(file: h5py.File) -> bool:
    return "dimensions" in file and "spatial_dims" in file["dimensions"].attrs


def labeller(file: h5py.File) -> Callable[[Variable, h5py.Dataset], Variable]:
    """A function that gives each of this file's arrays the names and positions of its axes."""
    if is_from_the_well(file):
        return _the_well
    return partial(_labelled, py_pde=file.attrs.get("field_attributes"))


def _labelled(array: Variable, dataset: h5py.Dataset, py_pde: str | None) -> Variable:
    if array.name == "data" and py_pde:
        fields = json.loads(py_pde)
        grid = fields.get("grid") or json.loads(fields["fields"])[0]["grid"]
        return _py_pde(array, json.loads(grid), ("time",))
    if not array.shape or not dataset.attrs:
        return array
    if not np.all(dataset.attrs.get("grid_space", True)):
        cause = "holds spectral coefficients, not grid values; save it with layout='g'"
        return unreadable(array.name, array.group, cause)
    grid = text_attribute(dataset, "grid")
    if "bounds" in grid or "UnitGrid" in grid:
        return _py_pde(array, json.loads(grid), ())
    own = dataset if dataset.is_scale else None
    scales = [axis[0] if len(axis) else own for axis in dataset.dims]
    names = [
        axis.label or (scale.name.rpartition("/")[2] if scale else "")
        for axis, scale in zip(dataset.dims, scales, strict=True)
    ]
    texts = [each for each in scales if each and h5py.check_string_dtype(each.dtype)]
    array = replace(array, channel_names=tuple(texts[-1].asstr()[:]) if texts else ())
    positions = tuple(scale and _coordinate(scale) for scale in scales)
    return replace(array, axis_names=tuple(names), positions=positions, is_grid=dataset.is_scale)


def text_attribute(dataset: h5py.Dataset, name: str) -> str:
    return _text(dataset.attrs.get(name, ""))


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _coordinate(dataset: h5py.Dataset) -> Variable | None:
    """The positions along an axis; None if they were never written, or NetCDF must unpack them."""
    if not dataset.id.get_storage_size() or "scale_factor" in dataset.attrs:
        return None
    return Variable(dataset.name.lstrip("/"), dataset.shape, dataset.__getitem__)


def _the_well(array: Variable, dataset: h5py.Dataset) -> Variable:
    """Each field as (sample, time, *space, channel), repeated along the axes that it leaves out."""
    varies = [bool(dataset.attrs.get(f"{axis}_varying", True)) for axis in ("sample", "time")]
    if not array.group.endswith("_fields"):
        is_scalar = array.group == "scalars"
        axes = compress(("sample", "time"), varies) if is_scalar else ["other"] * dataset.ndim
        return replace(array, axis_names=tuple(axes), is_grid=True)
    dimensions = dataset.file["dimensions"]
    order = int(array.group[1])  # t0_fields are scalars, t1_fields vectors, t2_fields tensors
    directions = [_text(name) for name in dimensions.attrs["spatial_dims"]]
    components = ["".join(each) for each in product(directions, repeat=order)]
    names = [f"{array.name}_{each}" if each else array.name for each in components]
    has = varies + [True] * len(directions)
    sizes = iter(array.shape)
    own = [next(sizes) if is_stored else 1 for is_stored in has]
    runs = own[0] if varies[0] else int(dataset.file.attrs.get("n_trajectories", 1))
    shape = (runs, own[1], *(dimensions[name].shape[-1] for name in directions))

    def read(index: Index) -> np.ndarray:
        stored = [index[axis] if size > 1 else ALL for axis, size in enumerate(own)]
        values = array.read((*compress(stored, has), *[ALL] * order))
        counts = [len(range(size)[index[axis]]) for axis, size in enumerate(shape)]
        values = values.reshape(*map(min, counts, own), -1)
        return np.broadcast_to(values, (*counts, len(names)))[..., index[-1]]

    listed = [*map(_text, dataset.parent.attrs.get("field_names", ())), array.name]
    axis_names, positions = _well_axes(dataset.file, directions)
    times = _coordinate(dimensions["time"]) if "time" in dimensions else None
    conditions = dataset.file.get("boundary_conditions", {}).values()
    kinds = {text_attribute(each, "bc_type").upper() for each in conditions}
    is_curved = text_attribute(dataset.file, "grid_type") == "spherical" and "x" in axis_names
    return Variable(
        array.name,
        (*shape, len(names)),
        read,
        array.group,
        ("sample", "time", *axis_names, "channel"),
        (None, times, *positions, None),
        field_order=(order, listed.index(array.name)) if varies[1] else (),
        channel_names=tuple(names),
        has_walls=bool(kinds - {"PERIODIC", ""}),
        notes=(CURVED_GRID,) if is_curved else (),
    )


def _well_axes(file: h5py.File, directions: list[str]) -> tuple[list[str], list[Variable | None]]:
    """The names and the positions of the axes in space."""
    stored = [file["dimensions"][name] for name in directions]
    if text_attribute(file, "grid_type") != "spherical" or {*directions} != {"theta", "phi"}:
        return list(_SPACE[: len(directions)]), [_coordinate(each) for each in stored]
    # Theta is the angle from the pole or from the equator, and phi is the longitude.
    angles = {
        name: np.degrees(np.atleast_2d(each[()])[0], dtype=float)
        for name, each in zip(directions, stored, strict=True)
    }
    if angles["theta"].min() >= 0:
        angles["theta"] = 90 - angles["theta"]
    names = ["latitude" if name == "theta" else "longitude" for name in directions]
    return names, [in_memory(name, angles[name], group="dimensions") for name in directions]


def _py_pde(array: Variable, grid: dict[str, Any], leading: tuple[str, ...]) -> Variable:
    """An array of py-pde, whose values stand at the centres of the cells between its bounds."""
    if grid.get("class") not in ("CartesianGrid", "UnitGrid"):
        return array
    sizes = array.shape[-len(grid["shape"]) :]
    bounds = grid.get("bounds") or [(0, size) for size in sizes]
    centres = [
        in_memory("grid", low + (np.arange(size) + 0.5) * (high - low) / size)
        for size, (low, high) in zip(sizes, bounds, strict=True)
    ]
    leading += ("channel",) * (len(array.shape) - len(leading) - len(sizes))
    names = leading + _SPACE[: len(sizes)]
    positions = (None,) * len(leading) + tuple(centres)
    return replace(array, axis_names=names, positions=positions)
