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
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..errors import NotFoundError, StateError, StorageError
from ..storage import home, write_atomically
from .state import BaseState

# Version 2 added `shape` and `count`, and version 3 `runs` and a line of details. Since version 4
# the values are the file's own, and the details may hold `positions`, `endpoint` and `has_walls`.
FORMAT_VERSION = 4

_ID = re.compile(r"[0-9a-f]{24}")
_MAX_NAME = 120


@dataclass(frozen=True)
class StoredState:
    """The header of a stored state, test set or set of runs."""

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
    # Then `count` is the number of runs, and `shape` begins with their frames.
    runs: bool = False


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def record(state: BaseState, name: str, *, stack: bool = False, **details: Any) -> StoredState:
    """What a state would be stored as. The same values get the same id; `name` is only a label.

    `details` are JSON: the space, and what a file says of its runs. They count towards the id.
    """
    count = len(state.values) if stack else None
    shape = state.values.shape[1:] if stack else state.values.shape
    return StoredState(
        id=_identify(_content(state.values), shape, count, details),
        name=_label(name),
        points=math.prod(shape),
        notes=state.notes,
        shape=shape,
        count=count,
        length=list(state.length) if isinstance(state.length, tuple) else state.length,
        runs="time_step" in details,
    )


def save(state: BaseState, name: str, *, stack: bool = False, **details: Any) -> StoredState:
    """Store a state. Values that are there already keep their name and date, but not `length`."""
    stored = record(state, name, stack=stack, **details)
    try:
        load(stored.id)
    except (NotFoundError, StateError):
        _write(stored, state.values, details)
        return describe(stored.id)
    older = describe(stored.id)
    if stored.length not in (None, older.length):
        older = replace(older, length=stored.length, notes=stored.notes)
        _amend(older)
    note = f"These values were stored already, as {older.name!r}, and keep that name."
    return replace(older, notes=(*stored.notes, note))


def rename(state_id: str, name: str) -> StoredState:
    if not _label(name).strip():
        raise StateError("a state's name cannot be empty")
    _amend(replace(describe(state_id), name=_label(name)))
    return describe(state_id)


def _amend(stored: StoredState) -> None:
    """Rewrite a header, and keep the file's time, which is the state's date."""
    times = _path(stored.id).stat()
    _write(stored, load(stored.id), details_of(stored.id))
    os.utime(_path(stored.id), ns=(times.st_atime_ns, times.st_mtime_ns))


def _label(name: str) -> str:
    return "".join(c for c in name if c.isprintable())[:_MAX_NAME]


def _content(values: Array) -> bytes:
    return np.asarray(values + 0.0, "<f8").tobytes()  # + 0.0 turns −0 into 0


def _write(stored: StoredState, values: Array, details: dict[str, Any]) -> None:
    fields = {"format_version": FORMAT_VERSION, **vars(stored)}
    del fields["saved"]
    # Separate lines, so that a listing reads only the first.
    header = "".join(f"{json.dumps(line)}\n" for line in (fields, details)).encode()
    write_atomically(_path(stored.id), b'%s"%s"\n' % (header, base64.b64encode(_content(values))))


def describe(state_id: str) -> StoredState:
    return _read(state_id, "header")[0]


def details_of(state_id: str) -> dict[str, Any]:
    return _read(state_id, "details")[1]


def load(state_id: str) -> Array:
    stored, details, encoded = _read(state_id, "values")
    try:
        content = base64.b64decode(encoded)
    except ValueError:
        content = b""
    if _identify(content, stored.shape, stored.count, details) != stored.id:
        raise _damaged(state_id)
    values = np.frombuffer(content, "<f8").astype(float).reshape(-1, *stored.shape)
    return values if stored.count else values[0]


def _identify(
    content: bytes, shape: tuple[int, ...], count: int | None, details: dict[str, Any]
) -> str:
    layout = "" if count is None and len(shape) == 1 else json.dumps([count, shape])
    layout += json.dumps(details) if details else ""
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


def _read(state_id: str, up_to: str) -> tuple[StoredState, dict[str, Any], bytes]:
    try:
        with _path(state_id).open("rb") as file:
            header = json.loads(file.readline())
            if header["format_version"] <= FORMAT_VERSION:
                has_details = header["format_version"] >= 3 and up_to != "header"
                details = json.loads(file.readline()) if has_details else {}
                stored = StoredState(
                    id=state_id,
                    name=header["name"],
                    points=header["points"],
                    notes=tuple(header["notes"]),
                    shape=tuple(header.get("shape", [header["points"]])),
                    count=header.get("count"),
                    length=header.get("length"),
                    saved=datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC),
                    runs=header.get("runs", False),
                )
                return stored, details, file.readline() if up_to == "values" else b""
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
