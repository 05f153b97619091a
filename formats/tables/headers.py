"""Where a table's numbers begin, and what its columns are called."""

import re
from collections import Counter

import numpy as np

from ..names import names_space, names_time, role_of
from ..positions import fit_even_grid, is_monotone
from ..resampling import leakage
from ..state import MIN_POINTS
from .spellings import parse_complex, parse_number
from .text import SAMPLED_ROWS, Rows, Sheet, sampled

_DECORATED_NUMBER = re.compile(r"([^\W\d]+\.? |\W{1,2} ?)?[-+]?\d+[.,]\d+ ?\D{0,8}")


def first_data_row(rows: Rows) -> int | None:
    """The first row with numbers where most rows have them; None for a table of text."""

    def numeric_columns(row: list[str]) -> frozenset[int]:
        return frozenset(
            column
            for column, cell in enumerate(row[:50])
            if parse_number(cell) is not None or parse_complex(cell) is not None
        )

    patterns = Counter(map(numeric_columns, sampled(rows)))
    usual = next((columns for columns, _ in patterns.most_common() if columns), None)
    if usual is None:
        return None
    start = next(number for number, row in enumerate(rows) if usual <= numeric_columns(row))
    for header in range(max(start - 1, 0), start + 1):
        if _labels_columns(rows[header], rows[header + 1 :]):
            return header + 1
    if start and len(usual) > 1 and rows[start - 1] == [str(len(rows) - start)]:  # their count
        return start
    # A damaged first row is data to complain about, not a title to skip.
    while start and _is_data(rows[start - 1], min(usual), numeric_columns(rows[start - 1]) & usual):
        start -= 1
    return start


def _labels_columns(row: list[str], below: Rows) -> bool:
    """Whether the numbers after a corner cell are a header, above rows that have labels."""
    row = row[: max(column for column, cell in enumerate(row) if cell) + 1]
    corner = row[0]
    labels = [other[0] for other in below[:SAMPLED_ROWS]]
    if not labels or not labels[0] or len(row) < 2:
        return False
    if not corner and is_numbered(row[1:]):
        return True
    if all(label and parse_number(label) is None for label in labels):
        return not corner
    if any(map(str.isdigit, corner)) or parse_number(corner) is not None:
        return False
    down = ordered_numbers(labels)
    if not corner and down is not None and down[0] == 0:  # no position is missing before a 0
        return True
    if (numbers := ordered_numbers(row[1:])) is None:
        return False
    # Under an empty corner, a row of data that has lost its first cell can be ordered too.
    return bool(corner) or len(row) > len(below) or fit_even_grid(numbers) is not None


def ordered_numbers(cells: list[str]) -> np.ndarray | None:
    """The cells as numbers, if there are enough of them for a grid and they only rise or fall."""
    numbers = np.array([parse_number(cell) for cell in cells], float)
    usable = len(numbers) >= MIN_POINTS and np.isfinite(numbers).all()
    return numbers if usable and is_monotone(numbers, strictly=True) else None


def _is_data(row: list[str], first: int, numeric: frozenset[int]) -> bool:
    """Whether a row above the numbers is damaged data, and not a title or a header.

    `first` is the table's first column of numbers, and `numeric` is where this row has them.
    """
    if first in numeric:
        return True
    cell = row[first][:100] if first < len(row) else ""
    if not numeric:
        return bool(_DECORATED_NUMBER.fullmatch(" ".join(row)[:100]))
    return not is_numbered(row[1:]) and (not cell or any(map(str.isdigit, cell)))


def is_numbered(cells: list[str]) -> bool:
    """Whether these are the names 0, 1, 2, … that pandas gives to unnamed columns."""
    return bool(cells) and all(cell == str(number) for number, cell in enumerate(cells))


def starts_with_numbered_header(rows: Rows, values: np.ndarray) -> bool:
    """Whether a first row of `0` or `0,1` names the columns or is the first point."""
    if len(rows) < 2 or not is_numbered(rows[0]):
        return False
    if len(rows[0]) > 3:
        return True
    if len(rows) < 5:
        return False
    cells = [cell for row in rows[1:2000] for cell in row]
    bare = [cell.lstrip("-").isdigit() for cell in cells]
    # A writer that spells whole numbers as 1.0 did not write the bare 0 as a value.
    if not any(bare) and any(cell.endswith((".0", ",0")) for cell in cells):
        return True
    if len(rows[0]) == 1:
        if all(bare):
            return False
        # Either way, the last point may or may not repeat the first.
        column = values[:, 0]
        rounding = 1e-14 * np.abs(values).max()
        as_data = min(leakage(column), leakage(column[:-1])) + rounding
        as_header = min(leakage(column[1:]), leakage(column[1:-1])) + rounding
        if max(as_data, as_header) > 10 * min(as_data, as_header):
            return bool(as_header < as_data)
        if not any(bare) and _written_by_python(cells[:50], values[1:51, 0]):
            return True
    bends = np.abs(np.diff(values[:12], n=2, axis=0))
    return bool((bends[0] > 4 * bends[1:].max(axis=0) + 1e-3 * np.ptp(values[:12], axis=0)).any())


def _written_by_python(cells: list[str], values: np.ndarray) -> bool:
    """Whether the cells have Python's 17 digits, where MATLAB, R and Excel stop at 15."""
    digits = max(len(re.sub(r"e.*|\D", "", cell).strip("0")) for cell in cells)
    return digits > 15 and cells == [repr(float(value)) for value in values]


def column_names(sheet: Sheet, start: int, width: int) -> list[str] | None:
    """At least `width` names from above the data; a line naming x or t beats one of units."""
    fitting = [
        row + [""] * (width - len(row))
        for row in sheet.rows[max(start - 50, 0) : start]
        if len(row) >= width or sum(map(bool, row)) > 1
    ]
    fitting = [row for row in fitting if not any(row[width:]) or any(map(role_of, row[:width]))]
    # R leaves out the name of its column of row numbers.
    if start and len(sheet.rows[start - 1]) == width - 1 > 0 and sheet.rows[start][0] == "1":
        fitting.append(["", *sheet.rows[start - 1]])
    loose = [names for line in sheet.headings if (names := _split_heading(line[:100_000], width))]
    if parse_number(sheet.rows[start][0]) is None:  # data that starts with a label is no heading
        loose = [names for names in loose if names not in sheet.rows[start : start + 50]]
    candidates = loose + fitting
    naming_x = [names for names in candidates if any(map(names_space, names))]
    naming_t = [names for names in candidates if any(map(names_time, names))]
    return (naming_x or naming_t or candidates)[-1] if candidates else None


def _split_heading(line: str, width: int) -> list[str] | None:
    if ":" in line and "@" not in line:  # COMSOL's "Nodes: 101" and the like
        return None
    for separator in (r"[,;\t]", r"\s{2,}|\t", r"(?<![@\s])\s+(?![\s(\[@])"):
        names = [name.strip(' "') for name in re.split(separator, line)]
        if len(names) == width:
            return names
    first, _, rest = line.partition(" ")
    if not names_space(first) or width < 2:
        return None
    # COMSOL puts a single space between names that outgrow their column.
    others = re.findall(r"\S[^@]{0,200}@ \S+", rest) if width > 2 else [rest.strip()]
    return [first, *others] if len(others) == width - 1 else None
