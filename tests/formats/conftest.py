import io
import tempfile
from pathlib import Path

import h5py
import hdf5storage
import netCDF4
import numpy as np
import openpyxl
import pytest
import scipy.io
import torch

from tangentscope.errors import StateError
from tangentscope.formats.reader import read_state


class Writers:
    """Each method returns the bytes that the real library writes."""

    def _bytes(self, write):
        stream = io.BytesIO()
        write(stream)
        return stream.getvalue()

    def txt(self, array, **options):
        return self._bytes(lambda stream: np.savetxt(stream, array, **options))

    def npy(self, array):
        return self._bytes(lambda stream: np.save(stream, array))

    def npz(self, *unnamed, **arrays):
        return self._bytes(lambda stream: np.savez_compressed(stream, *unnamed, **arrays))

    def mat(self, compress=True, **arrays):
        return self._bytes(lambda s: scipy.io.savemat(s, arrays, do_compression=compress))

    def pt(self, content, **options):
        return self._bytes(lambda stream: torch.save(content, stream, **options))

    def h5(self, arrays=(), edit=lambda file: None, **options):
        stream = io.BytesIO()
        with h5py.File(stream, "w", **options) as file:
            file.update(arrays)
            edit(file)
        return stream.getvalue()

    def mat73(self, **arrays):
        return self._file(
            lambda path: hdf5storage.savemat(path, arrays, store_python_metadata=False)
        )

    def netcdf(self, edit, kind="NETCDF4"):
        def write(path):
            with netCDF4.Dataset(path, "w", format=kind) as file:
                edit(file)

        return self._file(write)

    def _file(self, write):
        with tempfile.TemporaryDirectory() as folder:
            write(path := f"{folder}/written.mat")
            return Path(path).read_bytes()

    def netcdf3(self, x, frames, **attributes):
        stream = io.BytesIO()
        with scipy.io.netcdf_file(stream, "w") as file:
            file.createDimension("time", None)
            file.createDimension("x", len(x))
            file.createVariable("x", "d", ("x",))[:] = x
            u = file.createVariable("u", frames.dtype.char, ("time", "x"))
            u[:] = frames
            for name, value in attributes.items():
                setattr(u, name, value)
            file.flush()
            return stream.getvalue()

    def xlsx(self, **sheets):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(list(row))
        return self._bytes(workbook.save)


@pytest.fixture(scope="session")
def write():
    return Writers()


@pytest.fixture(scope="session")
def wave():
    """Has no symmetry, so that a shift, a flip or a wrong frame shows."""
    return lambda x: 0.2 + 0.5 * np.sin(2 * np.pi * x) + 0.25 * np.cos(6 * np.pi * x + 1)


@pytest.fixture(scope="session")
def reads():
    """Asserts that a file gives `function` on n points, and returns the notes as one string."""

    def check(source, function, n=None, *, atol=1e-9, **options):
        state = read_state(source.encode() if isinstance(source, str) else source, **options)
        n = n or len(state.values)
        assert state.values.dtype == np.float64
        np.testing.assert_allclose(state.values, function(np.arange(n) / n), atol=atol, rtol=0)
        return " ".join(state.notes)

    return check


@pytest.fixture(scope="session")
def refuses():
    def check(source, message, error=StateError, **options):
        with pytest.raises(error, match=message) as caught:
            read_state(source.encode() if isinstance(source, str) else source, **options)
        assert "\n" not in str(caught.value)
        return caught.value

    return check
