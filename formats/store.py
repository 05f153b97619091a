"""Uploaded states: one JSON Lines file each, named by its values, under the user's home folder."""

import base64
import hashlib
import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import NotFoundError, StateError
from ..solvers.arrays import State
from ..storage import home, write_atomically
from .state import BaseState

FORMAT_VERSION = 1

_ID = re.compile(r"[0-9a-f]{24}")
_MAX_NAME = 120


@dataclass(frozen=True)
class StoredState:
    id: str
    name: str
    points: int
    notes: tuple[str, ...]


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def save(state: BaseState, name: str) -> StoredState:
    """The same values get the same id; `name` is only a label."""
    content = (state.values + 0.0).astype("<f8").tobytes()  # + 0.0 turns −0 into 0
    label = "".join(c for c in name if c.isprintable())[:_MAX_NAME]
    stored = StoredState(
        hashlib.sha256(content).hexdigest()[:24], label, len(state.values), state.notes
    )
    # Two lines, so that a listing reads only the first.
    header = json.dumps({"format_version": FORMAT_VERSION, **vars(stored)}).encode()
    write_atomically(_path(stored.id), b'%s\n"%s"\n' % (header, base64.b64encode(content)))
    return stored


def describe(state_id: str) -> StoredState:
    return _read(state_id, values=False)[0]


def load(state_id: str) -> State:
    stored, encoded = _read(state_id, values=True)
    try:
        content = base64.b64decode(encoded)
    except ValueError:
        content = b""
    if hashlib.sha256(content).hexdigest()[:24] != stored.id:
        raise _damaged(state_id)
    return np.frombuffer(content, "<f8").astype(float)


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


def _read(state_id: str, *, values: bool) -> tuple[StoredState, bytes]:
    try:
        with _path(state_id).open("rb") as file:
            header = json.loads(file.readline())
            encoded = file.readline() if values else b""
        newer = header["format_version"] > FORMAT_VERSION
        if not newer:
            notes = tuple(header["notes"])
            return StoredState(state_id, header["name"], header["points"], notes), encoded
    except FileNotFoundError:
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
