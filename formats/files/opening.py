"""A file's format, told from its content alone, and the library that reads it."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...errors import StateError, StateTooLargeError
from ..state import check_bytes
from ..variables import Variable, check_variable_count
from .source import Source

ZARR = "a zarr store, which is not read; convert it with xarray's to_netcdf"
# A pattern of the first bytes: what the file is called, and the module that reads it.
_FORMATS = {
    rb"\x93NUMPY": (".npy file", "numpy_files"),
    rb"PK\x03\x04|PK\x05\x06": ("zip archive", "archives"),
    rb"(|.{512}|.{1024}|.{2048}|.{4096})\x89HDF\r\n\x1a\n": ("HDF5 file", "hdf5"),
    rb"CDF[\x01\x02]": ("NetCDF file", "netcdf"),
    rb".{124}(\x00\x01IM|\x01\x00MI)": ("MATLAB file", "matlab"),
}
_REFUSED = {
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file that is cut or damaged: its header is incomplete",
    rb"\x80\x02\x8a\x0a\x6c\xfc": "a .pt in the old pickle format; save it with a current torch",
    rb"\x80[\x02-\x05]|\([dl]p\d+\n|c[\w.]+\n_?_?recon": "a pickle, which is never loaded",
    rb"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook; save it as .xlsx or CSV",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed; unpack it first",
    rb"CDF\x05": "NetCDF in the CDF-5 format; convert it to NetCDF4",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    rb'\s*\{.*"zarr_format"': f"part of {ZARR}",
}


@contextmanager
def open_variables(given: str | Path | bytes) -> Iterator[list[Variable]]:
    """Whatever goes wrong with the file, here or in a later read, is a `StateError`."""
    kind = "file"
    try:
        with ExitStack() as closing, np.errstate(all="ignore"):
            path = None if isinstance(given, bytes | bytearray) else Path(given)
            source = Source(closing.enter_context(_stream(path or given)), path, closing)
            kind, module = _format(source.head)
            variables = import_module(f".{module}", __package__).variables(source)
            check_variable_count(len(variables))
            yield variables
    except StateError:
        raise
    except MemoryError as error:
        raise StateTooLargeError(f"the {kind} needs more memory than the reader has") from error
    except Exception as error:  # each library has its own ways to fail on bad bytes
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        if re.search("allocat.* memory|memory allocation|out of memory", detail, re.IGNORECASE):
            raise StateTooLargeError(f"the {kind} needs more memory than the reader has") from error
        raise StateError(f"the {kind} is cut or damaged ({detail})") from error


def _stream(given: str | Path | bytes) -> BinaryIO:
    if isinstance(given, bytes | bytearray):
        check_bytes(len(given), "the file has")
        return io.BytesIO(given)
    try:
        return open(given, "rb")
    except OSError as error:
        if any(Path(given, name).exists() for name in (".zarray", ".zgroup", "zarr.json")):
            raise StateError(f"{str(given)!r} is {ZARR}") from None
        raise StateError(f"cannot read {str(given)!r}: {error.strerror}") from error


def _format(head: bytes) -> tuple[str, str]:
    for signature, found in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return found
    for signature, what in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise StateError(f"the file is {what}")
    return "file", "text_files"
