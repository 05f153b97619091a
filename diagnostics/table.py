"""Rows of numbers with named columns, as studies and figures hand them over."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array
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
        """Numbers, with NaN for what is undefined."""
        return np.array([row[name] for row in self.rows], dtype=float)

    def distinct(self, name: str) -> list[Any]:
        return list(dict.fromkeys(row[name] for row in self.rows))

    def where(self, **wanted: Cell) -> "Table":
        rows = [row for row in self.rows if all(row[k] == v for k, v in wanted.items())]
        return Table.model_construct(columns=self.columns, rows=rows)

    def to_pandas(self) -> "DataFrame":
        """The table as a DataFrame, with NaN for what is undefined."""
        from pandas import DataFrame

        rows = [[np.nan if cell is None else cell for cell in row.values()] for row in self.rows]
        return DataFrame(rows, columns=self.columns)

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self.columns)
        writer.writerows([_as_text(row[name]) for name in self.columns] for row in self.rows)
        return text.getvalue()


def mean_and_spread(samples: Array) -> tuple[Array, Array]:
    """Over the first axis. The spread is exactly 0 for equal samples, and undefined for one."""
    with np.errstate(all="ignore"):
        spread = (
            (samples - samples[0]).std(axis=0, ddof=1) if len(samples) > 1 else samples[0] * np.nan
        )
        return samples.mean(axis=0), spread


class Tally(NamedTuple):
    """The count, the mean and the summed squared deviations of the samples that are defined."""

    count: Array  # type: ignore[assignment]
    mean: Array
    squares: Array

    @classmethod
    def of(cls, samples: Array) -> "Tally":
        """Over the first axis."""
        defined = ~np.isnan(samples)
        count = defined.sum(axis=0)
        mean = np.where(defined, samples, 0).sum(axis=0) / np.maximum(count, 1)
        return cls(count, mean, (np.where(defined, samples - mean, 0) ** 2).sum(axis=0))

    def joined(self, other: "Tally") -> "Tally":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        between = np.where(self.count * share > 0, apart**2 * self.count * share, 0)
        return Tally(count, self.mean + apart * share, self.squares + other.squares + between)

    def part(self, span: slice) -> "Tally":
        return Tally(*(each[span] for each in self))

    @property
    def defined_mean(self) -> Array:
        return np.where(self.count > 0, self.mean, np.nan)

    @property
    def spread(self) -> Array:
        return np.asarray(np.sqrt(self.squares / np.where(self.count > 1, self.count - 1, np.nan)))


def _as_text(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@")
    return f"'{cell}" if risky else cell
