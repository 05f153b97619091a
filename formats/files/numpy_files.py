"""NumPy's .npy and .npz."""

import math
import struct
import zipfile
from functools import cache, partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ...errors import StateError
from ..state import MAX_BYTES
from ..variables import NUMERIC_KINDS, Index, Variable, quoted
from .source import Source


def variables(source: Source) -> list[Variable]:
    return _fields(source, source.stream, "array", 0)


def npz_variables(source: Source, archive: zipfile.ZipFile) -> list[Variable]:
    """A member is unpacked only if it is read, and a large one that is not compressed is mapped."""
    found = []
    for member in archive.infolist():
        if (name := member.filename.removesuffix(".npy")) != member.filename:
            stream, start = source.closing.enter_context(archive.open(member)), None
            if member.compress_type == zipfile.ZIP_STORED and member.file_size > MAX_BYTES:
                lengths = struct.unpack_from("<HH", source.mapped(), member.header_offset + 26)
                start = member.header_offset + 30 + sum(lengths)  # past its name and its extras
            found += _fields(source, stream, name, start)
    return found


def _fields(source: Source, stream: IO[bytes], name: str, start: int | None) -> list[Variable]:
    """`start` is where the stream begins in the file, if it lies there as it is."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    (shape, is_fortran, dtype), header_bytes = header(stream), stream.tell()
    if dtype.hasobject:
        raise StateError(
            f"{quoted(name)} is an object array, which is a pickle and is never loaded; "
            "save an array of floats"
        )
    source.check_declared(math.prod(shape) * dtype.itemsize, f"{quoted(name)} declares")

    @cache
    def array() -> np.ndarray:
        if start is None or not source.path:
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
        return np.memmap(
            source.path, dtype, "r", start + header_bytes, shape, "F" if is_fortran else "C"
        )

    def read(field: Any, index: Index) -> Any:
        return array()[field][index]

    if not dtype.names:
        return [Variable(name, shape, partial(read, ...))] * (dtype.kind in NUMERIC_KINDS)
    return [
        Variable(field, shape + dtype[field].shape, partial(read, field))
        for field in dtype.names
        if dtype[field].base.kind in NUMERIC_KINDS
    ]
