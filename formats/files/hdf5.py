"""HDF5, which is also MATLAB v7.3 and NetCDF4."""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import h5py
import numpy as np

from ...errors import StateError, StateTooLargeError
from ..state import MAX_BYTES, check_bytes
from ..variables import NUMERIC_KINDS, Index, Variable, check_variable_count, quoted, sparse
from .conventions import labelled, text_attribute
from .source import Source

MAX_CHUNKS = 100_000
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset", "valid_range", "_Unsigned"}
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def variables(source: Source) -> list[Variable]:
    # Given a stream and no name, the library takes no lock and knows of no folder to search.
    file = source.closing.enter_context(h5py.File(source.stream, "r"))
    source.stream.seek(0)
    matlab = source.head.startswith(b"MATLAB")

    @cache
    def netcdf() -> Any:
        from .netcdf import open_netcdf

        return open_netcdf(source)

    found = []
    for group, name, item in _items(file):
        if isinstance(item, h5py.Group):
            found.append(sparse(name, group))
        elif _holds_numbers(item):
            order = slice(None, None, -1 if matlab else 1)
            read = partial(_read, source, item, netcdf, matlab)
            plain = Variable(name, item.shape[order], read, group, space_last=not matlab)
            found.append(plain if matlab else labelled(plain, item))
    return found


def _items(file: h5py.File) -> Iterator[tuple[str, str, Any]]:
    """Datasets and MATLAB's sparse groups, by hard links and cell arrays. Each is met once."""
    queue, seen = [("", "", file["/"])], set()
    for group, name, item in queue:
        path, is_new = f"{group}/{name}" if group else name, item.id not in seen
        seen.add(item.id)
        if isinstance(item, h5py.Dataset):
            layout = item.id.get_create_plist()
            if item.is_virtual or layout.get_external_count():
                kind = "a virtual dataset" if item.is_virtual else "in external storage"
                raise _points_elsewhere(name, kind)
            if item.shape and h5py.check_ref_dtype(item.dtype) is h5py.Reference and is_new:
                check_variable_count(len(queue) + item.size)
                queue += [(path, str(n), file[to]) for n, to in enumerate(item[()].flat, 1) if to]
            yield group, name, item
        elif "MATLAB_sparse" in item.attrs:
            yield group, name, item
        elif isinstance(item, h5py.Group) and is_new and name not in ("#refs#", "#subsystem#"):
            check_variable_count(len(queue) + len(item))
            for key in item.id:
                link, name = item.id.links.get_info(key).type, key.decode(errors="replace")
                if link == h5py.h5l.TYPE_HARD:
                    queue.append((path, name, item[key]))
                elif link != h5py.h5l.TYPE_SOFT:
                    raise _points_elsewhere(name, "an external link")


def _points_elsewhere(name: str, kind: str) -> StateError:
    return StateError(f"{quoted(name)} is {kind}; other files are never opened, so copy it in")


def _holds_numbers(dataset: h5py.Dataset) -> bool:
    return (
        bool(dataset.shape)
        and (dataset.dtype.kind in NUMERIC_KINDS or dataset.dtype.names == ("real", "imag"))
        and dataset.dtype.itemsize <= 32
        and text_attribute(dataset, "MATLAB_class") not in ("char", "string")
        and not text_attribute(dataset, "NAME").startswith(_BARE_DIMENSION)
    )


def _read(
    source: Source, dataset: h5py.Dataset, netcdf: Callable[[], Any], matlab: bool, index: Index
) -> np.ndarray:
    index = index[::-1] if matlab else index
    _check_storage(source, dataset, index, quoted(dataset.name.rpartition("/")[2]))
    if "_NCProperties" in dataset.file.attrs or _PACKING & set(dataset.attrs):
        from .netcdf import decoded

        return decoded(netcdf()[dataset.name], index)
    stored = np.asarray(dataset[index])
    values = stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored
    return np.asarray(values.T if matlab else values)


def _check_storage(source: Source, dataset: h5py.Dataset, index: Index, label: str) -> None:
    """A slice costs every chunk it touches, and the library would fill gaps with zeros."""
    unwritten = StateError(f"{label} was declared but this part of it was never written")
    if dataset.chunks is None:
        if dataset.id.get_storage_size() == 0:
            raise unwritten
        return
    chunk_bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize
    source.check_declared(chunk_bytes, f"one chunk of {label} unpacks to")
    corners = [
        range(0, size, step) if isinstance(at, slice) else [at - at % step]
        for at, size, step in zip(index, dataset.shape, dataset.chunks, strict=True)
    ]
    if (count := math.prod(map(len, corners))) > MAX_CHUNKS:
        raise StateTooLargeError(f"{label} spans {count:,} chunks; the limit is {MAX_CHUNKS:,}")
    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if not all(map(h5py.h5z.filter_avail, filters)):
        raise StateError(f"{label} needs a compression plugin; save it with gzip or lzf")
    if not source.path:
        check_bytes(count * chunk_bytes, f"this part of {label} unpacks", 16 * MAX_BYTES)
    for corner in itertools.product(*corners):
        if dataset.id.get_chunk_info_by_coord(corner).byte_offset is None:
            raise unwritten
        if not source.path and filters[-1:] == [h5py.h5z.FILTER_DEFLATE]:
            # The library's own inflate grows its buffer for as long as the stream lasts.
            skipped, packed = dataset.id.read_direct_chunk(corner)
            size = 0 if skipped else len(zlib.decompressobj().decompress(packed, chunk_bytes + 9))
            if size > chunk_bytes + 8:
                raise StateTooLargeError(f"a chunk of {label} unpacks to more than it declares")
