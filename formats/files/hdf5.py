"""HDF5, which is also MATLAB v7.3 and NetCDF4."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product

import h5py
import numpy as np

from ...errors import StateError, StateTooLargeError
from ..state import MAX_BYTES, check_bytes
from ..variables import ALL, MAX_VARIABLES, NUMERIC_KINDS, Index, Variable, quoted, scalars, sparse
from .conventions import is_from_the_well, labeller, text_attribute
from .source import Source

MAX_CHUNKS = 100_000
# The attributes by which NetCDF marks packed and missing values.
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset", "valid_range", "_Unsigned"}
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def variables(source: Source) -> list[Variable]:
    file = h5py.File(source.path, locking=False) if source.path else h5py.File(source.stream)
    source.closing.enter_context(file)
    source.stream.seek(0)
    matlab = source.head.startswith(b"MATLAB")
    items = list(_items(source, file))
    labelled = labeller(file)
    storage = cache(partial(_Storage, source))
    if "_NCProperties" in file.attrs or "CF-" in text_attribute(file, "Conventions"):
        from .netcdf import netcdf_variables

        return netcdf_variables(source, lambda path, index: storage(file[path]).check(index))

    @cache
    def netcdf() -> Callable[[str, Index], np.ndarray]:
        from .netcdf import decoded, open_netcdf

        return partial(decoded, open_netcdf(source))

    def read(dataset: h5py.Dataset, index: Index) -> np.ndarray:
        index = index[::-1] if matlab else index
        storage(dataset).check(index)
        if _PACKING & set(dataset.attrs):
            return netcdf()(dataset.name, index)
        stored = np.asarray(dataset[index])
        values = stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored
        return np.asarray(values.T if matlab else values)

    found = [] if is_from_the_well(file) else scalars(file.attrs)
    for group, name, item in items:
        if isinstance(item, h5py.Group):
            found.append(sparse(name, group))
        elif _holds_numbers(item):
            shape = item.shape[::-1] if matlab else item.shape
            plain = Variable(name, shape, partial(read, item), group)
            found.append(replace(plain, origin="matlab") if matlab else labelled(plain, item))
    return found


def _items(source: Source, file: h5py.File) -> Iterator[tuple[str, str, h5py.HLObject]]:
    """Datasets and MATLAB's sparse groups, by hard links and cell arrays. Each is met once."""
    queue = [("", "", file["/"])]  # of groups, names and items; it grows as the loop runs
    seen = set()
    # PDEBench repeats its grid in the group of each seed, of which there may be 10,000.
    seeds = [name for name in file if name.isdecimal()] if len(file) > MAX_VARIABLES // 4 else []
    repeats = set(seeds[1:])
    for group, name, item in queue:
        path = f"{group}/{name}" if group else name
        is_new = item.id not in seen
        seen.add(item.id)
        if isinstance(item, h5py.Dataset):
            layout = item.id.get_create_plist()
            if item.is_virtual or layout.get_external_count():
                kind = "a virtual dataset" if item.is_virtual else "in external storage"
                raise _points_elsewhere(name, kind)
            if item.shape and h5py.check_ref_dtype(item.dtype) is h5py.Reference and is_new:
                source.check_count(len(queue) + item.size)
                queue += [(path, str(n), file[to]) for n, to in enumerate(item[()].flat, 1) if to]
            yield group, name, item
        elif "MATLAB_sparse" in item.attrs:
            yield group, name, item
        elif isinstance(item, h5py.Group) and is_new and name not in ("#refs#", "#subsystem#"):
            source.check_count(len(queue) + len(item))
            for key in item.id:
                link = item.id.links.get_info(key).type
                name = key.decode(errors="replace")
                if link not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
                    raise _points_elsewhere(name, "an external link")
                if link == h5py.h5l.TYPE_HARD and not (name == "grid" and path in repeats):
                    queue.append((path, name, item[key]))


def _points_elsewhere(name: str, kind: str) -> StateError:
    return StateError(f"{quoted(name)} is {kind}; other files are never opened, so copy it in")


def _holds_numbers(dataset: h5py.Dataset) -> bool:
    return (
        dataset.shape is not None
        and (dataset.dtype.kind in NUMERIC_KINDS or dataset.dtype.names == ("real", "imag"))
        and dataset.dtype.itemsize <= 32
        and text_attribute(dataset, "MATLAB_class") not in ("char", "string")
        and not text_attribute(dataset, "NAME").startswith(_BARE_DIMENSION)
    )


class _Storage:
    """How a dataset is stored in chunks, for the checks before each read.

    A slice costs every chunk that it touches, and the library would fill gaps with zeros.
    """

    def __init__(self, source: Source, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        self._is_upload = not source.path
        self._label = quoted(dataset.name.rpartition("/")[2])
        self._chunks = dataset.chunks or dataset.shape
        self._bytes = math.prod(self._chunks) * dataset.dtype.itemsize
        layout = dataset.id.get_create_plist()
        filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
        if not all(map(h5py.h5z.filter_avail, filters)):
            raise StateError(f"{self._label} needs a compression plugin; save it with gzip or lzf")
        self._is_deflated = filters[-1:] == [h5py.h5z.FILTER_DEFLATE]
        # The corners of the chunks that are stored (None if all are), and of those found sound.
        self._stored: set[tuple[int, ...]] | None = None
        self._sound: set[tuple[int, ...]] = set()
        if dataset.chunks:
            source.check_declared(self._bytes, f"one chunk of {self._label} unpacks to")
            declared = math.prod(map(len, self._corners([ALL] * dataset.ndim)))
            if dataset.id.get_num_chunks() < declared:
                self._stored = stored = set()
                dataset.id.chunk_iter(lambda chunk: stored.add(chunk.chunk_offset))
        elif not dataset.id.get_storage_size():
            self._stored = set()

    def _corners(self, index: Sequence[slice]) -> list[range]:
        """For each axis, where the chunks begin that a slice touches."""
        corners = []
        for size, chunk, part in zip(self._dataset.shape, self._chunks, index, strict=True):
            taken = range(size)[part]
            corners.append(range(taken[0] - taken[0] % chunk, taken[-1] + 1, chunk))
        return corners

    def check(self, index: Index) -> None:
        label = self._label
        corners = self._corners(index)
        count = math.prod(map(len, corners))
        if self._is_upload and count > MAX_CHUNKS:
            raise StateTooLargeError(f"{label} spans {count:,} chunks; the limit is {MAX_CHUNKS:,}")
        if self._stored is not None and not all(at in self._stored for at in product(*corners)):
            raise StateError(f"{label} was declared but this part of it was never written")
        if self._is_upload:
            check_bytes(count * self._bytes, f"this part of {label} unpacks", 16 * MAX_BYTES)
        if self._is_upload and self._is_deflated:
            for corner in set(product(*corners)) - self._sound:
                self._check_unpacked_size(corner)

    def _check_unpacked_size(self, corner: tuple[int, ...]) -> None:
        # The library's own inflate grows its buffer for as long as the stream lasts.
        is_raw, packed = self._dataset.id.read_direct_chunk(corner)
        limit = self._bytes + 8
        if not is_raw and len(zlib.decompressobj().decompress(packed, limit + 1)) > limit:
            raise StateTooLargeError(f"a chunk of {self._label} unpacks to more than it declares")
        self._sound.add(corner)
