"""Arrays that are named on the command line, as FILE or FILE:ARRAY."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import RequestError, StateError
from ..formats.files.opening import DataFile
from ..formats.state import MAX_VALUES
from ..formats.variables import ALL, Variable, listed, quoted


def by_name(flag: str, texts: list[str]) -> dict[str, str]:
    """Repeated NAME=VALUE options. A single value that has no name comes under the name ""."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name.isidentifier() and value) or Path(split(text)[0]).exists():
            name, value = "", text
        all_have_names = bool(name) and "" not in found
        if name in found or (found and not all_have_names):
            raise RequestError(f"{flag} is given twice; to give several, write {flag} NAME=VALUE")
        found[name] = value
    return found


def split(text: str) -> tuple[str, str | None]:
    """The file, and the array in it if one is named."""
    path, colon, array = text.rpartition(":")
    return (path, array) if colon and not Path(text).exists() else (text, None)


@contextmanager
def opened(path: str, array: str | None, usual: str = "") -> Iterator[Variable]:
    """The array of that name, or else the file's only one, or else the one called `usual`."""
    file = DataFile(path)
    try:
        held = [one for one in file.variables if one.shape and not one.is_grid]
        wanted = array or (usual if len(held) > 1 else None)
        fitting = [one for one in file.variables if wanted in (one.path, one.name)]
        chosen = held if wanted is None else fitting
        if len(chosen) != 1:
            cause = f"has no array {quoted(array)}" if array and not fitting else "is ambiguous"
            names = listed([one.path for one in held]) or "no arrays"
            raise StateError(f"{path} {cause}: it holds {names}; write {path}:ARRAY")
        with file.reading():
            yield chosen[0]
    finally:
        file.close()


def as_stored(array: Variable) -> np.ndarray:
    """The whole array in its own type, since an input of integers or booleans is held fixed."""
    size = np.prod(array.shape, dtype=float)
    if size > MAX_VALUES:
        raise StateError(f"{array.label} holds {size:,.0f} values; the limit is {MAX_VALUES:,}")
    return np.array(array.read((ALL,) * len(array.shape))).reshape(array.shape)


def read_array(path: str, array: str | None, usual: str = "") -> np.ndarray:
    with opened(path, array, usual) as found:
        return as_stored(found)
