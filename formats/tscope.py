"""The `.tscope` file: a zip of JSON and of NumPy arrays. Nothing in it is ever run."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO, Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from .. import __version__
from ..errors import SavedFileError
from ..solvers.equation import NUMERICS_VERSION

# Version 2 gives a card its rules, its physics, each run's scores and its fields.
# Version 3 makes a reference a table of its steps.
FORMAT_VERSION = 3
SUFFIX = ".tscope"
MAX_HEADER_BYTES, MAX_BODY_BYTES = 2**20, 2**29
_CHUNK_BYTES = 2**20
# pydantic gives its first error only with all the others, at a kilobyte each.
_MAX_LISTED_ERRORS = 1000
MAX_LABELS = 100
_HEADER, _BODY = "tangentscope.json", "body.json"

Kind: TypeAlias = Literal["report", "study", "assessment", "reference", "monitor"]
Value: TypeAlias = Annotated[int, Field(ge=-(2**63), lt=2**64)] | float | str


class Header(BaseModel):
    """What a list of files shows. It is read without the rest."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    kind: Kind
    title: str
    saved: str
    versions: dict[str, str]
    # The sha256 of each model, or of a reference's solver.
    models: dict[str, str] = {}
    summary: dict[str, Value | None] = {}
    labels: dict[str, Value] = Field({}, max_length=MAX_LABELS)
    study: str | None = None

    @classmethod
    def now(cls, kind: Kind, title: str, **others: Any) -> "Header":
        versions = {"tangentscope": __version__, "numerics": str(NUMERICS_VERSION)}
        versions |= {name: version(name) for name in ("numpy", "torch")}
        saved = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(kind=kind, title=title, saved=saved, versions=versions, **others)


def write(
    file: IO[bytes],
    header: Header,
    body: Mapping[str, Any],
    arrays: Iterable[tuple[str, bytes]] = (),
) -> None:
    """`arrays` are named, and each comes from `array_bytes`."""
    texts = {_HEADER: header.model_dump_json(indent=1).encode(), _BODY: json.dumps(body).encode()}
    for (name, text), limit in zip(texts.items(), (MAX_HEADER_BYTES, MAX_BODY_BYTES), strict=True):
        if len(text) > limit:
            raise SavedFileError(f"{name} would take {len(text):,} bytes; the limit is {limit:,}")
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, text, zipfile.ZIP_DEFLATED)
        for name, content in arrays:
            archive.writestr(f"arrays/{name}.npy", content)


def array_bytes(values: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), np.array(values, order="C", copy=None), allow_pickle=False)
    return buffer.getvalue()


def array_of(content: bytes) -> np.ndarray:
    values: np.ndarray = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if values.dtype.kind not in "biufc":
        raise ValueError("an array holds no numbers")
    return values


class SavedFile:
    """An open file, from a path or from its bytes. Each array is read when it is asked for."""

    def __init__(self, source: Path | bytes, name: str | None = None) -> None:
        self._source = source.absolute() if isinstance(source, Path) else source
        self.name = name or (str(source) if isinstance(source, Path) else "this file")
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        except OSError as error:
            raise SavedFileError(f"cannot read {self.name}: {error.strerror}") from None
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise self._not_a_whole_zip() from None
        if _HEADER not in self._zip.namelist():
            raise self._foreign()
        with self.checking():
            fields = from_json(self._read(_HEADER, MAX_HEADER_BYTES))
            if isinstance(fields["format"], int) and fields["format"] > FORMAT_VERSION:
                raise SavedFileError(
                    f"{self.name} has format version {fields['format']}, and this tangentscope "
                    f"reads up to {FORMAT_VERSION}; upgrade tangentscope"
                )
            self.header = Header.model_validate(fields)
            self._size(_BODY, MAX_BODY_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedFile, (self._source, self.name)

    def body(self) -> Any:
        with self.checking():
            return json.loads(self.body_text())

    def body_text(self, max_bytes: int = MAX_BODY_BYTES) -> bytes:
        """Only a file that is large itself may hold very many values."""
        with self.checking():
            self._size(_BODY, max_bytes)
            # Parsed, each value takes up to 100 bytes of memory, however few it takes in the file.
            # A real result has one for every 3 packed bytes, and for every 13 unpacked ones.
            packed_bytes = self._zip.getinfo(_BODY).compress_size
            limit = min(max_bytes // 32 + packed_bytes, max_bytes // 8)
            chunks, values = [], 0
            with self._zip.open(_BODY) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    chunks.append(chunk)
                    # Each value follows one of these marks.
                    values += sum(map(chunk.count, b",[{"))
                    if values > limit:
                        raise SavedFileError(
                            f"{self.name} is too large: its {_BODY} holds over {limit:,} values"
                        )
            return b"".join(chunks)

    def array(self, name: str) -> np.ndarray:
        with self.checking():
            return array_of(self.content(name))

    def array_names(self) -> set[str]:
        members = self._zip.namelist()
        return {each.removeprefix("arrays/").removesuffix(".npy") for each in members}

    def content(self, name: str) -> bytes:
        with self.checking():
            # Arrays are not compressed, so none is larger than it is in the file.
            member = f"arrays/{name}.npy"
            return self._read(member, self._zip.getinfo(member).compress_size)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Whatever does not have the form that we write is damage."""
        try:
            yield
        except SavedFileError:
            raise
        except ValidationError as error:
            if (count := error.error_count()) > _MAX_LISTED_ERRORS:
                raise SavedFileError(f"{self.name} is damaged ({count:,} wrong values)") from None
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise SavedFileError(f"{self.name} is damaged ({where:.80}: {first['msg']})") from None
        except DAMAGE as error:
            raise SavedFileError(f"{self.name} is damaged ({error!s:.200})") from None

    def _read(self, member: str, limit: int) -> bytes:
        size = self._size(member, limit)
        with self._zip.open(member) as file:
            return file.read(size + 1)

    def _size(self, member: str, limit: int) -> int:
        if (size := self._zip.getinfo(member).file_size) > limit:
            raise SavedFileError(
                f"{self.name} is too large: its {member} unpacks to {size:,} bytes, and the limit "
                f"is {limit:,}"
            )
        return size

    def _not_a_whole_zip(self) -> SavedFileError:
        source = self._source
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            start = file.read(47)
        # A zip begins with these bytes, and has the name of its first member from byte 30 on.
        if not (b"PK\3\4".startswith(start[:4]) and _HEADER.encode().startswith(start[30:])):
            return self._foreign()
        return SavedFileError(f"{self.name} is cut short; copy it again")

    def _foreign(self) -> SavedFileError:
        return SavedFileError(f"{self.name} is not a result or a reference that tangentscope saved")


DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, MemoryError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
)
