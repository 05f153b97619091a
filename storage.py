"""Where users' files live, and how they are written."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import filelock
import platformdirs

from .errors import RequestError, StorageError

# What is being written has such a name. One that is untouched for an hour was left by a crash.
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 3600


def home() -> Path:
    """The folder of uploaded states and the user's checkpoints."""
    chosen = os.environ.get("TANGENTSCOPE_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("tangentscope")


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write so that a reader, or a crash, finds the old file or the whole new one."""
    partial = _new_partial(path.parent)
    with writing(path):
        file = partial.open("wb")
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder inside `home` that lasts as long as this block."""
    folder = _new_partial(home())
    with writing(folder):
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _new_partial(folder: Path) -> Path:
    remove_abandoned(folder)
    return folder / f".{uuid.uuid4().hex}.partial"


def remove_abandoned(folder: Path) -> None:
    """Delete what killed processes were writing in this folder."""
    with suppress(OSError):
        for name in filter(_PARTIAL.fullmatch, os.listdir(folder)):
            with suppress(OSError):  # it is another user's, or has just gone
                path = folder / name
                if time.time() - path.lstat().st_mtime < _ABANDONED_SECONDS:
                    continue
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A block that makes the file's folder first, and names the file in any error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageError(path, error.strerror or str(error)) from error


@contextmanager
def claimed(path: Path, force: bool) -> Iterator[Path]:
    """Reserve a file before the work that fills it, so that no other run can take its name."""
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RequestError(f"another run is writing {path}; choose another --name") from None
    try:
        if path.is_dir():
            raise RequestError(f"{path} is a folder; give the name of a file")
        if path.exists() and not force:
            raise RequestError(f"{path} exists; choose another --name, or replace it with --force")
        yield path
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
