"""An open file, on disk or in memory."""

import io
import mmap
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..state import check_bytes
from ..variables import MAX_VARIABLES, check_variable_count

ZARR_MARKS = (".zarray", ".zgroup", "zarr.json")


@dataclass(frozen=True)
class Source:
    stream: BinaryIO
    # None for an upload, whose declared sizes are not trusted.
    path: Path | None
    # What a library opens is closed with the file.
    closing: ExitStack

    @property
    def head(self) -> bytes:
        head = self.stream.read(8192)
        self.stream.seek(0)
        return head

    def mapped(self) -> bytes | mmap.mmap:
        """All of the content, of which a file on disk loads only the pages that are touched."""
        if isinstance(self.stream, io.BytesIO):
            return self.stream.getvalue()
        return mmap.mmap(self.stream.fileno(), 0, access=mmap.ACCESS_READ)

    def whole(self) -> bytes:
        size = self.stream.seek(0, io.SEEK_END)
        check_bytes(size, "a table is read whole, and this file has")
        self.stream.seek(0)
        return self.stream.read()

    def check_declared(self, size: int, what: str) -> None:
        if not self.path:
            check_bytes(size, what)

    def check_count(self, entries: int) -> None:
        # A data set on disk may have a group for each of its many runs.
        check_variable_count(entries, MAX_VARIABLES * (100 if self.path else 1))
