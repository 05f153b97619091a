"""Uploaded states: one JSON Lines file each, named by its values, under the user's home folder."""

import base64
import hashlib
import json
import logging
import math
import os
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..errors import NotFoundError, StateError, StorageError
from ..storage import home, write_atomically
from .state import BaseState

# Version 2 adds `shape` and `count`. A single line of values is still written as version 1.
FORMAT_VERSION = 2

_ID = re.compile(r"[0-9a-f]{24}")
_MAX_NAME = 120


@dataclass(frozen=True)
class StoredState:
    id: str
    name: str
    points: int
    notes: tuple[str, ...]
    shape: tuple[int, ...]
    # How many states a stack holds; None for a single state.
    count: int | None
    # The size of the file's own domain.
    length: float | list[float] | None = None
    saved: datetime | None = None


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def record(state: BaseState, name: str, *, stack: bool = False) -> StoredState:
    """What a state would be stored as. The same values get the same id; `name` is only a label."""
    count, shape = len(state.values) if stack else None, state.values.shape[stack:]
    state_id = _identify(_content(state.values), shape, count)
    length = [*state.length] if isinstance(state.length, tuple) else state.length
    return StoredState(state_id, _label(name), math.prod(shape), state.notes, shape, count, length)


def save(state: BaseState, name: str, *, stack: bool = False) -> StoredState:
    """Values that are stored already keep their name and date, and take a new domain length."""
    stored = record(state, name, stack=stack)
    try:
        load(stored.id)
    except (NotFoundError, StateError):
        _write(stored, state.values)
        return describe(stored.id)
    older = describe(stored.id)
    if stored.length not in (None, older.length):
        _amend(older := replace(older, length=stored.length, notes=stored.notes))
    note = f"These values were stored already, as {older.name!r}, and keep that name."
    return replace(older, notes=(*stored.notes, note))


def rename(state_id: str, name: str) -> StoredState:
    if not _label(name).strip():
        raise StateError("a state's name cannot be empty")
    _amend(replace(describe(state_id), name=_label(name)))
    return describe(state_id)


def _amend(stored: StoredState) -> None:
    """The file's time is the state's date, so it stays."""
    times = _path(stored.id).stat()
    _write(stored, load(stored.id))
    os.utime(_path(stored.id), ns=(times.st_atime_ns, times.st_mtime_ns))


def _label(name: str) -> str:
    return "".join(c for c in name if c.isprintable())[:_MAX_NAME]


def _content(values: Array) -> bytes:
    return np.asarray(values + 0.0, "<f8").tobytes()  # + 0.0 turns −0 into 0


def _write(stored: StoredState, values: Array) -> None:
    fields = {"format_version": FORMAT_VERSION, **vars(stored)}
    del fields["saved"]
    if stored.length is None:
        del fields["length"]
    if _is_one_line(stored.shape, stored.count):
        fields["format_version"] = 1
        del fields["shape"], fields["count"]
    # Two lines, so that a listing reads only the first.
    lines = json.dumps(fields).encode(), base64.b64encode(_content(values))
    write_atomically(_path(stored.id), b'%s\n"%s"\n' % lines)


def describe(state_id: str) -> StoredState:
    return _read(state_id, values=False)[0]


def load(state_id: str) -> Array:
    stored, encoded = _read(state_id, values=True)
    try:
        content = base64.b64decode(encoded)
    except ValueError:
        content = b""
    if _identify(content, stored.shape, stored.count) != stored.id:
        raise _damaged(state_id)
    values = np.frombuffer(content, "<f8").astype(float).reshape(-1, *stored.shape)
    return values if stored.count else values[0]


def _is_one_line(shape: tuple[int, ...], count: int | None) -> bool:
    return count is None and len(shape) == 1


def _identify(content: bytes, shape: tuple[int, ...], count: int | None) -> str:
    layout = "" if _is_one_line(shape, count) else json.dumps([count, shape])
    return hashlib.sha256(layout.encode() + content).hexdigest()[:24]


def listing() -> list[StoredState]:
    found = []
    for path in (home() / "states").glob("*.jsonl"):
        try:
            found.append(describe(path.stem))
        except (NotFoundError, StateError) as error:
            logging.getLogger(__name__).warning("%s", error)
    return sorted(found, key=lambda stored: (stored.name, stored.id))


def delete(state_id: str) -> None:
    try:
        _path(state_id).unlink()
    except FileNotFoundError:
        raise _unknown(state_id) from None
    except OSError as error:
        raise StorageError(_path(state_id), str(error.strerror)) from error


def _read(state_id: str, *, values: bool) -> tuple[StoredState, bytes]:
    try:
        with _path(state_id).open("rb") as file:
            header = json.loads(file.readline())
            encoded = file.readline() if values else b""
        newer = header["format_version"] > FORMAT_VERSION
        if not newer:
            points, notes = header["points"], tuple(header["notes"])
            layout = tuple(header.get("shape", [points])), header.get("count")
            saved = datetime.fromtimestamp(_path(state_id).stat().st_mtime, UTC)
            return StoredState(
                state_id, header["name"], points, notes, *layout, header.get("length"), saved
            ), encoded
    except (FileNotFoundError, NotADirectoryError):
        raise _unknown(state_id) from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise _damaged(state_id) from None
    raise StateError(f"state {state_id} was stored by a newer tangentscope; upgrade to open it")


def _path(state_id: str) -> Path:
    if not is_id(state_id):
        raise _unknown(state_id)
    return home() / "states" / f"{state_id}.jsonl"


def _unknown(state_id: str) -> NotFoundError:
    return NotFoundError(f"no stored state has the id {state_id[:80]!r}; /states lists them")


def _damaged(state_id: str) -> StateError:
    return StateError(f"the file of state {state_id} is damaged; upload the state again")
