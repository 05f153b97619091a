"""A zarr store, as a folder or zipped. xarray applies its conventions for packed values."""

import zipfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import xarray
import zarr
from zarr.buffer.cpu import Buffer

from ...errors import StateError
from ..variables import NUMERIC_KINDS, Index, Variable, quoted, scalars, with_coordinates
from .source import PACKING, Source

_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "chunks": None}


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

    @cache
    def decoded(group: str) -> Any:
        return xarray.open_zarr(store, group or None, consolidated=False, **_AS_STORED)

    def read(array: Any, index: Index) -> Any:
        group, _, name = array.path.rpartition("/")
        is_packed = {*PACKING, "_ARRAY_DIMENSIONS"} & {*array.attrs}
        return decoded(group)[name].variable[index].values if is_packed else array[index]

    found = scalars(root.attrs)
    for path, array in arrays.items():
        if array.dtype.kind in NUMERIC_KINDS:
            group, _, name = path.rpartition("/")
            names: Any = getattr(array.metadata, "dimension_names", None)
            names = tuple(each or "" for each in names or array.attrs.get("_ARRAY_DIMENSIONS", ()))
            texts = [arrays[n] for n in names if n in arrays and arrays[n].dtype.kind in "UT"]
            labels = (*map(str, texts[-1][:]),) if texts else ()
            read_it = partial(read, array)
            found.append(Variable(name, array.shape, read_it, group, names, channel_names=labels))
    return with_coordinates(found)
