"""NumPy's .npy and .npz."""

import io
import math
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ..errors import StateError
from .archives import read_member
from .state import check_bytes
from .variables import NUMERIC_KINDS, Variable, in_memory, quoted

HEADER_BYTES = 2**16


def npy_variables(source: Path | bytes, name: str = "array") -> list[Variable]:
    """A path is mapped into memory, so only the slice that is asked for gets read."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            header, size = io.BytesIO(file.read(HEADER_BYTES)), source.stat().st_size
    else:
        header, size = io.BytesIO(source[:HEADER_BYTES]), len(source)
    first_version = npy.read_magic(header) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(header)
    if dtype.hasobject:
        raise StateError(
            f"{quoted(name)} is an object array, which is a pickle and is never loaded; "
            "save an array of floats"
        )
    start, declared = header.tell(), math.prod(shape) * dtype.itemsize
    if start + declared > size:
        if isinstance(source, bytes):
            check_bytes(declared, f"{quoted(name)} declares")
        raise StateError(
            f"the file is cut: {quoted(name)} needs {declared:,} bytes and has {size - start:,}"
        )
    if declared <= 0:
        return []
    buffer = np.memmap(source, mode="r") if isinstance(source, Path) else source
    array = np.ndarray(shape, dtype, buffer, start, order="F" if fortran_order else "C")
    fields = {field: array[field] for field in dtype.names} if dtype.names else {name: array}
    return [
        in_memory(field, values)
        for field, values in fields.items()
        if values.dtype.kind in NUMERIC_KINDS
    ]


def npz_variables(archive: zipfile.ZipFile) -> list[Variable]:
    return [
        variable
        for member in archive.infolist()
        if member.filename.endswith(".npy")
        for variable in npy_variables(read_member(archive, member), member.filename[:-4])
    ]
