"""The zip container of .npz, .xlsx and .pt files."""

import io
import zipfile

from ..errors import StateError
from .state import check_bytes
from .variables import check_variable_count


def open_archive(data: bytes) -> zipfile.ZipFile:
    # Counted first, because zipfile builds an object for each directory entry on opening.
    check_variable_count(data.count(b"PK\x01\x02"))
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    check_bytes(sum(member.file_size for member in members), "the archive unpacks to")
    if len({member.filename.lower() for member in members}) < len(members) and not all(
        member.filename.endswith(".npy") for member in members
    ):
        raise StateError("the archive holds two members of the same name")
    for member in members:
        if member.flag_bits & 1:
            raise StateError("the archive is encrypted; save it without a password")
        # zipfile bounds the output of no other method.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise StateError("the archive uses a compression other than deflate")
    return archive


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unlike `ZipFile.read`, this never inflates more than the member declares."""
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


def repacked(archive: zipfile.ZipFile) -> io.BytesIO:
    """An uncompressed copy, so that another library sees only the bytes that were checked."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for member in archive.infolist():
            target.writestr(member.filename, read_member(archive, member))
    copy.seek(0)
    return copy
