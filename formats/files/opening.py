"""A file's format, known by its content alone, and the library that reads it."""

import io
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...errors import StateError, StateTooLargeError
from ..choosing import by_number
from ..state import check_bytes
from ..variables import listed
from .source import ZARR_MARKS, Source

_DATA_SUFFIXES = (".h5", ".hdf5", ".nc", ".zarr", ".mat", ".npy", ".npz", ".pt")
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
    rb'\s*\{.*"zarr_format"': "part of a zarr store; give the store's folder, or a zip of it",
}


class DataFile:
    """The labelled arrays of a file, which is closed by `close` or when nothing uses it."""

    def __init__(self, given: str | Path | bytes) -> None:
        self._kind = "file"
        self._lock = threading.RLock()
        closing = ExitStack()
        self.close = weakref.finalize(self, closing.close)
        with self.reading():
            path = None if isinstance(given, bytes | bytearray) else Path(given)
            if path and _is_zarr(path):
                from .zarr_stores import store_variables

                self._kind = "zarr store"
                self.variables = store_variables(path)
                return
            stream = closing.enter_context(_stream(path or given))
            source = Source(stream, path and path.absolute(), closing)
            self._kind, module = _format(source.head)
            self.variables = import_module(f".{module}", __package__).variables(source)
            source.check_count(len(self.variables))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A block in which whatever goes wrong with the file becomes a `StateError`."""
        try:
            with self._lock, np.errstate(all="ignore"):
                yield
        except StateError:
            raise
        except Exception as error:  # each library has its own ways to fail on bad bytes
            kind = self._kind
            detail = " ".join(str(error).split())[:120] or type(error).__name__
            starved = re.search("allocat.* memory|memory allocation|out of memory", detail, re.I)
            if starved or isinstance(error, MemoryError):
                raise StateTooLargeError(f"the {kind} needs more memory than there is") from error
            raise StateError(f"the {kind} is cut or damaged ({detail})") from error


def files_of(path: Path) -> list[Path]:
    """The file itself, or the data files in a folder."""
    if not path.is_dir() or _is_zarr(path):
        return [path.absolute()]
    if files := [one.absolute() for one in path.glob("[!.]*") if one.suffix in _DATA_SUFFIXES]:
        return sorted(files, key=lambda one: by_number(one.name))
    below = {str(one.parent) for one in path.glob("*/**/*") if one.suffix in _DATA_SUFFIXES}
    hint = f"; give one of {listed(sorted(below))}" if below else ""
    raise StateError(f"the folder {str(path)!r} holds no {', '.join(_DATA_SUFFIXES)} file{hint}")


def _is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in ZARR_MARKS)


def _stream(given: str | Path | bytes) -> BinaryIO:
    if isinstance(given, bytes | bytearray):
        check_bytes(len(given), "the file has")
        return io.BytesIO(given)
    try:
        return open(given, "rb")
    except OSError as error:
        raise StateError(f"cannot read {str(given)!r}: {error.strerror}") from error


def _format(head: bytes) -> tuple[str, str]:
    for signature, found in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return found
    for signature, what in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise StateError(f"the file is {what}")
    return "file", "text_files"
