"""Files that users have sent: data sets, predictions and ONNX models. They are kept as they came.

Each has a folder under `home`, named by the hash of its content, with `content` and `about.json`.
"""

import hashlib
import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from ..errors import NotFoundError, RequestError, StorageError
from ..formats.store import is_id
from ..rest.checks import Upload
from ..storage import home, scratch_folder, write_atomically, writing

FORMAT_VERSION = 1

_LONGEST_NAME = 120
_NETWORK = re.compile(rb"\.weight|\.bias|state_dict|_metadata|torch\.nn|__torch__")


class Arriving:
    """A file that is still being written. `upload` is set once it is whole."""

    upload: Upload

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest = file, hashlib.sha256()

    def write(self, piece: bytes) -> None:
        self._file.write(piece)
        self.digest.update(piece)


@contextmanager
def arriving(name: str) -> Iterator[Arriving]:
    """Store what is written in this block. If the block fails, nothing is kept."""
    name = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))[-_LONGEST_NAME:]
    with scratch_folder() as scratch, writing(content := scratch / "content"):
        with content.open("wb") as file:
            yield (new := Arriving(file))
        if not content.stat().st_size:
            raise RequestError(f"{name} is empty, or a folder; zip a zarr store to send it")
        upload_id = new.digest.hexdigest()[:24]
        _folder(upload_id).mkdir(parents=True, exist_ok=True)
        content.replace(_folder(upload_id) / "content")
    about = {"format_version": FORMAT_VERSION, "name": name or "upload"}
    about["holds_weights"] = _holds_weights(_folder(upload_id) / "content")
    write_atomically(_folder(upload_id) / "about.json", json.dumps(about).encode())
    new.upload = describe(upload_id)


def _holds_weights(path: Path) -> bool:
    """Whether a file is torch's, with a network in it. Its index is searched, and never loaded."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # it may be damaged in any way
        index = next(name for name in archive.namelist() if name.endswith("data.pkl"))
        with archive.open(index) as file:
            return _NETWORK.search(file.read(2**20)) is not None
    return False


def add(name: str, content: bytes) -> Upload:
    with arriving(name) as new:
        new.write(content)
    return new.upload


def describe(upload_id: str) -> Upload:
    try:
        about = json.loads((_folder(upload_id) / "about.json").read_bytes())
        status = (_folder(upload_id) / "content").stat()
        version, name = int(about["format_version"]), str(about["name"])
    except (OSError, ValueError, KeyError, TypeError):
        raise _unknown(upload_id) from None
    if version > FORMAT_VERSION:
        raise RequestError(f"the file {upload_id} was stored by a newer tangentscope; upgrade")
    saved = datetime.fromtimestamp(status.st_mtime, UTC)
    return Upload(
        id=upload_id,
        name=name,
        size=status.st_size,
        saved=saved,
        holds_weights=bool(about.get("holds_weights")),
    )


def path_of(upload_id: str) -> Path:
    describe(upload_id)
    return _folder(upload_id) / "content"


def listing() -> list[Upload]:
    """The newest first."""
    found = []
    for folder in (home() / "uploads").glob("*"):
        with suppress(RequestError):
            found.append(describe(folder.name))
    return sorted(found, key=lambda upload: upload.saved, reverse=True)


def delete(upload_id: str) -> None:
    try:
        shutil.rmtree(_folder(upload_id))
    except FileNotFoundError:
        raise _unknown(upload_id) from None
    except OSError as error:
        raise StorageError(_folder(upload_id), str(error.strerror)) from error


def _folder(upload_id: str) -> Path:
    if not is_id(upload_id):
        raise _unknown(upload_id)
    return home() / "uploads" / upload_id


def _unknown(upload_id: str) -> NotFoundError:
    return NotFoundError(
        f"no uploaded file has the id {upload_id[:80]!r}; it was deleted, or sent to another server"
    )
