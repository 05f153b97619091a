"""HDF5, which is also MATLAB v7.3 and NetCDF4."""

import io
import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from ..errors import StateError, StateTooLargeError
from .state import MAX_BYTES, check_bytes
from .variables import (
    NUMERIC_KINDS,
    PACKING_ATTRIBUTES,
    Index,
    Variable,
    check_variable_count,
    quoted,
    unpacked,
)

MAX_CHUNKS = 100_000
MAX_SLICE_WORK = 16 * MAX_BYTES
SAFE_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


@contextmanager
def hdf5_variables(source: Path | bytes, *, matlab: bool) -> Iterator[list[Variable]]:
    # Given a stream and no name, the library takes no lock and knows of no folder to search.
    stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    with stream, h5py.File(stream, "r") as file:
        yield [
            _variable(group, name, dataset, matlab)
            for group, name, dataset in _datasets(file)
            if _holds_numbers(dataset) and not group.startswith(("#refs#", "#subsystem#"))
        ]


def _datasets(file: h5py.File) -> list[tuple[str, str, h5py.Dataset]]:
    """Follows hard links only, and each group once."""
    found, groups, seen, links = [], [("", file["/"])], {file["/"].id}, 0
    for path, group in groups:
        links += len(group)
        check_variable_count(links)
        for key in group:
            name = key if isinstance(key, str) else key.decode("utf-8", "replace")
            link = group.id.links.get_info(key.encode() if isinstance(key, str) else key).type
            if link == h5py.h5l.TYPE_SOFT:
                continue
            if link != h5py.h5l.TYPE_HARD:
                raise _points_elsewhere(name, "an external link")
            item = group[key]
            if isinstance(item, h5py.Dataset):
                layout = item.id.get_create_plist()
                if layout.get_layout() == h5py.h5d.VIRTUAL:
                    raise _points_elsewhere(name, "a virtual dataset")
                if layout.get_external_count():
                    raise _points_elsewhere(name, "in external storage")
                found.append((path, name, item))
            elif isinstance(item, h5py.Group) and item.id not in seen:
                seen.add(item.id)
                groups.append((f"{path}/{name}" if path else name, item))
    return found


def _points_elsewhere(name: str, kind: str) -> StateError:
    return StateError(f"{quoted(name)} is {kind}; other files are never opened, so copy it in")


def _holds_numbers(dataset: h5py.Dataset) -> bool:
    dtype = dataset.dtype
    return (
        bool(dataset.shape)
        and (dtype.kind in NUMERIC_KINDS or dtype.names == ("real", "imag"))
        and dtype.itemsize <= 32
        and _text_attribute(dataset, "MATLAB_class") not in ("char", "string")
        and not _text_attribute(dataset, "NAME").startswith(BARE_DIMENSION)
    )


def _text_attribute(dataset: h5py.Dataset, name: str) -> str:
    value = dataset.attrs.get(name, "")
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _variable(group: str, name: str, dataset: h5py.Dataset, matlab: bool) -> Variable:
    order = slice(None, None, -1 if matlab else 1)

    def read(index: Index) -> np.ndarray:
        _check_storage(dataset, index[order], quoted(name))
        stored = np.asarray(dataset[index[order]])
        if stored.dtype.names:
            return np.asarray(stored["real"] + 1j * stored["imag"])
        attributes = dataset.attrs
        return unpacked(stored, {k: attributes[k] for k in PACKING_ATTRIBUTES if k in attributes})

    axis_names = tuple(map(_axis_name, dataset.dims))
    return Variable(
        name, dataset.shape[order], read, group, axis_names[order], space_last=not matlab
    )


def _axis_name(dimension: "h5py._hl.dims.DimensionProxy") -> str:
    scale = dimension[0].name if len(dimension) else ""
    return str(dimension.label or (scale or "").rpartition("/")[2])


def _check_storage(dataset: h5py.Dataset, index: Index, label: str) -> None:
    """A slice costs every chunk it touches, and the library would fill gaps with zeros."""
    unwritten = StateError(f"{label} was declared but this part of it was never written")
    if dataset.chunks is None:
        if dataset.id.get_storage_size() == 0:
            raise unwritten
        return
    chunk_bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize
    check_bytes(chunk_bytes, f"one chunk of {label} unpacks to")
    corners = [
        range(0, size, step) if isinstance(at, slice) else [at - at % step]
        for at, size, step in zip(index, dataset.shape, dataset.chunks, strict=True)
    ]
    count = math.prod(len(starts) for starts in corners)
    if count > MAX_CHUNKS:
        raise StateTooLargeError(f"{label} spans {count:,} chunks; the limit is {MAX_CHUNKS:,}")
    check_bytes(count * chunk_bytes, f"one state of {label} unpacks", MAX_SLICE_WORK)

    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    steps = [code for code in filters if code != h5py.h5z.FILTER_FLETCHER32]
    if not SAFE_FILTERS.issuperset(filters) or steps[:-1] not in ([], [h5py.h5z.FILTER_SHUFFLE]):
        raise StateError(f"{label} uses a compression filter other than gzip or lzf")
    for corner in itertools.product(*corners):
        stored = dataset.id.get_chunk_info_by_coord(corner)
        if stored.byte_offset is None:
            raise unwritten
        if stored.size > 2 * chunk_bytes + 1024:
            raise StateTooLargeError(f"a chunk of {label} is larger than it declares")
        if h5py.h5z.FILTER_DEFLATE in filters and not stored.filter_mask:
            # The library's own inflate grows its buffer for as long as the stream lasts.
            packed = dataset.id.read_direct_chunk(corner)[1]
            if len(zlib.decompressobj().decompress(packed, chunk_bytes + 9)) > chunk_bytes + 8:
                raise StateTooLargeError(f"a chunk of {label} unpacks to more than it declares")
