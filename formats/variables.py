"""The labelled arrays of a file, whatever its format. Values are read only slice by slice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import StateError, StateTooLargeError
from .state import MIN_POINTS, check_points

Index = tuple[int | slice, ...]

MAX_VARIABLES = 10_000
MAX_CELLS = 5_000_000
NUMERIC_KINDS = "biufc"
NEGLIGIBLE_IMAGINARY = 1e-4


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    read: Callable[[Index], Any]
    group: str = ""
    axis_names: tuple[str, ...] = ()
    # The labels along each axis, where the file ties them to this array.
    positions: tuple["Variable | None", ...] = ()
    # MATLAB and tables have no habit of putting x on the last axis.
    space_last: bool = True
    # What the file's layout, and not just a name, shows: positions, or one of a state's fields.
    is_grid: bool = False
    is_channel: bool = False
    # Why the file's numbers can be read in several ways, of which this is one.
    doubt: str = ""
    notes: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return f"{self.group}/{self.name}" if self.group else self.name

    @property
    def label(self) -> str:
        return quoted(self.path)

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size > 1]

    def axes_named(self, test: Callable[[str], bool]) -> list[int]:
        return [axis for axis, name in enumerate(self.axis_names) if test(name)]

    def block(self, index: Index) -> np.ndarray:
        values = np.asarray(self.read(index))
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)

    def line(self, axis: int, at: Mapping[int, int] | None = None) -> np.ndarray:
        """The values along one axis; the other axes are at `at`, or else at 0."""
        check_points(self.shape[axis], self.label)
        others = range(len(self.shape))
        return self.block(tuple(slice(None) if a == axis else (at or {}).get(a, 0) for a in others))


def in_memory(name: str, array: np.ndarray, **details: Any) -> Variable:
    return Variable(name, array.shape, array.__getitem__, **details)


def unreadable(name: str, group: str, cause: str) -> Variable:
    """Listed like any other, so that no neighbour is taken for the state in its place."""

    def refuse(_: Index) -> None:
        raise StateError(f"{quoted(name)} {cause}")

    return Variable(name, (MIN_POINTS,), refuse, group)


def sparse(name: str, group: str) -> Variable:
    return unreadable(name or "array", group, "is stored as a sparse matrix; save it as a full one")


def real_and_finite(values: np.ndarray, what: str) -> tuple[np.ndarray, list[str]]:
    if not (finite := np.isfinite(values)).all():
        point = np.unravel_index(finite.argmin(), finite.shape)
        cause = "NaN or missing" if np.isnan(values[point]) else "infinite"
        index = ", ".join(map(str, point))
        raise StateError(f"{what} is {cause} at index {index}; every value must be finite")
    if values.dtype.kind != "c":
        return values, []
    share = np.abs(values.imag).max() / (np.abs(values).max() or 1.0)
    if share >= NEGLIGIBLE_IMAGINARY:
        raise StateError(
            f"{what} is complex: its imaginary part reaches {share:.2g} of its peak; "
            "a base state must be real, so transform spectral coefficients to grid values"
        )
    note = f"Read complex values as real: the imaginary part is at most {share:.2g} of the peak."
    return values.real.copy(), [note]


class Question(StateError):
    """A doubt that a value of `variable` settles. The reader tries each before it asks."""

    def __init__(self, doubt: str, choices: Sequence[str]) -> None:
        super().__init__(doubt)
        self.doubt, self.choices = doubt, [*choices]


def check_variable_count(count: int) -> None:
    if count > MAX_VARIABLES:
        raise StateTooLargeError(f"the file holds more than {MAX_VARIABLES:,} entries")


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise StateTooLargeError(
            f"the file holds more than {MAX_CELLS:,} cells; save the one state, or use .npy"
        )


def quoted(text: str) -> str:
    """A file's own text, made short and safe for a one-line message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + rest
