"""The `.tscope` files in a folder and below it, known by their headers."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import NotFoundError, SavedFileError
from .tscope import SUFFIX, Header, SavedFile

# What the name of a file begins with if it was dropped on the page.
DROPPED = "(dropped)/"
MAX_DROPPED_BYTES = 2**26


class Entry(NamedTuple):
    """One saved file. `stamp` changes when the file does. `problem` says why it has no header."""

    path: Path
    stamp: str
    header: Header | None = None
    problem: str = ""


class Folder:
    """The saved files below a folder, each named by `prefix` and its path from there."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.path = path.expanduser().resolve()
        self._prefix = prefix
        self._known: dict[str, Entry] = {}

    @classmethod
    def existing(cls, path: Path) -> "Folder":
        if not path.expanduser().is_dir():
            raise NotFoundError(f"{path} is no folder; give the one that holds the {SUFFIX} files")
        return cls(path)

    def entries(self) -> dict[str, Entry]:
        """The files by name. Only those that have changed are read again."""
        self._known = dict(self._below(self.path, self._prefix))
        return self._known

    def open(self, name: str) -> SavedFile:
        """The file of that name. It is never made into a path, so no other file can be opened."""
        if not (entry := self.entries().get(name)):
            raise NotFoundError(f"there is no saved result {name[:200]!r}")
        if entry.problem:
            raise SavedFileError(entry.problem)
        return SavedFile(entry.path, name)

    def _below(self, folder: Path, prefix: str) -> Iterator[tuple[str, Entry]]:
        try:
            found = sorted(os.scandir(folder), key=lambda each: each.name)
        except FileNotFoundError:
            return
        except OSError as error:
            name = prefix or "the folder"
            yield name, Entry(folder, "", problem=f"cannot read {name}: {error.strerror}")
            return
        for each in found:
            name = prefix + os.fsencode(each.name).decode(errors="backslashreplace")
            if each.name.startswith("."):  # also a file that is still being written
                continue
            if each.is_dir(follow_symlinks=False):
                yield from self._below(Path(each), f"{name}/")
            elif each.is_symlink() and not Path(os.path.realpath(each)).is_relative_to(self.path):
                if each.name.lower().endswith(SUFFIX) or os.path.isdir(each):
                    problem = f"{name} is a link that leads out of the folder, so it is not opened"
                    yield name, Entry(Path(each), "", problem=problem)
            elif each.name.lower().endswith(SUFFIX) and os.path.isfile(each):
                yield name, self._entry(each, name)

    def _entry(self, file: os.DirEntry[str], name: str) -> Entry:
        try:
            status = file.stat()
            stamp = f"{status.st_ctime_ns}-{status.st_mtime_ns}-{status.st_size}"
        except OSError:  # it has just gone, which opening it will say
            stamp = ""
        if (known := self._known.get(name)) and known.stamp == stamp:
            return known
        try:
            return Entry(Path(file), stamp, SavedFile(Path(file), name).header)
        except SavedFileError as error:
            return Entry(Path(file), stamp, problem=str(error))
