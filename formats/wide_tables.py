"""Tables whose header counts through its columns: 0.0, 0.01, … or u0, u1, …"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from .cells import INDEX_NAME, Body, is_index
from .headers import is_numbered, ordered_numbers
from .state import MIN_POINTS
from .variables import Variable, check_variable_count, in_memory, names_space, names_time

# A few columns such as u1 … u4 are states of their own, to be chosen by name.
_MANY_COLUMNS = 16
_SAMPLE_NAME = re.compile(r"sample|batch|run|case|frame|step")


def wide_variables(body: Body, names: list[str], decimal_comma: bool) -> list[Variable]:
    """A matrix for each series of columns; none if this is no such table."""
    rows, names = np.arange(len(body.rows)), names[: body.values.shape[1]]
    short = len(rows) < MIN_POINTS
    series = _series(names, MIN_POINTS if short else _MANY_COLUMNS, decimal_comma)
    taken = {column for columns in series.values() for column in columns}
    others = {column: name for column, name in enumerate(names) if column not in taken}
    if not series or (not short and any(map(names_space, others.values()))):
        return []
    check_variable_count(len(series) + len(others))

    # Beside rows that are states, another column holds what each was made with.
    states = {
        column: name
        for column, name in others.items()
        if not (short or _labels_rows(name) or np.isnan(body.values[:, column]).all())
    }
    found = [body.variable(name, rows, column) for column, name in states.items()]
    down = _row_positions(body, others)
    row_axis = next(filter(names_time, others.values()), "")
    for stem, columns in series.items():
        titles = [names[column] for column in columns]
        across = None if stem or is_numbered(titles) else ordered_numbers(titles, decimal_comma)
        name = stem if stem and len(series) + len(states) > 1 else "table"
        found.append(
            replace(
                body.variable(name, rows[:, None], np.array(columns)),
                axis_names=(row_axis, stem if names_time(stem) and not short else ""),
                positions=(down, None if across is None else in_memory("header", across)),
                notes=tuple(
                    f"Took column {column + 1} for labels of the rows, not for a point."
                    for column in sorted(others.keys() - states.keys())
                ),
            )
        )
    return found


def _series(names: list[str], fewest: int, decimal_comma: bool) -> dict[str, list[int]]:
    """The columns that share a stem before their number; the stem of bare numbers is empty."""
    by_stem = defaultdict(list)
    for column, name in enumerate(names):
        if match := re.fullmatch(r"(\D*?)[ _.=]?[-+]?\d[-+\d.,eE]*", name[:100]):
            by_stem[match[1]].append(column)
    if ordered_numbers([names[column] for column in by_stem[""]], decimal_comma) is None:
        del by_stem[""]
    return {stem: found for stem, found in by_stem.items() if not stem or len(found) >= fewest}


def _labels_rows(name: str) -> bool:
    lower = name.lower()
    return names_time(name) or bool(INDEX_NAME.fullmatch(lower) or _SAMPLE_NAME.fullmatch(lower))


def _row_positions(body: Body, others: dict[int, str]) -> Variable | None:
    """An unnamed index that does more than count is x, if the states run down the columns."""
    for column, name in others.items():
        values = body.values[:, column].real
        unnamed = INDEX_NAME.fullmatch(name.lower()) and not np.isnan(values).all()
        if unnamed and not is_index(values, name):
            return body.variable(f"column {column + 1}", np.arange(len(values)), column)
    return None
