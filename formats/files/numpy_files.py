"""NumPy's .npy and .npz."""

import math
import zipfile
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ...errors import StateError
from ..variables import NUMERIC_KINDS, Index, Variable, quoted
from .source import Source


def variables(source: Source) -> list[Variable]:
    header = _header(source, source.stream, "array")
    array = np.load(source.path, mmap_mode="r") if source.path else _array(source.stream)
    return _fields("array", *header, lambda: array)


def npz_variables(source: Source, archive: zipfile.ZipFile) -> list[Variable]:
    """A member is unpacked only if it is read."""
    found = []
    for member in archive.namelist():
        if (name := member.removesuffix(".npy")) != member:
            stream = source.closing.enter_context(archive.open(member))
            found += _fields(name, *_header(source, stream, name), cache(partial(_array, stream)))
    return found


def _array(stream: IO[bytes]) -> np.ndarray:
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _header(source: Source, stream: IO[bytes], name: str) -> tuple[tuple[int, ...], np.dtype]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    if dtype.hasobject:
        raise StateError(
            f"{quoted(name)} is an object array, which is a pickle and is never loaded; "
            "save an array of floats"
        )
    source.check_declared(math.prod(shape) * dtype.itemsize, f"{quoted(name)} declares")
    return shape, dtype


def _fields(
    name: str, shape: tuple[int, ...], dtype: np.dtype, array: Callable[[], np.ndarray]
) -> list[Variable]:
    def read(field: Any, index: Index) -> Any:
        return array()[field][index]

    if not dtype.names:
        return [Variable(name, shape, partial(read, ...))] * (dtype.kind in NUMERIC_KINDS)
    return [
        Variable(field, shape + dtype[field].shape, partial(read, field))
        for field in dtype.names
        if dtype[field].base.kind in NUMERIC_KINDS
    ]
