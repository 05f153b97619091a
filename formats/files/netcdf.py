"""NetCDF, whose library applies the conventions for packed, unsigned and missing values."""

import io
import threading
from functools import partial
from typing import Any

import netCDF4
import numpy as np
import scipy.io

from ..variables import NUMERIC_KINDS, Index, Variable, scalars, with_coordinates
from .source import Source

# The library lets go of the GIL, and crashes if two threads enter it, even for two files.
_ONE_AT_A_TIME = threading.RLock()


def variables(source: Source) -> list[Variable]:
    """Those of a classic file. NetCDF4 is HDF5, and is listed as such."""
    # SciPy notices a file that is cut, which the NetCDF library would fill with zeros.
    scipy.io.netcdf_file(source.path or io.BytesIO(source.whole())).close()
    with _ONE_AT_A_TIME:
        file = open_netcdf(source)
        return scalars(vars(file)) + with_coordinates(
            Variable(name, one.shape, partial(decoded, file, name), axis_names=one.dimensions)
            for name, one in file.variables.items()
            if np.dtype(one.dtype).kind in NUMERIC_KINDS
        )


def open_netcdf(source: Source) -> Any:
    # The library reads a header in blocks, past the end of a short file.
    content = None if source.path else source.whole() + bytes(8192)
    with _ONE_AT_A_TIME:
        file = netCDF4.Dataset(source.path or "upload", memory=content)
    source.closing.callback(_ONE_AT_A_TIME.release)  # callbacks run from the last to the first
    source.closing.callback(file.close)
    source.closing.callback(_ONE_AT_A_TIME.acquire)
    return file


def decoded(file: Any, name: str, index: Index) -> np.ndarray:
    with _ONE_AT_A_TIME:
        return np.asarray(np.ma.filled(np.ma.asarray(file[name][index]).astype(float), np.nan))
