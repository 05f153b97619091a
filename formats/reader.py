"""A file in any supported format to a base state. The format is told from the content alone."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import StateError, StateTooLargeError
from .archives import open_archive
from .domain import on_unit_grid
from .fields import read_fields
from .json_files import json_variables
from .matlab import matlab_variables
from .numpy_files import npy_variables, npz_variables
from .selection import select
from .state import MAX_BYTES, BaseState, check_bytes
from .tables import table_variables
from .text import decode, flat_list, split_text
from .torch_files import torch_variables
from .variables import Variable

HEAD_BYTES = 8192
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
HDF5_OFFSETS = (0, 512, 1024, 2048, 4096)
SUPPORTED = "use text, CSV, JSON, .xlsx, .npy, .npz, .mat, HDF5, NetCDF or .pt"
REFUSED = {
    rb"\x80\x02\x8a\x0a\x6c\xfc": "a .pt in the old pickle format; save it with a current torch",
    rb"\x80[\x02-\x05]|\([dl]p\d+\n|c[\w.]+\n_?_?recon": "a pickle, which is never loaded",
    rb"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook; save it as .xlsx or CSV",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed; unpack it first",
    rb"CDF\x05": "NetCDF in the CDF-5 format; convert it to NetCDF4",
}


def read_state(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int = 1,
    channels: int | None = None,
) -> BaseState:
    """Read one state from a file.

    Args:
        source: A path, or a file's bytes. The format is told from the content.
        variable: Which array or column, if there are several.
        sample: Which member of a batch.
        frame: Which time of a trajectory.
        endpoint: Whether the last point repeats the first. It is worked out if left out.
        dimensions: How many of the array's last axes are space.
        channels: How many fields the axis before them holds, if there is such an axis.

    Returns:
        The `values`, and `notes` on what was decided. It can be passed as `base`.

    Example:
        >>> tangentscope.audit("burgers", base=tangentscope.read_state("u0.csv"))
    """
    picks: dict[str, Any] = {"variable": variable, "sample": sample, "frame": frame}
    with _variables(source) as variables:
        if dimensions != 1 or channels:
            layout: dict[str, Any] = {"dimensions": dimensions, "channels": channels}
            return read_fields(variables, stack=False, endpoint=endpoint, **layout, **picks)
        chosen = select(variables, **picks)
        values, notes = on_unit_grid(chosen.values, chosen.x, endpoint)
    if not np.isfinite(values).all():
        raise StateError("the values are too large to interpolate in float64")
    return BaseState(np.array(values, dtype=np.float64), (*chosen.notes, *notes))


def read_states(
    source: str | Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
    dimensions: int = 1,
    channels: int | None = None,
) -> BaseState:
    """Read a test set: an array with the axes (sample, frame, channel, *space).

    Args:
        source: A path, or a file's bytes.
        variable: Which array, if there are several.
        sample: Only this member of the batch.
        frame: Which time, if the array holds trajectories.
        endpoint: Whether the last point of each axis repeats the first.
        dimensions: How many of the array's last axes are space.
        channels: How many fields the axis before them holds, if there is such an axis.

    Returns:
        A stack of `values`, and `notes`. It can be passed as `states`.

    Example:
        >>> test_u = tangentscope.read_states("test.h5", variable="tensor", frame=0)
    """
    picks: dict[str, Any] = {"variable": variable, "sample": sample, "frame": frame}
    with _variables(source) as variables:
        layout: dict[str, Any] = {"dimensions": dimensions, "channels": channels}
        return read_fields(variables, stack=True, endpoint=endpoint, **layout, **picks)


@contextmanager
def _variables(source: str | Path | bytes) -> Iterator[list[Variable]]:
    kind = "file"
    try:
        source = bytes(source) if isinstance(source, bytes | bytearray) else Path(source)
        head = _head(source)
        kind = _kind(head)
        with np.errstate(all="ignore"), _open(source, kind, head) as variables:
            yield variables
    except StateError:
        raise
    except MemoryError as error:
        raise StateTooLargeError(f"the {kind} declares more data than fits in memory") from error
    except Exception as error:  # each library has its own ways to fail on bad bytes
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise StateError(f"the {kind} is cut or damaged ({detail})") from error


def _head(source: Path | bytes) -> bytes:
    if isinstance(source, bytes):
        check_bytes(len(source), "the file has")
        return source[:HEAD_BYTES]
    try:
        with source.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise StateError(f"cannot read {str(source)!r}: {error.strerror}") from error


def _kind(head: bytes) -> str:
    if head.startswith(b"\x93NUMPY"):
        return ".npy file"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip archive"
    if any(head.startswith(HDF5_SIGNATURE, offset) for offset in HDF5_OFFSETS):
        return "HDF5 file"
    if head.startswith((b"CDF\x01", b"CDF\x02")):
        return "NetCDF3 file"
    if head[124:128] in (b"\x00\x01IM", b"\x01\x00MI"):
        return "MATLAB file"
    if re.match(rb"MATLAB \d\.\d MAT-file", head):
        raise StateError("the MATLAB file is cut or damaged: its header is incomplete")
    for signature, what in REFUSED.items():
        if re.match(signature, head):
            raise StateError(f"the file is {what}")
    return "file"


def _open(source: Path | bytes, kind: str, head: bytes) -> AbstractContextManager[list[Variable]]:
    if kind == "HDF5 file":
        from .hdf5 import hdf5_variables

        return hdf5_variables(source, matlab=head.startswith(b"MATLAB"))
    if kind == ".npy file":
        return nullcontext(npy_variables(source))
    if kind == "NetCDF3 file":
        from .netcdf import netcdf_variables

        large = isinstance(source, Path) and source.stat().st_size > MAX_BYTES
        return netcdf_variables(source if large else _whole(source))
    load = {"zip archive": _archive_variables, "MATLAB file": matlab_variables}
    return nullcontext(load.get(kind, _text_variables)(_whole(source)))


def _whole(source: Path | bytes) -> bytes:
    if isinstance(source, bytes):
        return source
    check_bytes(source.stat().st_size, "only HDF5, NetCDF and .npy are sliced, and this file has")
    with source.open("rb") as file:
        return file.read(MAX_BYTES)


def _archive_variables(data: bytes) -> list[Variable]:
    with open_archive(data) as archive:
        names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names):
            return torch_variables(archive)
        if "xl/workbook.xml" in names:
            from .workbooks import workbook_variables

            return workbook_variables(archive)
        if not names or any(name.endswith(".npy") for name in names):
            return npz_variables(archive)
    raise StateError("the zip archive is not an .npz, .xlsx or .pt file; unpack it first")


def _text_variables(data: bytes) -> list[Variable]:
    text = decode(data)
    if text is None:
        raise StateError(f"the file's format is not recognised; {SUPPORTED}")
    if not text.strip():
        raise StateError("the file is empty")
    if text.startswith("version https://git-lfs"):
        raise StateError("the file is a Git LFS pointer, not the data; run git lfs pull")
    if (sheet := flat_list(text)) is not None:
        return table_variables(sheet)
    if re.match(r"\s*(\{|\[\s*([-\d\[{\"]|NaN|null|Infinity|$))", text):
        return json_variables(text)
    return table_variables(split_text(text))
