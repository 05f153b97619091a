"""Rows of numbers with named columns, as studies and figures hand them over."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..core.arrays import Array
from .escapes import spreadsheet_text
from .sections import Section, plain

if TYPE_CHECKING:
    from pandas import DataFrame

Cell: TypeAlias = int | float | str | None
Row: TypeAlias = dict[str, Any]


class Table(Section):
    columns: list[str]
    rows: list[dict[str, Cell]]

    @classmethod
    def of(cls, rows: Iterable[Row], **others: Any) -> Any:
        listed = [plain(row) for row in rows]
        columns = list(dict.fromkeys(name for row in listed for name in row))
        filled = [{name: row.get(name) for name in columns} for row in listed]
        return cls(columns=columns, rows=filled, **others)

    def column(self, name: str) -> Array:
        """One column as numbers, with NaN for what is undefined."""
        return np.array([row[name] for row in self.rows], dtype=float)

    def distinct(self, name: str) -> list[Any]:
        return list(dict.fromkeys(row[name] for row in self.rows))

    def where(self, **wanted: Cell) -> "Table":
        rows = [row for row in self.rows if all(row[k] == v for k, v in wanted.items())]
        return Table.model_construct(columns=self.columns, rows=rows)

    def to_pandas(self) -> "DataFrame":
        """The table as a DataFrame, with NaN for what is undefined."""
        rows = [[np.nan if cell is None else cell for cell in row.values()] for row in self.rows]
        return frame(rows, columns=self.columns)

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, self.columns))
        writer.writerows([spreadsheet_text(row[n]) for n in self.columns] for row in self.rows)
        return text.getvalue()

    def to_latex(self) -> str:
        """A `tabular` with the rules of the package booktabs, and three digits to a number."""
        return self.to_pandas().to_latex(index=False)


def mean_and_spread(samples: Array) -> tuple[Array, Array]:
    """The mean and spread over the first axis. The spread of a single sample is NaN."""
    with np.errstate(all="ignore"):
        spread = (
            (samples - samples[0]).std(axis=0, ddof=1) if len(samples) > 1 else samples[0] * np.nan
        )
        return samples.mean(axis=0), spread


def frame(*data: Any, **options: Any) -> "DataFrame":
    from .frames import ResultFrame  # pandas is slow to import

    return ResultFrame(*data, **options)
