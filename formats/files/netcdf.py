"""NetCDF, whose library applies the conventions for packed, unsigned and missing values."""

import io
from functools import partial
from typing import Any

import netCDF4
import numpy as np
import scipy.io

from ..variables import NUMERIC_KINDS, Index, Variable
from .source import Source


def variables(source: Source) -> list[Variable]:
    """Those of a classic file. NetCDF4 is HDF5, and is listed as such."""
    # SciPy notices a file that is cut, which the NetCDF library would fill with zeros.
    scipy.io.netcdf_file(source.path or io.BytesIO(source.whole())).close()
    return [
        Variable(name, one.shape, partial(decoded, one), axis_names=one.dimensions)
        for name, one in open_netcdf(source).variables.items()
        if np.dtype(one.dtype).kind in NUMERIC_KINDS
    ]


def open_netcdf(source: Source) -> Any:
    if source.path:
        return source.closing.enter_context(netCDF4.Dataset(source.path.absolute()))
    padded = source.whole() + bytes(8192)  # the library reads a header in blocks, past a short file
    return source.closing.enter_context(netCDF4.Dataset("upload", memory=padded))


def decoded(variable: Any, index: Index) -> np.ndarray:
    return np.asarray(np.ma.filled(np.ma.asarray(variable[index]).astype(float), np.nan))
