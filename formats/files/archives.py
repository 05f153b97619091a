"""The zip container of .npz, .xlsx and .pt files."""

import zipfile

from ...errors import StateError
from ..state import check_bytes
from ..variables import Variable
from .numpy_files import npz_variables
from .source import ZARR_MARKS, Source


def variables(source: Source) -> list[Variable]:
    archive = source.closing.enter_context(zipfile.ZipFile(source.stream))
    members, names = archive.infolist(), archive.namelist()
    source.check_count(len(members))
    size = sum(member.file_size for member in members)
    source.check_declared(size, "the archive unpacks to")
    if any(member.flag_bits & 1 for member in members):
        raise StateError("the archive is encrypted; save it without a password")
    if any(name.endswith("/data.pkl") for name in names):
        from .torch_files import torch_variables

        return torch_variables(source, archive)
    if "xl/workbook.xml" in names:
        from .workbooks import workbook_variables

        check_bytes(size, "the workbook unpacks to")
        return workbook_variables(source)
    if not names or any(name.endswith(".npy") for name in names):
        return npz_variables(source, archive)
    if folders := [name.rpartition("/")[0] for name in names if name.endswith(ZARR_MARKS)]:
        from .zarr_stores import zipped_variables

        return zipped_variables(source, archive, min(folders, key=len))
    raise StateError(
        "the zip archive is not an .npz, .xlsx or .pt file or a zarr store; unpack it first"
    )
