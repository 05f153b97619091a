"""MATLAB's level 5 files (-v6 and -v7). SciPy reads one whole variable at a time."""

import struct
import zlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ...errors import StateError
from ..variables import NUMERIC_KINDS, Index, Variable, in_memory, sparse
from .source import Source

_HEADER_BYTES = 128
_COMPRESSED = 15


def variables(source: Source) -> list[Variable]:
    _check_sizes(source)

    @cache
    def load(name: str) -> Any:
        return scipy.io.loadmat(source.stream, variable_names=[name], spmatrix=False)[name]

    def read(name: str, index: Index) -> Any:
        return load(name)[index]

    found: list[Variable] = []
    for name, shape, kind in scipy.io.whosmat(source.stream):
        if kind in ("struct", "cell", "sparse", "logical"):
            found += _walk(load(name), "", name)
        elif kind in ("double", "single") or ("int" in kind and not name.startswith("__")):
            found.append(Variable(name, shape, partial(read, name), origin="matlab"))
    return found


def _walk(item: Any, group: str, name: str) -> Iterator[Variable]:
    path = f"{group}/{name}" if group else name
    if scipy.sparse.issparse(item):
        yield sparse(name, group)
    elif type(item) is not np.ndarray:  # an object or a function handle
        return
    elif item.dtype.names:
        for number, record in enumerate(item.ravel("F"), 1):
            for field in item.dtype.names:
                owner = path if item.size == 1 else f"{path}({number})"
                yield from _walk(record[field], owner, field)
    elif item.dtype.hasobject:
        for number, cell in enumerate(item.ravel("F"), 1):
            yield from _walk(cell, path, str(number))
    elif item.dtype.kind in NUMERIC_KINDS:
        yield in_memory(name, item, group=group, origin="matlab")


def _check_sizes(source: Source) -> None:
    """Refuse a file that ends early or unpacks to too much, which SciPy would not notice."""
    data = source.mapped()
    # Each variable begins with a tag of its kind and its size, in the file's byte order.
    tag = struct.Struct("<II" if data[126:128] == b"IM" else ">II")
    start = _HEADER_BYTES
    unpacked = 0
    while start < len(data):
        kind, size = tag.unpack_from(data, start)
        if kind == _COMPRESSED:
            inner_tag = zlib.decompressobj().decompress(data[start + 8 : start + 999], 8)
            unpacked += tag.unpack(inner_tag)[1]
            source.check_declared(unpacked, "the MATLAB file unpacks to")
        start += tag.size + size
    if start > len(data):
        raise StateError("the MATLAB file is cut: a variable ends early")
