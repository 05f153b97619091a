"""A table's data cells as numbers, each of which remembers its row and column."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...errors import StateError
from ..names import names_sample, names_time
from ..state import MIN_POINTS
from ..variables import Index, Variable, check_cell_count, quoted
from .spellings import parse_complex, parse_number
from .text import Lines, Rows, sampled

INDEX_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|index|idx|id|level_0|row|node|no\.?|nr|[ijn#]")


@dataclass(frozen=True)
class Body:
    """The data rows; `values` is NaN where a cell is not a number."""

    rows: Rows
    numbers: np.ndarray
    values: np.ndarray

    def variable(self, name: str, rows: np.ndarray | int, columns: np.ndarray | int) -> Variable:
        """An array of the cells at these indices. A bad cell is an error only once it is read."""
        at_rows, at_columns = np.broadcast_arrays(rows, columns)

        def read(index: Index) -> np.ndarray:
            values: np.ndarray = self.values[at_rows[index], at_columns[index]]
            if not np.isfinite(values).all():
                bad = np.argmin(np.isfinite(values))
                raise self.complaint(at_rows[index].flat[bad], at_columns[index].flat[bad])
            return values

        return Variable(name, at_rows.shape, read, origin="table")

    def complaint(self, row: int, column: int) -> StateError:
        place = f"row {self.numbers[row]}, column {column + 1}"
        if column >= len(self.rows[row]):
            return StateError(f"{place} is missing: the row is short, or the file is cut")
        cell = self.rows[row][column]
        if not cell:
            return StateError(f"{place} is empty (NaN); every value must be a finite number")
        return StateError(f"{place} holds {quoted(cell)}, which is not a finite number")


def to_numbers(rows: Rows, thousands: str, decimal: str) -> np.ndarray:
    """The cells as a matrix, with NaN where one is not a number."""
    width = max(map(len, sampled(rows)))
    check_cell_count(width * len(rows))
    if isinstance(rows, Lines) and width <= len(rows):  # pandas is slow on many columns
        table = _read_with_pandas(rows, width, decimal)
        if table is not None and len(table) == len(rows):
            columns = [
                cells.to_numpy() if cells.dtype.kind in "iuf" else _parsed(cells, thousands)
                for _, cells in table.items()
            ]
            return np.array(columns, np.result_type(float, *columns)).T
    # Rows of several lengths, or with a stray quote.
    split = list(rows)
    width = max(map(len, split))
    check_cell_count(width * len(rows))
    cells = pd.Series([cell for row in split for cell in row + [""] * (width - len(row))])
    return _parsed(cells, thousands).reshape(len(rows), width)


def _read_with_pandas(rows: Lines, width: int, decimal: str) -> pd.DataFrame | None:
    with suppress(pd.errors.ParserError, pd.errors.ParserWarning), warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            io.BytesIO(rows.joined()),
            sep=r"\s+" if rows.delimiter == " " else rows.delimiter,
            decimal=decimal,
            names=range(width),
            index_col=False,
            skipinitialspace=True,
            na_filter=False,
        )
    return None


def _parsed(cells: "pd.Series[str]", thousands: str) -> np.ndarray:
    codes, spellings = pd.factorize(cells.astype(str).str.strip().str.rstrip(";"))
    numbers = [
        parse_complex(cell) if (number := parse_number(cell, thousands)) is None else number
        for cell in spellings.tolist()
    ]
    return np.array([np.nan if number is None else number for number in numbers])[codes]


def labels_rows(name: str) -> bool:
    return names_time(name) or names_sample(name) or bool(INDEX_NAME.fullmatch(name.lower()))


def is_index(values: np.ndarray, name: str | None) -> bool:
    if not np.isfinite(values).all() or (values != np.round(values)).any():
        return False
    if name is not None and not name.isdigit():
        return bool(INDEX_NAME.fullmatch(name.lower())) and len(np.unique(values)) == len(values)
    return len(values) >= MIN_POINTS and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
