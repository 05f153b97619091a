"""Rows of cells, from text or a workbook, to variables."""

from dataclasses import replace
from itertools import chain

import numpy as np

from ...errors import StateError
from ..names import role_of
from ..positions import is_monotone
from ..state import MIN_POINTS
from ..variables import Variable, check_variable_count, quoted
from .cells import Body, is_index, labels_rows, to_numbers
from .headers import column_names, first_data_row, is_numbered, starts_with_numbered_header
from .long import column_variables
from .spellings import parse_number, thousands_mark
from .text import Lines, Rows, Sheet, sampled
from .wide import wide_variables


def table_variables(sheet: Sheet, group: str = "") -> list[Variable]:
    if (start := first_data_row(sheet.rows)) is None:
        return []
    rows = sheet.rows[start:]
    european = isinstance(rows, Lines) and rows.delimiter == ";"
    cells = [cell for row in sampled(rows) for cell in row[:200]]
    thousands, doubtful = thousands_mark(cells, european=european)
    if doubtful or _has_other_marks(rows, "".join(cells)):
        thousands, doubtful = thousands_mark(chain.from_iterable(rows), european=european)
    if not doubtful:
        commas = thousands != "," and any("," in cell and parse_number(cell) for cell in cells)
        decimal = "," if commas or thousands == "." else "."
        return _variables(sheet, start, thousands, decimal, group)
    # Each way to read the mark becomes a group, whose name says what it makes of the cell.
    row = next(number for number, cells in enumerate(rows) if doubtful in cells)
    place = f"row {sheet.numbers[start + row]}, column {rows[row].index(doubtful) + 1}"
    doubt = f"{place} holds {quoted(doubtful)}, whose mark may be decimal or group thousands"
    found = []
    for mark in ("", thousands):
        name = f"{group} {doubtful.replace(',', '.')} as {parse_number(doubtful, mark):g}".strip()
        found += _variables(sheet, start, mark, "," if mark == "." else ".", name)
    return [replace(one, doubt=doubt) for one in found]


def _has_other_marks(rows: Rows, sample: str) -> bool:
    if not isinstance(rows, Lines):
        return True
    unseen = {",", "."} - set(sample) - {rows.delimiter}
    return any(rows.data.find(mark.encode(), rows.spans[0, 0]) >= 0 for mark in unseen)


def _variables(
    sheet: Sheet, start: int, thousands: str, decimal: str, group: str
) -> list[Variable]:
    notes = []
    if decimal == ",":
        notes.append("Read commas as decimal marks.")
    if start > 1:
        notes.append(f"The numbers begin at row {sheet.numbers[start]}.")
    rows = sheet.rows[start:]
    body = Body(rows, sheet.numbers[start:], to_numbers(rows, thousands, decimal))
    names = column_names(sheet, start, body.values.shape[1])
    if start == 0 and starts_with_numbered_header(rows, body.values.real):
        names = rows[0]
        body = Body(rows[1:], body.numbers[1:], body.values[1:])
        notes.append("Took the first row for pandas' numbered header, not for data.")
    elif start == 0 and is_numbered(rows[0]) and len(rows[0]) == 1:
        notes.append("Took the 0 in the first row for a value, not for pandas' header.")
    variables = _arrange(body, names, sheet.blank_numbers, notes)
    return [replace(one, group=group, notes=(*notes, *one.notes)) for one in variables]


def _arrange(
    body: Body, names: list[str] | None, blanks: list[int], notes: list[str]
) -> list[Variable]:
    height = len(body.rows)
    rows = np.arange(height)
    columns = _data_columns(body, names)
    if len(columns) > 1 and height > 1:
        _check_widths(body, columns)
    labelled_rows = 0 not in columns and height < len(columns) and body.rows[0][0]
    if labelled_rows and (not names or is_numbered(names[1:])):
        return [body.variable(body.rows[row][0], row, np.array(columns)) for row in range(height)]
    if names and (wide := wide_variables(body, names)):
        return wide
    while len(columns) > 1:
        name = names[columns[0]] if names else None
        is_label = height < MIN_POINTS <= len(columns) and name and labels_rows(name)
        is_label = is_label or (not names and columns[0] == 0 and _counts_a_few_rows(body))
        if not (is_label or is_index(body.values[:, columns[0]], name)):
            break
        notes.append(f"Skipped column {columns.pop(0) + 1}, an index.")
    if not columns:
        return []

    titles = [names[column] for column in columns] if names else []
    unnamed = not any(titles) or is_numbered(titles)
    if len(columns) >= MIN_POINTS and (unnamed or height < MIN_POINTS):
        return [body.variable("table", rows[:, None], np.array(columns))]
    check_variable_count(len(columns))
    return column_variables(body, columns, titles or [""] * len(columns), blanks)


def _counts_a_few_rows(body: Body) -> bool:
    """Whether the first column counts rows that are too few for `is_index` to judge."""
    if len(body.rows) >= MIN_POINTS or not is_numbered([row[0] for row in body.rows]):
        return False
    cells = [[cell] for cell in body.rows[0][:2000]]
    return starts_with_numbered_header(cells, body.values[0, : len(body.rows[0]), None])


def _data_columns(body: Body, names: list[str] | None) -> list[int]:
    """The columns of numbers. One of text holds labels, but one of NaN is data that went wrong."""
    has_number = ~np.isnan(body.values).all(axis=0)
    first = body.rows[0] + [""] * len(names or has_number)
    columns = [
        column
        for column in range(len(has_number))
        if has_number[column] or first[column].lower() == "nan"
    ]
    if len(body.rows) == 1 and columns:  # in a single row, a bad cell is a missing point
        last = max(column for column, cell in enumerate(body.rows[0]) if cell)
        return list(range(min(columns[0], 1) if first[0] else columns[0], last + 1))
    for column, name in enumerate(names or ()):
        is_empty = name and column not in columns and not first[column]
        # Other columns may be empty, as one for comments is.
        if is_empty and (_is_label(name) or _are_only_labels(body, names or [], columns)):
            place = f"from row {body.numbers[0]}, column {column + 1} down"
            raise StateError(f"the column {quoted(name)} is empty, {place}")
    return columns


def _is_label(name: str) -> bool:
    return name.lower() in ("sample", "run", "time", "x") or name == "t"


def _are_only_labels(body: Body, names: list[str], columns: list[int]) -> bool:
    if len(columns) == 1 and is_monotone(body.values[:, columns[0]].real):
        return True
    return bool(columns) and all(role_of(names[c]) or labels_rows(names[c]) for c in columns)


def _check_widths(body: Body, columns: list[int]) -> None:
    """Refuse a row with a cell too many, whose later cells may all be in the wrong column."""
    usual = int(np.median([len(row) for row in sampled(body.rows)]))
    if len(body.rows) > 2 and columns[-1] >= usual:
        for row in np.flatnonzero(np.isfinite(body.values[:, usual])).tolist():
            number = body.numbers[row]
            width = len(body.rows[row])
            raise StateError(f"row {number} has {width} cells and most rows have {usual}")
