"""Saved results as one table, from their headers alone."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ..errors import NotFoundError, RequestError
from ..formats.folder import Entry, Folder
from ..formats.tscope import SUFFIX, Header
from .assessment.card import USES, Scores
from .sections import METRIC_NAMES
from .table import Cell, Row, Table

Form = Literal["csv", "latex"]
GRADES = ("good", "fair", "poor")
_RESULTS = ("report", "study", "assessment")
_FIRST, _LAST = ("model", "kind", "epoch"), ("saved", "file", "title", "numerics")
_JUDGEMENTS = ("rules", *USES, "verdict")
_MEASURES = frozenset({*_JUDGEMENTS, *Scores.model_fields, *METRIC_NAMES})
_MAIN_NUMBERS = {
    "card": ("anomaly_error", "valid_steps", "gradient_error"),
    "report": ("tangent_error", "anomaly_error", "excess_growth"),
}


class Listing(Table):
    """A row for each result. It leaves out the columns that this result does not have."""

    measured: list[str] = Field(description="The columns that hold a result's own numbers")
    problems: dict[str, str] = Field(description="Why a file has no row")
    references: list[str] = Field(description="The files that hold a solver's answers")
    stamps: dict[str, str] = Field(description="For each result; it changes when the file does")

    @classmethod
    def of_files(cls, entries: Mapping[str, Entry]) -> "Listing":
        headers = {name: entry.header for name, entry in entries.items() if entry.header}
        results = {name: each for name, each in headers.items() if each.kind in _RESULTS}
        rows = [_row(name, header) for name, header in results.items()]
        found = dict.fromkeys(name for row in rows for name in row)
        summed = {name for header in results.values() for name in header.summary}
        labels = [name for name in found if name not in {*summed, *_JUDGEMENTS, *_LAST}]
        ordered = [*_FIRST, *labels, *_JUDGEMENTS, *(n for n in found if n not in _LAST), *_LAST]
        columns = [name for name in dict.fromkeys(ordered) if name in found]
        return cls.model_construct(
            columns=columns,
            rows=sorted(rows, key=lambda row: [_rank(row, n) for n in ("model", "epoch", "file")]),
            measured=[
                n for n in columns if n in summed and n not in (*_JUDGEMENTS, *_FIRST, *_LAST)
            ],
            problems={name: entry.problem for name, entry in entries.items() if entry.problem},
            references=[name for name, each in headers.items() if each.kind == "reference"],
            stamps={name: entries[name].stamp for name in results},
        )

    def narrowed(
        self, find: str = "", latest: bool = False, sort: str = "", descending: bool = False
    ) -> "Listing":
        """`find` has words that a row's texts must hold. `latest` keeps each run's last epoch."""
        rows = self.rows
        if latest:
            last = {run_of(row): row["file"] for row in by_epoch(rows)}
            rows = [row for row in rows if not has_epoch(row) or last[run_of(row)] == row["file"]]
        words = find.casefold().split()
        rows = [row for row in rows if all(word in _texts(row) for word in words)]
        if sort and self.columns:
            self._check([sort])
            defined = [row for row in rows if row.get(sort) is not None or is_never(row, sort)]
            missing = [row for row in rows if row.get(sort) is None and not is_never(row, sort)]
            rows = (
                sorted(defined, key=lambda row: _rank(row, sort))[:: 1 - 2 * descending] + missing
            )
        return self.model_copy(update={"rows": rows})

    def main_columns(self) -> list[str]:
        """The grades and a few numbers, and whatever it takes to tell the rows apart."""
        kinds = {row["kind"] for row in self.rows}
        wanted = {"model", "epoch", *_JUDGEMENTS, *["kind"] * (len(kinds) > 1)}
        for row in self.rows:
            wanted |= {*_MAIN_NUMBERS.get(str(row["kind"]), row.keys() & self.measured)}
        if len({tuple(map(row.get, _FIRST)) for row in self.rows}) < len(self.rows):
            wanted.add("file")
        return [
            name
            for name in self.columns
            if name in wanted and any(row.get(name) is not None for row in self.rows)
        ]

    def table(self, columns: Sequence[str]) -> Table:
        self._check(columns)
        names = [*dict.fromkeys(columns)]
        rows = [{name: row.get(name) for name in names} for row in self.rows]
        return Table.model_construct(columns=names, rows=rows)

    def exported(self, form: Form, columns: Sequence[str] = ()) -> str:
        """By default, CSV has every column and LaTeX those that fit a page."""
        if not self.rows:
            raise NotFoundError("there are no results to put in a table")
        if columns and any(row.get("rules") for row in self.rows):
            columns = [*columns, "rules"]
        if form == "csv":
            return self.table(columns or self.columns).to_csv()
        return self.table(columns or self.main_columns()).to_latex()

    def _check(self, columns: Sequence[str]) -> None:
        for name in (name for name in columns if name not in self.columns):
            raise RequestError(
                f"the table has no column {name[:80]!r}; choose from {', '.join(self.columns)}"
            )


def listing_of(folder: Path) -> Listing:
    listing = Listing.of_files(Folder.existing(folder).entries())
    if not listing.rows:
        causes = "".join(f"; {problem}" for problem in [*listing.problems.values()][:3])
        raise NotFoundError(f"{folder} holds no {SUFFIX} file with a result{causes}")
    return listing


def has_epoch(row: Row) -> bool:
    return isinstance(row.get("epoch"), int | float)


def by_epoch(rows: Sequence[Row]) -> list[Row]:
    return sorted(filter(has_epoch, rows), key=lambda row: row["epoch"])


def is_never(row: Mapping[str, Any], column: str) -> bool:
    """A run that was watched and did not blow up, as against one that was not made."""
    return column == "blew_up_at" and row.get(column, 0) is None


def run_of(row: Row) -> tuple[str, str, str]:
    """Two runs of one name, such as two seeds, are told apart by their folders."""
    return row["model"], row["kind"], row["file"].rpartition("/")[0]


def _row(file: str, header: Header) -> Row:
    labels = dict(header.labels)
    kind = header.study or {"assessment": "card"}.get(header.kind, header.kind)
    own = {"model": str(labels.pop("name", ", ".join(header.models))), "kind": kind}
    own |= {"saved": header.saved, "file": file, "title": header.title}
    own |= {"numerics": header.versions.get("numerics", "")}
    if header.kind == "assessment" and header.format == 1:
        own["rules"] = "older"
    # A label must not pass for something that was measured. Commas part the columns in a link.
    taken = {*own, *header.summary, *_MEASURES}
    named = {f"label_{k}" if k in taken else k.replace(",", ";"): v for k, v in labels.items()}
    return named | header.summary | own


def _texts(row: Row) -> str:
    shown = (cell for name, cell in row.items() if name not in ("saved", "title", "numerics"))
    return " ".join(cell for cell in shown if isinstance(cell, str)).casefold()


def _rank(row: Row, column: str) -> tuple[int, Any]:
    """Numbers, then texts, in which run-9 comes before run-10. Grades go from good to poor."""
    cell: Cell = row.get(column)
    if cell is None:
        return 2, 0
    if not isinstance(cell, str):
        return 0, cell
    if column in USES and cell in GRADES:
        return 0, GRADES.index(cell)
    return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), cell.casefold())
