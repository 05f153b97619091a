"""The labelled arrays of a file, whatever its format. Values are read only slice by slice."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..errors import StateError, StateTooLargeError
from .names import role_of
from .state import MIN_POINTS, check_points

Index = tuple[slice, ...]

ALL = slice(None)
MAX_VARIABLES = 10_000
MAX_CELLS = 5_000_000
NUMERIC_KINDS = "biufc"
NEGLIGIBLE_IMAGINARY = 1e-4
CURVED_GRID = "The grid is curved. It is read as a plain grid, on which every point weighs alike."


@dataclass(frozen=True, eq=False)
class Variable:
    """One array of a file, with what the file says about it. `read` fetches a slice."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[Index], Any]
    group: str = ""
    axis_names: tuple[str, ...] = ()
    # The labels along each axis, where the file ties them to this array.
    positions: tuple["Variable | None", ...] = ()
    origin: Literal["array", "matlab", "table"] = "array"
    # What the file's structure, and not just a name, shows to be positions.
    is_grid: bool = False
    # Where the file says which arrays make up a state: this one's place among them.
    field_order: tuple[int, ...] = ()
    channel_names: tuple[str, ...] = ()
    has_walls: bool = False
    # What a chunk that is not stored reads as, if that is a number.
    fill_value: float | None = None
    # Of an array that holds one moment: when that is.
    date: "Variable | None" = None
    # Of dates: their zero in seconds since 1970, and their unit in seconds.
    clock: tuple[float, float] | None = None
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
        """The axes that hold more than one entry."""
        return [axis for axis, size in enumerate(self.shape) if size > 1]

    def axis_name(self, axis: int | None) -> str:
        return self.axis_names[axis] if self.axis_names and axis is not None else ""

    def role(self, axis: int) -> str:
        return role_of(self.axis_name(axis))

    def is_foreign(self, axis: int) -> bool:
        """Whether the file has chosen a name for this axis, and it has no meaning here."""
        return not (self.role(axis) or re.fullmatch(r"|(phony_)?dim_\d+", self.axis_name(axis)))

    def block(self, index: Index) -> np.ndarray:
        values = np.asarray(self.read(index))
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)

    def line(self, axis: int, at: Mapping[int, int] | None = None, part: slice = ALL) -> np.ndarray:
        """The values along one axis; the other axes are at `at`, or else at 0."""
        if part is ALL:
            check_points(self.shape[axis], self.label)
        starts = [(at or {}).get(other, 0) for other in range(len(self.shape))]
        index = (part if a == axis else slice(i, i + 1) for a, i in enumerate(starts))
        return self.block(tuple(index)).ravel()


def in_memory(name: str, array: np.ndarray, **details: Any) -> Variable:
    return Variable(name, array.shape, array.__getitem__, **details)


def scalars(attributes: Mapping[str, Any]) -> list[Variable]:
    """The numbers among a file's attributes, which may be the parameters of its runs."""
    numbers = {k: np.asarray(v) for k, v in attributes.items() if isinstance(v, Real | np.ndarray)}
    single = {k: v for k, v in numbers.items() if v.size == 1 and v.dtype.kind in "iuf"}
    return [in_memory(name, value.squeeze()) for name, value in single.items() if name[:1] != "_"]


def unreadable(name: str, group: str, cause: str) -> Variable:
    """An array that is refused when it is read, and listed so that no other takes its place."""

    def refuse(_: Index) -> None:
        raise StateError(f"{quoted(name)} {cause}")

    return Variable(name, (MIN_POINTS,), refuse, group)


def sparse(name: str, group: str) -> Variable:
    return unreadable(name or "array", group, "is stored as a sparse matrix; save it as a full one")


def imaginary_share(values: np.ndarray) -> float | None:
    if values.dtype.kind != "c":
        return None
    return float(np.nanmax(np.abs(values.imag)) / (np.nanmax(np.abs(values)) or 1.0))


def real_and_finite(
    values: np.ndarray, what: str, mask: np.ndarray | None = None, keep_complex: bool = False
) -> np.ndarray:
    finite = np.isfinite(values) if mask is None else np.isfinite(values) | ~mask
    if not finite.all():
        cause = "NaN or missing" if np.isnan(values.flat[finite.argmin()]) else "infinite"
        index = ", ".join(map(str, np.unravel_index(finite.argmin(), finite.squeeze().shape)))
        raise StateError(f"{what} is {cause} at index {index}; every value must be finite")
    if not keep_complex and (share := imaginary_share(values) or 0) >= NEGLIGIBLE_IMAGINARY:
        raise StateError(
            f"{what} is complex: its imaginary part reaches {share:.2g} of its peak; "
            "a base state must be real, so transform spectral coefficients to grid values"
        )
    return values if keep_complex else values.real


class Question(StateError):
    """A doubt that a value of `variable` settles. The reader tries each before it asks."""

    def __init__(self, doubt: str, choices: Sequence[str]) -> None:
        super().__init__(doubt)
        self.doubt = doubt
        self.choices = list(choices)


def check_variable_count(count: int, limit: int = MAX_VARIABLES) -> None:
    if count > limit:
        raise StateTooLargeError(f"the file holds more than {limit:,} entries")


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise StateTooLargeError(
            f"the file holds more than {MAX_CELLS:,} cells; save the one state, or use .npy"
        )


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(text: str) -> str:
    """A file's own text, made short and safe for a one-line message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + rest
