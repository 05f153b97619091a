"""Tables whose header counts through its columns: 0.0, 0.01, … or u0, u1, …"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...errors import StateError
from ..names import names_space, names_time
from ..state import MIN_POINTS
from ..variables import Variable, check_variable_count, in_memory
from .cells import INDEX_NAME, Body, is_index, labels_rows
from .headers import ordered_numbers
from .spellings import parse_number

# A few columns such as u1 … u4 are states of their own, to be chosen by name.
_MANY_COLUMNS = 16
_STEM_AND_NUMBER = re.compile(r"(\D+?)[ _.=]?((?:(?<==)-)?\d.*)")


def wide_variables(body: Body, names: list[str]) -> list[Variable]:
    """A matrix for each series of columns; none if this is no such table."""
    rows = np.arange(len(body.rows))
    names = names[: body.values.shape[1]]
    short = len(rows) < MIN_POINTS
    series = _series(names, MIN_POINTS if short else _MANY_COLUMNS)
    taken = {column for columns in series.values() for column in columns}
    numeric = np.flatnonzero(~np.isnan(body.values).all(axis=0)).tolist()
    others = {column: names[column] for column in numeric if column not in taken}
    if not series or (not short and any(map(names_space, others.values()))):
        return []
    check_variable_count(len(series) + len(others))
    for column, name in others.items():
        if column and not name:
            raise StateError(f"column {column + 1} has no heading, unlike the others; give it one")

    # Beside rows that are states, another column holds what each was made with.
    states = {} if short else {c: name for c, name in others.items() if not labels_rows(name)}
    found = [body.variable(name, rows, column) for column, name in states.items()]
    down = _row_positions(body, others)
    row_axis = next(filter(names_time, others.values()), "")
    for stem, numbers in series.items():
        columns = sorted(numbers, key=numbers.__getitem__)  # u10 may have been saved before u2
        across = np.array([numbers[column] for column in columns])
        only_counts = (np.diff(across) == 1).all()
        name = stem if stem and len(series) + len(states) > 1 else "table"
        found.append(
            replace(
                body.variable(name, rows[:, None], np.array(columns)),
                axis_names=(row_axis, stem if names_time(stem) and not short else ""),
                positions=(down, None if only_counts else in_memory("header", across)),
                notes=tuple(
                    f"Took column {column + 1} for labels of the rows, not for a point."
                    for column in sorted(others.keys() - states.keys())
                ),
            )
        )
    return found


def _series(names: list[str], fewest: int) -> dict[str, dict[int, float]]:
    """For each stem, its columns and their numbers. The stem of a bare number is empty."""
    by_stem: dict[str, dict[int, float]] = defaultdict(dict)
    for column, name in enumerate(names):
        stem, number = "", parse_number(name)
        if number is None and (match := _STEM_AND_NUMBER.fullmatch(name[:100])):
            stem, number = match[1], parse_number(match[2])
        if number is not None:
            by_stem[stem][column] = number
    if ordered_numbers([names[column] for column in by_stem[""]]) is None:
        del by_stem[""]
    return {stem: found for stem, found in by_stem.items() if not stem or len(found) >= fewest}


def _row_positions(body: Body, others: dict[int, str]) -> Variable | None:
    """The positions down the rows: an index without a name that does more than count."""
    for column, name in others.items():
        values = body.values[:, column].real
        if INDEX_NAME.fullmatch(name.lower()) and not is_index(values, name):
            return body.variable(f"column {column + 1}", np.arange(len(values)), column)
    return None
