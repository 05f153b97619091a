"""Tables with one row for each point: x, a column for each quantity, and perhaps a time."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..errors import StateError
from .cells import Body, labels_rows
from .positions import closes_smoothly, could_be_positions, is_monotone, labels_stacked_states
from .state import MIN_POINTS
from .variables import Variable, names_sample, names_space, names_time

_FRAME_NAME = re.compile(r"(.*?) ?@ ?t(?:ime)? ?=.*")


def column_variables(
    body: Body, columns: list[int], titles: list[str], blanks: list[int]
) -> list[Variable]:
    titles = _unique(titles, columns)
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
    if labels_rows(titles[0]) and labels_stacked_states(values[:, 0]):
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
