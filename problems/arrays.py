"""A user's arrays: checked and hashed a chunk at a time, and never copied whole."""

import copy
import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..errors import RequestError, StateError
from ..formats import store
from ..formats.state import BaseState
from ..solvers.equation import LARGEST

# A reply repeats an array of up to this many values. A larger one stands there as its hash.
MAX_ECHOED = 2**16
_CHUNK_VALUES = 2**18
# Hashing this many values takes seconds. Of a larger data set, only so many frames are read.
MAX_HASHED, _SAMPLED_FRAMES = 2**28, 256


class UserArray:
    """A user's array, held as it was given so that a large test set is never copied.

    In JSON, NaN is null, and a complex array is {"real": …, "imag": …}.
    """

    _is_withheld = False
    # Whether the file that it came from, or a layout, has said which axes are space.
    has_known_axes = False

    def __init__(self, values: Any, *, keeps_integers: bool = False) -> None:
        if isinstance(values, BaseState):
            values, self.has_known_axes = values.values, values.has_known_axes
        self.values: Any = as_array(values)
        self._keeps_integers = keeps_integers
        self._finite_under: set[bytes] = set()
        if self.values.size == 0:
            raise ValueError("the array holds no states")

    @property
    def is_complex(self) -> bool:
        return bool(np.iscomplexobj(self.values))

    @property
    def is_discrete(self) -> bool:
        return self.values.dtype.kind in "biu"

    def check_finite(self, name: str, mask: Array | None = None) -> None:
        """Refuse NaN and huge values, except at masked points."""
        if (key := b"" if mask is None else mask.tobytes()) not in self._finite_under:
            for start, chunk in self._chunks():
                check_finite(chunk, mask, f"{name}: the value at index", start)
            self._finite_under.add(key)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(str(self.values.shape).encode())
        for _, chunk in self._chunks():
            digest.update(chunk.tobytes())
        return digest.hexdigest()[:24]

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        values = np.atleast_1d(self.values)
        rows = max(1, _CHUNK_VALUES * len(values) // values.size)
        for start in range(0, len(values), rows):
            yield start, as_floats(values[start : start + rows]) + 0.0  # −0 becomes 0

    def __eq__(self, other: object) -> bool:
        return other is self or isinstance(other, UserArray) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<array of shape {tuple(self.values.shape)}>"

    def withheld(self) -> Self:
        """The same array, which stands in a result as its hash however small it is."""
        other = copy.copy(self)
        other.values, other._is_withheld = self.values, True
        return other

    @property
    def _label(self) -> str:
        return f"sha256:{self.digest}"

    def to_json(self, *, whole: bool) -> Any:
        if not whole and (self._is_withheld or math.prod(self.values.shape) > MAX_ECHOED):
            return self._label
        values = np.asarray(self.values)
        if self._keeps_integers and self.is_discrete:
            return values.tolist()
        if self.is_complex:
            return {"real": _listed(values.real), "imag": _listed(values.imag)}
        return _listed(values)


class UserRuns(UserArray):
    """Runs of shape (runs, frames, *state). Those of a file stay there until they are used."""

    def __init__(self, values: Any) -> None:
        is_lazy = hasattr(values, "shape") and not isinstance(values, np.ndarray)
        if is_lazy and not hasattr(values, "detach"):
            self.values, self._keeps_integers = values, False
            self.has_known_axes = getattr(values, "has_known_axes", False)
        else:
            super().__init__(values)
        if len(self.values.shape) < 3 or not all(self.values.shape):
            raise ValueError(
                f"expected runs of shape (runs, frames, …), got {tuple(self.values.shape)}; for a "
                "single run, add a first axis"
            )

    @cached_property
    def is_complex(self) -> bool:
        return bool(np.iscomplexobj(self.frames(0, 0, 1)))

    def frames(self, run: int, start: int, stop: int) -> Array:
        return as_floats(as_array(self.values[int(run), int(start) : int(stop)]))

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        for run, start, stop in self._hashed_frames():
            try:
                yield run, self.frames(run, start, stop) + 0.0
            except StateError:  # frames that a file cannot give matter only where they are used
                yield run, np.array(np.nan)

    def _hashed_frames(self) -> Iterator[tuple[int, int, int]]:
        runs, frames, *state = self.values.shape
        if self._is_sampled:
            for index in range(_SAMPLED_FRAMES):
                # The golden ratio spreads the frames evenly over time.
                frame = int(0.618034 * index % 1 * frames)
                yield index * runs // _SAMPLED_FRAMES, frame, frame + 1
        else:
            together = max(1, _CHUNK_VALUES // math.prod(state))
            for run, start in itertools.product(range(runs), range(0, frames, together)):
                yield run, start, min(start + together, frames)

    @property
    def _is_sampled(self) -> bool:
        return math.prod(self.values.shape) > MAX_HASHED

    @property
    def _label(self) -> str:
        return f"sampled-sha256:{self.digest}" if self._is_sampled else super()._label

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the values of an open file, which a pickled report cannot take along."""
        is_in_memory = isinstance(self.values, np.ndarray)
        stand_in = np.broadcast_to(np.nan, self.values.shape) if not is_in_memory else self.values
        return {**vars(self), "digest": self.digest, "values": stand_in}


class SomeRuns:
    """A view of some runs of a data set, which stays in its files."""

    def __init__(self, runs: Any, rows: Array) -> None:
        self._runs, self._rows = runs, rows
        self.shape = (len(rows), *runs.shape[1:])

    def __getitem__(self, index: tuple[int, slice]) -> Any:
        run, frames = index
        return self._runs[int(self._rows[run]), frames]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array([self._runs[int(row), :] for row in self._rows], dtype)


@lru_cache(maxsize=4)
def stored_values(state_id: str) -> Array:
    """The stack that is stored under this id. An id is a hash, so the cache cannot go stale."""
    return store.load(state_id).reshape(-1, *store.describe(state_id).shape)


def values_of(given: "UserArray | str") -> Any:
    """The values of a user's array, or of the stored one with that id."""
    return stored_values(given) if isinstance(given, str) else given.values


def check_finite(values: Array, mask: Array | None, what: str, start: int = 0) -> None:
    fine = np.abs(values) <= LARGEST
    if mask is not None and values.shape[-mask.ndim :] == mask.shape:
        fine |= ~mask
    if not fine.all():
        first, *rest = np.unravel_index(fine.argmin(), fine.shape)
        raise RequestError(
            f"{what} {', '.join(map(str, [start + first, *rest]))} is "
            f"{values.flat[fine.argmin()]:.4g}; all must be finite (no NaN) and under {LARGEST:g}, "
            "unless they are masked by `space`"
        )


def as_floats(values: Any) -> Array:
    return np.array(values, dtype="<c16" if np.iscomplexobj(values) else "<f8")


def _listed(values: Array) -> Any:
    values, finite = values.astype(float), np.isfinite(values)
    return (values if finite.all() else np.where(finite, values, np.array(None))).tolist()


def as_array(values: Any) -> np.ndarray:
    """Numbers from an array of NumPy, torch or JAX, or from lists of numbers or of arrays."""
    if isinstance(values, Mapping) and values.keys() == {"real", "imag"}:
        return np.asarray(as_array(values["real"]) + 1j * as_array(values["imag"]))
    if hasattr(values, "detach"):
        tensor = values.detach().cpu().resolve_conj()
        values = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(each) for each in values]
    if np.ma.is_masked(values):
        values = np.where(values.mask, np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("its parts differ in shape; all must have one") from None
    if (
        array.dtype == object
        and array.ndim
        and {*map(type, array.flat)} <= {float, int, type(None)}
    ):
        with np.errstate(all="ignore"):
            array = np.array(
                [np.nan if v is None else min(max(v, -1e308), 1e308) for v in array.flat]
            ).reshape(array.shape)
    if array.dtype.kind not in "bfiuc" and array.dtype.name != "bfloat16":
        raise ValueError(f"expected an array of finite numbers, got {type(values).__name__}")
    return array
