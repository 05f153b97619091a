"""The saved results that a service offers: a folder's, which it only reads, and dropped ones."""

import re
import threading
from itertools import count
from pathlib import Path

from pydantic_core import from_json, to_json

from ..diagnostics.listing import Listing
from ..diagnostics.saved import check_is_result, result_of
from ..errors import NotFoundError, RequestError
from ..formats.folder import DROPPED, MAX_DROPPED_BYTES, Folder
from ..formats.tscope import SUFFIX, SavedFile
from ..storage import write_atomically, writing
from .failures import Failure

# The page parses a result in the service's own process.
_MAX_OPENED_BYTES = 2**27


class Shelf:
    def __init__(self, dropped: Path, folder: Folder | None = None) -> None:
        self._dropped, self._folder = Folder(dropped, DROPPED), folder
        self._naming = threading.Lock()

    def listing(self) -> Listing:
        own = self._folder.entries() if self._folder else {}
        return Listing.of_files(own | self._dropped.entries())

    def content(self, name: str) -> bytes:
        """The JSON of a file's header and of its result, once that has been checked."""
        own = None if name in self._dropped.entries() else self._folder
        file = (own or self._dropped).open(name)
        return b'{"header":%s,"result":%s}' % (to_json(file.header), _checked_body(file))

    def add(self, given: str, content: bytes) -> str:
        """Store a file, and return the name that it gets. Another of the same name stays."""
        shown = re.split(r"[/\\]", given)[-1][:200] or "the file"
        if len(content) > MAX_DROPPED_BYTES:
            raise Failure(413, f"{shown} is too large: the limit is {MAX_DROPPED_BYTES:,} bytes")
        _checked_body(SavedFile(content, shown))
        stem = re.sub(r"[^\w ().,=+@-]", "_", shown.removesuffix(SUFFIX))[:50].lstrip(". ")
        with self._naming:
            for number in count(1):
                count_in_name = f" ({number})" if number > 1 else ""
                name = f"{stem or 'result'}{count_in_name}{SUFFIX}"
                if not (path := self._dropped.path / name).exists():
                    write_atomically(path, content)
                if path.read_bytes() == content:
                    break
        return DROPPED + name

    def remove(self, name: str) -> None:
        if entry := self._dropped.entries().get(name):
            with writing(entry.path):
                entry.path.unlink(missing_ok=True)
        elif self._folder and name in self._folder.entries():
            raise RequestError("only a dropped file can be removed; the folder is never changed")
        else:
            raise NotFoundError(f"there is no saved result {name[:200]!r}")


def _checked_body(file: SavedFile) -> bytes:
    check_is_result(file)
    text = file.body_text(_MAX_OPENED_BYTES)
    with file.checking():
        result_of(file.header.kind, from_json(text))
    return text
