"""Rows of cells, from text or a workbook, to variables."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..errors import StateError
from .cells import Body, is_index, to_numbers
from .headers import column_names, first_data_row, is_numbered, starts_with_numbered_header
from .positions import closes_smoothly, could_be_positions, is_monotone
from .spellings import uses_decimal_comma
from .state import MIN_POINTS
from .text import Sheet
from .variables import (
    Variable,
    check_variable_count,
    names_sample,
    names_space,
    names_time,
)
from .wide_tables import labels_rows, wide_variables

_FRAME_NAME = re.compile(r"(.*?) ?@ ?t(?:ime)? ?=.*")


def table_variables(sheet: Sheet, group: str = "") -> list[Variable]:
    decimal_comma = uses_decimal_comma([cell for row in sheet.rows for cell in row])
    start = first_data_row(sheet.rows, decimal_comma)
    if start is None:
        return []
    notes = ["Read commas as decimal marks."] if decimal_comma else []
    if start > 1:
        notes.append(f"The numbers begin at row {sheet.numbers[start]}.")
    rows = sheet.rows[start:]
    body = Body(rows, sheet.numbers[start:], to_numbers(rows, decimal_comma))
    names = column_names(sheet, start, body.values.shape[1])
    if start == 0 and starts_with_numbered_header(rows, body.values.real):
        names, body = rows[0], Body(rows[1:], body.numbers[1:], body.values[1:])
        notes.append("Took the first row for pandas' numbered header, not for data.")
    elif start == 0 and is_numbered(rows[0]) and len(rows[0]) == 1:
        notes.append("Took the 0 in the first row for a value, not for pandas' header.")
    variables = _arrange(body, names, sheet.blank_numbers, notes, decimal_comma)
    return [replace(one, group=group, notes=(*notes, *one.notes)) for one in variables]


def _arrange(
    body: Body, names: list[str] | None, blanks: list[int], notes: list[str], decimal_comma: bool
) -> list[Variable]:
    height, width = body.values.shape
    rows = np.arange(height)
    columns = _data_columns(body, names)
    if len(columns) > 1 and height > 1:
        _check_widths(body, columns)
    labelled_rows = 0 not in columns and height < len(columns) and body.rows[0][0]
    if labelled_rows and (not names or is_numbered(names[1:])):
        return [body.variable(body.rows[row][0], row, np.array(columns)) for row in range(height)]
    if names and (wide := wide_variables(body, names, decimal_comma)):
        return wide
    while len(columns) > 1:
        name = names[columns[0]] if names else None
        is_label = height < MIN_POINTS <= len(columns) and name and labels_rows(name)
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
    titles = _unique(titles or [""] * len(columns), columns)
    grid = _grid_column(body.values[:, columns].real, titles)
    grid_title, grid_column = ("", None) if grid is None else (titles.pop(grid), columns.pop(grid))
    by_title = dict(zip(titles, columns, strict=True))
    key, rows = _stacked_states(body, by_title, grid_column)
    by_title.pop(key, None)
    axis_names = (key, "x")
    if grid_column is None:
        if not key:
            _check_no_gaps(body.numbers, blanks)
        return [
            replace(body.variable(title, rows, column), axis_names=axis_names if key else ())
            for title, column in by_title.items()
        ]

    positions = body.variable(grid_title, rows[0] if key else rows, grid_column)
    quantities = {match[1] if (match := _FRAME_NAME.fullmatch(t[:300])) else None for t in titles}
    if len(titles) > 1 and len(quantities) == 1 and (quantity := quantities.pop()):
        states = [body.variable(quantity, rows, np.array(columns)[:, None])]
        axis_names = ("t", "x")
    else:
        states = [body.variable(title, rows, column) for title, column in by_title.items()]
    return [
        replace(positions, is_grid=True),
        *(replace(state, axis_names=axis_names[-len(state.shape) :]) for state in states),
    ]


def _data_columns(body: Body, names: list[str] | None) -> list[int]:
    """Columns of text are labels, but a column of NaN is data that went wrong."""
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
    if len(columns) == 1 and names and is_monotone(body.values[:, columns[0]].real):
        for column in range(columns[0] + 1, len(names)):
            if names[column] and not first[column]:  # positions beside a column left empty
                raise body.complaint(0, column)
    return columns


def _check_widths(body: Body, columns: list[int]) -> None:
    """A row with a cell too many may have every later cell in the wrong column."""
    widths = np.array([len(row) for row in body.rows])
    usual = int(np.median(widths))
    for row in np.flatnonzero(widths > usual) if columns[-1] >= usual else ():
        if len(body.rows) > 2 and np.isfinite(body.values[row, usual]):
            raise StateError(
                f"row {body.numbers[row]} has {widths[row]} cells and most rows have {usual}"
            )


def _check_no_gaps(numbers: list[int], blanks: list[int]) -> None:
    """Without positions, a skipped empty cell would shift every point after it."""
    inner = [blank for blank in blanks if numbers[0] < blank < numbers[-1]]
    double_spaced = all(later - earlier == 2 for earlier, later in pairwise(numbers))
    if inner and not double_spaced:
        raise StateError(f"row {inner[0]} is empty (NaN); fill it in or remove it")


def _unique(titles: list[str], columns: list[int]) -> list[str]:
    unique: dict[str, None] = {}
    for title, column in zip(titles, columns, strict=True):
        place = f"column {column + 1}"
        unique[f"{title} ({place})" if title in unique else title or place] = None
    return list(unique)


def _grid_column(values: np.ndarray, titles: list[str]) -> int | None:
    if len(titles) < 2:
        return None
    named = next((number for number, title in enumerate(titles) if names_space(title)), None)
    if named is not None:
        return None if closes_smoothly(values[:, named]) else named
    if labels_rows(titles[0]) and MIN_POINTS * len(np.unique(values[:, 0])) <= len(values):
        return None  # the times of stacked states would pass for rounded positions
    whole = values[np.isfinite(values[:, :2]).all(axis=1)]
    if len(whole) < MIN_POINTS or could_be_positions(whole[:, 0], whole[:, 1]):
        return 0
    return 1 if len(titles) == 2 and is_monotone(whole[:, 1], strictly=True) else None


def _stacked_states(
    body: Body, columns: dict[str, int], grid_column: int | None
) -> tuple[str, np.ndarray]:
    """A long table's column of times or samples, if any, and the row of each (state, point)."""
    rows = np.arange(len(body.rows))
    times = [] if list(columns) == ["T"] else [*filter(names_time, columns)]  # T: a temperature
    for key in times[:1] or filter(names_sample, columns):
        labels = body.variable(key, rows, columns[key]).line(0).real
        counts = np.unique(labels, return_counts=True)[1]
        if (counts == counts[0]).all() and counts[0] >= MIN_POINTS and len(columns) > 1:
            stacked = np.argsort(labels, kind="stable").reshape(len(counts), -1)
            if grid_column is None:
                return key, stacked
            x = body.variable("x", rows, grid_column).line(0).real
            if (x[stacked] == x[stacked[0]]).all():
                return key, stacked
        if times and (grid_column is not None or counts.max() >= MIN_POINTS):
            raise StateError(
                "the table has a time column, but its times do not share one grid in x"
            )
    return "", rows
