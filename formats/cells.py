"""A table's data cells as numbers, each of which remembers its row and column."""

import re
from dataclasses import dataclass

import numpy as np

from ..errors import StateError
from .spellings import parse_complex, parse_number
from .state import MIN_POINTS
from .variables import Index, Variable, check_cell_count, names_sample, names_time, quoted

INDEX_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|index|idx|id|level_0|row|node|no\.?|nr|[ijn#]")


@dataclass(frozen=True)
class Body:
    """The data rows; `values` is NaN where a cell is not a number."""

    rows: list[list[str]]
    numbers: list[int]
    values: np.ndarray

    def variable(self, name: str, rows: np.ndarray | int, columns: np.ndarray | int) -> Variable:
        """Any arrangement of the cells. A bad cell is an error only once it is read."""
        at_rows, at_columns = np.broadcast_arrays(rows, columns)

        def read(index: Index) -> np.ndarray:
            values: np.ndarray = self.values[at_rows[index], at_columns[index]]
            if not np.isfinite(values).all():
                bad = np.argmin(np.isfinite(values))
                raise self.complaint(at_rows[index][bad], at_columns[index][bad])
            return values

        return Variable(name, at_rows.shape, read, space_last=False)

    def complaint(self, row: int, column: int) -> StateError:
        place = f"row {self.numbers[row]}, column {column + 1}"
        if column >= len(self.rows[row]):
            return StateError(f"{place} is missing: the row is short, or the file is cut")
        cell = self.rows[row][column]
        if not cell:
            return StateError(f"{place} is empty (NaN); every value must be a finite number")
        return StateError(f"{place} holds {quoted(cell)}, which is not a finite number")


def to_numbers(rows: list[list[str]], decimal_comma: bool) -> np.ndarray:
    width = max(map(len, rows))
    check_cell_count(width * len(rows))
    cells = [cell for row in rows for cell in row + [""] * (width - len(row))]
    parsed = [parse_number(cell, decimal_comma=decimal_comma) if cell else None for cell in cells]
    values = np.array(parsed, dtype=np.float64)
    for position in np.flatnonzero(np.isnan(values)):
        if cells[position] and (number := parse_complex(cells[position])) is not None:
            values = values.astype(np.complex128, copy=False)
            values[position] = number
    return values.reshape(len(rows), width)


def labels_rows(name: str) -> bool:
    return names_time(name) or names_sample(name) or bool(INDEX_NAME.fullmatch(name.lower()))


def is_index(values: np.ndarray, name: str | None) -> bool:
    if not np.isfinite(values).all() or (values != np.round(values)).any():
        return False
    if name is not None and not name.isdigit():
        return bool(INDEX_NAME.fullmatch(name.lower())) and len(np.unique(values)) == len(values)
    return len(values) >= MIN_POINTS and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
