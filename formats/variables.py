"""The named arrays of a file, whatever its format. Nothing is read until a slice is asked for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import StateError, StateTooLargeError
from .state import check_points

Index = tuple[int | slice, ...]

MAX_VARIABLES = 10_000
MAX_CELLS = 5_000_000
NUMERIC_KINDS = "biufc"
NEGLIGIBLE_IMAGINARY = 1e-4
NETCDF_DEFAULT_FILL = 9.969209968386869e36
PACKING_ATTRIBUTES = ("_FillValue", "missing_value", "scale_factor", "add_offset")

_UNIT = re.compile(r"\s*[(\[/].*")
_SPACE = re.compile(
    r"x[sxc]?|x?[ _.-]?(grid|coord(inate)?s?|pos(itions?)?|mesh|nodes)|x[ _.-]?(values|axis)"
    r"|arc[ _]length|lon(gitude)?"
)
_TIME = re.compile(r"t[st]?|times?|t[ _.-]?(grid|coord(inate)?s?|span|values|eval)")


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    group: str = ""
    axis_names: tuple[str, ...] = ()
    # MATLAB and tables have no habit of putting x on the last axis.
    space_last: bool = True
    # Set where the file's layout, and not just a name, shows that these are the positions.
    is_grid: bool = False
    # A table's row and column labels: the positions, should x run along that axis.
    positions: tuple["Variable | None", ...] = ()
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

    def line(self, axis: int, at: Mapping[int, int] | None = None) -> np.ndarray:
        """The values along one axis; the other axes are at `at`, or else at 0."""
        check_points(self.shape[axis], self.label)
        index = tuple(
            slice(None) if other == axis else (at or {}).get(other, 0)
            for other in range(len(self.shape))
        )
        values = np.asarray(self.read(index))
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def in_memory(name: str, array: np.ndarray, **details: Any) -> Variable:
    return Variable(name, array.shape, lambda index: array[index], **details)


def real_and_finite(values: np.ndarray, what: str) -> tuple[np.ndarray, list[str]]:
    if not np.isfinite(values).all():
        point = int(np.argmin(np.isfinite(values)))
        cause = "NaN or missing" if np.isnan(values[point]) else "infinite"
        raise StateError(f"{what} is {cause} at index {point}; every value must be finite")
    if values.dtype.kind != "c":
        return values, []
    share = np.abs(values.imag).max() / (np.abs(values).max() or 1.0)
    if share >= NEGLIGIBLE_IMAGINARY:
        raise StateError(
            f"{what} is complex: its imaginary part reaches {share:.2g} of its peak; "
            "a base state must be real"
        )
    note = f"Read complex values as real: the imaginary part is at most {share:.2g} of the peak."
    return values.real.copy(), [note]


def unpacked(stored: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Apply NetCDF's conventions for missing and scaled values."""
    if stored.dtype.kind == "c":
        return stored
    values = stored.astype(np.float64)
    values[values == NETCDF_DEFAULT_FILL] = np.nan
    for marker in ("_FillValue", "missing_value"):
        if marker in attributes:
            values[np.isin(stored, np.asarray(attributes[marker], stored.dtype))] = np.nan
    scale = float(np.ravel(attributes.get("scale_factor", 1.0))[0])
    return values * scale + float(np.ravel(attributes.get("add_offset", 0.0))[0])


def names_space(name: str) -> bool:
    return bool(_SPACE.fullmatch(_UNIT.sub("", name[:100]).strip().lower()))


def names_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_UNIT.sub("", name[:100]).strip().lower()))


def names_sample(name: str) -> bool:
    return name.lower() in ("sample", "batch", "run", "case", "frame")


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
