"""NetCDF, whose library applies the conventions for packed, unsigned and missing values."""

import io
import threading
from collections.abc import Callable
from typing import Any

import netCDF4
import numpy as np
import scipy.io
import xarray

from ..variables import Index, Variable, scalars
from .cf import labelled_variables, open_group
from .source import Source

# The library lets go of the GIL, and crashes if two threads enter it, even for two files.
_ONE_AT_A_TIME = threading.RLock()


def variables(source: Source) -> list[Variable]:
    """Those of a classic file. NetCDF4 is HDF5, and is checked as such first."""
    # SciPy notices a file that is cut, which the NetCDF library would fill with zeros.
    scipy.io.netcdf_file(source.path or io.BytesIO(source.whole())).close()
    return netcdf_variables(source, lambda path, index: None)


def netcdf_variables(source: Source, check: Callable[[str, Index], None]) -> list[Variable]:
    """`check` is called before any values are read."""

    def read(group: str, name: str, index: Index) -> np.ndarray:
        check(path := f"{group}/{name}" if group else name, index)
        return decoded(file, path, index)

    with _ONE_AT_A_TIME:
        file = open_netcdf(source)
        groups = [file]
        for group in groups:
            groups += group.groups.values()
        stores = {each.path.strip("/"): xarray.backends.NetCDF4DataStore(each) for each in groups}
        datasets = {path: open_group(store) for path, store in stores.items()}
        return scalars(vars(file)) + labelled_variables(datasets, read)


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
    """Unlike xarray, the library also masks values that are unwritten or out of range."""
    with _ONE_AT_A_TIME:
        file[name].set_auto_maskandscale(True)
        return np.asarray(np.ma.filled(np.ma.asarray(file[name][index]).astype(float), np.nan))
