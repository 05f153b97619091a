"""NumPy's .npy and .npz."""

import math
import struct
import zipfile
from functools import cache, partial
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ...errors import StateError
from ..state import MAX_BYTES
from ..variables import NUMERIC_KINDS, Index, Variable, quoted
from .source import Source


def variables(source: Source) -> list[Variable]:
    return _fields(source, source.stream, "array", 0)


def npz_variables(source: Source, archive: zipfile.ZipFile) -> list[Variable]:
    """The arrays of an .npz file, each of which is unpacked only when it is read."""
    found = []
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            stream = source.closing.enter_context(archive.open(member))
            name = member.filename.removesuffix(".npy")
            found += _fields(source, stream, name, _start_to_map(source, member))
    return found


def _start_to_map(source: Source, member: zipfile.ZipInfo) -> int | None:
    """Where a member begins in the file, if it is large and not compressed."""
    if member.compress_type != zipfile.ZIP_STORED or member.file_size <= MAX_BYTES:
        return None
    # Its header has 30 bytes, and ends with the lengths of the name and the extras that follow.
    name_bytes, extra_bytes = struct.unpack_from("<HH", source.mapped(), member.header_offset + 26)
    return int(member.header_offset + 30 + name_bytes + extra_bytes)


def _fields(source: Source, stream: IO[bytes], name: str, start: int | None) -> list[Variable]:
    """The array of an .npy stream, or each of its named fields.

    `start` is where the stream begins in the file, if it can be mapped from there.
    """
    if npy.read_magic(stream) == (1, 0):
        shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
    else:
        shape, is_fortran, dtype = npy.read_array_header_2_0(stream)
    header_bytes = stream.tell()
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

    def read(field: str | None, index: Index) -> np.ndarray:
        return array()[index] if field is None else array()[field][index]

    if dtype.kind in NUMERIC_KINDS:
        return [Variable(name, shape, partial(read, None))]
    return [
        Variable(field, shape + dtype[field].shape, partial(read, field))
        for field in dtype.names or ()
        if dtype[field].base.kind in NUMERIC_KINDS
    ]
