"""NetCDF, whose library applies the conventions for packed, unsigned and missing values."""

import io
import threading
from collections.abc import Callable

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
    """The arrays of a classic NetCDF file. NetCDF4 is HDF5, and is checked as such first."""
    # SciPy notices a file that is cut, which the NetCDF library would fill with zeros.
    scipy.io.netcdf_file(source.path or io.BytesIO(source.whole())).close()
    return netcdf_variables(source, lambda path, index: None)


def netcdf_variables(source: Source, check: Callable[[str, Index], None]) -> list[Variable]:
    """The arrays of any NetCDF file. `check` gets a path and an index before each read."""

    def read(group: str, name: str, index: Index) -> np.ndarray:
        path = f"{group}/{name}" if group else name
        check(path, index)
        return decoded(file, path, index)

    with _ONE_AT_A_TIME:
        file = open_netcdf(source)
        groups = [file]
        for group in groups:
            groups += group.groups.values()
        stores = {each.path.strip("/"): xarray.backends.NetCDF4DataStore(each) for each in groups}
        datasets = {path: open_group(store) for path, store in stores.items()}
        return scalars(vars(file)) + labelled_variables(datasets, read)


def open_netcdf(source: Source) -> netCDF4.Dataset:
    # The library reads a header in blocks, past the end of a short file.
    content = None if source.path else source.whole() + bytes(8192)
    with _ONE_AT_A_TIME:
        file = netCDF4.Dataset(source.path or "upload", memory=content)
    source.closing.callback(_ONE_AT_A_TIME.release)  # callbacks run from the last to the first
    source.closing.callback(file.close)
    source.closing.callback(_ONE_AT_A_TIME.acquire)
    return file


def decoded(file: netCDF4.Dataset, name: str, index: Index) -> np.ndarray:
    """Unpacked values, with NaN also where they are unwritten or out of range, unlike xarray's."""
    with _ONE_AT_A_TIME:
        file[name].set_auto_maskandscale(True)
        masked = np.ma.asarray(file[name][index]).astype(float)
        return np.asarray(np.ma.filled(masked, np.nan))
