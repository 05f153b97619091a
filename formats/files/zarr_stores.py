"""A zarr store, as a folder or zipped."""

import zipfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer

from ...errors import StateError
from ..variables import NUMERIC_KINDS, Index, Variable, quoted, scalars
from .cf import labelled_variables, open_group
from .source import Source


def zipped_variables(source: Source, archive: zipfile.ZipFile, folder: str) -> list[Variable]:
    if source.path:
        store = zarr.storage.ZipStore(source.path, mode="r")
        source.closing.callback(store.close)
        return store_variables(store, folder)
    members = {name: Buffer.from_bytes(archive.read(name)) for name in archive.namelist()}
    return store_variables(zarr.storage.MemoryStore({**members}, read_only=True), folder)


def store_variables(store: Any, folder: str = "") -> list[Variable]:
    store = zarr.storage.LocalStore(store, read_only=True) if isinstance(store, Path) else store
    root = zarr.open(store, mode="r", path=folder, use_consolidated=False)
    members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("array", root)]
    arrays: dict[str, Any] = {path: each for path, each in members if isinstance(each, zarr.Array)}
    for path, array in arrays.items():
        if "pickle" in f"{array.filters} {array.compressors} {array.serializer}".lower():
            raise StateError(f"{quoted(path)} is stored as a pickle, which is never loaded")

    by_group = defaultdict[str, list[Any]](list)
    for path, array in sorted(arrays.items(), key=lambda item: item[0].count("/")):
        by_group[path.rpartition("/")[0]].append(array)
    # xarray opens only the groups in which every axis has a name.
    datasets = {
        group: open_group(store, engine="zarr", group=f"{folder}/{group}", consolidated=False)
        for group, own in by_group.items()
        if isinstance(root, zarr.Group) and all(all(_axis_names(each)) for each in own)
    }

    def read(group: str, name: str, index: Index) -> np.ndarray:
        return datasets[group][name].variable[index].values

    found = labelled_variables(datasets, read)
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        if group not in datasets and array.dtype.kind in NUMERIC_KINDS:
            found.append(Variable(name, array.shape, array.__getitem__, group, _axis_names(array)))
    return scalars(root.attrs) + [replace(one, fill_value=_fill(arrays[one.path])) for one in found]


def _axis_names(array: Any) -> tuple[str, ...]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(name or "" for name in names or [""] * array.ndim)


def _fill(array: Any) -> float | None:
    """What a chunk that is not stored reads as, once it is unpacked."""
    scale = array.attrs.get("scale_factor", 1)
    offset = array.attrs.get("add_offset", 0)
    fill = float(np.real(array.fill_value or 0) * scale + offset)
    return fill if np.isfinite(fill) else None
