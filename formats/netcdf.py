"""Classic NetCDF (NetCDF3), which is not HDF5."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import netcdf_file

from .variables import (
    NUMERIC_KINDS,
    PACKING_ATTRIBUTES,
    Index,
    Variable,
    check_variable_count,
    unpacked,
)


@contextmanager
def netcdf_variables(source: Path | bytes) -> Iterator[list[Variable]]:
    """A path is mapped into memory; bytes can yield no more than they hold."""
    mapped = isinstance(source, Path)
    stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    with stream, netcdf_file(stream, mmap=mapped) as file:
        check_variable_count(len(file.variables))
        yield [
            _variable(file, name)
            for name in file.variables
            if file.variables[name].data.dtype.kind in NUMERIC_KINDS
        ]


def _variable(file: netcdf_file, name: str) -> Variable:
    # Looked up on each use: a reference that outlived the file would keep its map open.
    def read(index: Index) -> np.ndarray:
        stored = file.variables[name]
        packing = {key: getattr(stored, key) for key in PACKING_ATTRIBUTES if hasattr(stored, key)}
        return unpacked(np.array(stored.data[index]), packing)

    stored = file.variables[name]
    return Variable(name, stored.data.shape, read, axis_names=stored.dimensions)
