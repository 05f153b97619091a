"""Delimited text as rows of cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import StateError, StateTooLargeError
from ..state import MAX_POINTS
from ..variables import MAX_CELLS, check_cell_count
from .spellings import SPREADSHEET_ERROR, parse_number

SAMPLED_ROWS = 50

_COMMENT = re.compile(r"\s*\"?(#+|%+|//|!|```)")
_TRAILING_COMMENT = re.compile(r"\s(#|%|//)\s.*")
_STARTS_WITH_NUMBER = re.compile(r"[\s\"',;|]*[-+−]?[.,]?\d")
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+(,\d+)?([eE][-+]?\d+)?")
_FLAT_LIST = re.compile(r"\s*(?:\w+ ?= ?)?(?:(?:np\.)?array\()?\[([^\[\]{}\"]*)\][);']*\s*")

Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Lines(Rows):
    """Rows that are split only when they are looked at. A space stands for any white space."""

    data: bytes
    # Where each line starts and ends in `data`.
    spans: np.ndarray
    delimiter: str = " "

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return replace(self, spans=self.spans[at])
        line = self.text(at).rstrip("" if self.delimiter in ";\t|" else "; \t")
        line = " ".join(line.split(maxsplit=MAX_CELLS)) if self.delimiter == " " else line
        [cells] = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True)
        return [cell.strip() for cell in cells]

    def text(self, row: int | np.integer[Any]) -> str:
        return self.data[slice(*self.spans[row])].decode()

    def texts(self) -> list[str]:
        return [self.text(row) for row in range(len(self))]

    def joined(self) -> bytes:
        breaks = np.flatnonzero(self.spans[1:, 0] - self.spans[:-1, 1] > 1) + 1
        return b"\n".join(self.data[run[0, 0] : run[-1, 1]] for run in np.split(self.spans, breaks))


@dataclass(frozen=True)
class Sheet:
    """The rows that are neither blank nor comments, and the line that each came from."""

    rows: Rows
    numbers: np.ndarray
    blank_numbers: list[int]
    # Lines above the first row of numbers, for names that the delimiter does not split.
    headings: list[str]


def sampled(rows: Rows) -> Any:
    """About `SAMPLED_ROWS` rows from all over a table, of the same type as `rows`."""
    return rows[:: -(len(rows) // SAMPLED_ROWS + 1)]


def flat_list(text: str) -> Sheet | None:
    """One bracketed list that need not be JSON, as NumPy prints it or MATLAB takes it."""
    match = _FLAT_LIST.fullmatch(text)
    if match is None or re.search(r",\s*,", match[1]):
        return None
    if "..." in match[1]:
        raise StateError("the list is cut short with '...'; save the array instead of printing it")
    if ";" in match[1]:
        return split_text(re.sub(r";\s*", "\n", match[1]))
    return Sheet([match[1].replace(",", " ").split(maxsplit=MAX_CELLS)], np.array([1]), [], [])


def split_text(text: str) -> Sheet:
    lines = _lines(text)
    if len(lines) > MAX_POINTS + 1000:
        raise StateTooLargeError(f"the file has more than {MAX_POINTS:,} rows, the limit")
    if len(lines) < SAMPLED_ROWS:  # more lines are counted from a sample, once they are split
        check_cell_count(sum(map(text.count, ",;\t|")))
    # Most lines end in a digit, and need no closer look.
    last = np.frombuffer(lines.data, np.uint8)[lines.spans[:, 1] - 1]
    kept = (ord("0") <= last) & (last <= ord("9"))
    for row in np.flatnonzero(~kept):
        kept[row] = bool(lines.text(row).strip(' \t\u00a0,;|"'))
    blanks = (np.flatnonzero(~kept) + 1).tolist()
    headings = []
    delimiter = None
    in_data = False
    # Past the last character that could begin a comment, every line is data.
    last_mark = max(map(lines.data.rfind, b"#%/!`"))
    for row in np.flatnonzero(kept):
        if in_data and lines.spans[row, 0] > last_mark:
            break
        line = lines.text(row)
        comment = _COMMENT.match(line)
        if comment and not SPREADSHEET_ERROR.match(line.lstrip(' "')):
            kept[row] = False
            if not in_data:
                headings.append(line[comment.end() :].strip())
        elif declared := re.fullmatch(r'"?sep=(.)"?[;,\t ]*', line, re.IGNORECASE):
            kept[row] = False
            delimiter = declared[1]
        else:
            in_data = in_data or bool(_STARTS_WITH_NUMBER.match(line))
            if not in_data:
                headings.append(line.strip())
            without_comment = _TRAILING_COMMENT.sub("", line).encode()
            lines.spans[row, 1] = lines.spans[row, 0] + len(without_comment)
    numbers = np.flatnonzero(kept) + 1
    rows = Lines(lines.data, lines.spans.compress(kept, axis=0))
    rows = replace(rows, delimiter=delimiter or _delimiter(rows))
    if rows and text[-1].strip():
        _check_last_number(rows, numbers[-1])
    return Sheet(rows, numbers, blanks, headings[-50:])


def _lines(text: str) -> Lines:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if '"' in text:  # a lone pair of quotes is how pandas writes NaN in a single column
        text = re.sub(r'(?m)^ *"" *$', "nan", text)
    data = (text if text.endswith("\n") else text + "\n").encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return Lines(data, np.stack([np.append(0, ends[:-1] + 1), ends], axis=1))


def _delimiter(rows: Lines) -> str:
    """The mark between cells. `csv.Sniffer` fails on a single column and on decimal commas."""
    lines = sampled(rows).texts()
    data = [line for line in lines if _STARTS_WITH_NUMBER.match(line)] or lines
    unquoted = [re.sub(r'"[^"]*"', "quoted", line.strip()[:10_000]) for line in data]
    for mark in ";\t|":
        if 2 * sum(mark in line for line in unquoted) > len(unquoted):
            # Tabs that only align, and semicolons that only end a row, separate nothing.
            inner = [line.strip(mark) for line in unquoted]
            spaced = any(re.search(r"\d +[-+.\d]|\.\d+,|,\s", line) for line in inner)
            even = len({len(line.split()) for line in inner}) == 1
            if mark == "\t" and even and any("\t\t" in line for line in inner):
                return " "
            if not spaced or (mark != "\t" and any(mark in line for line in inner)):
                return mark
    if not any("," in line for line in unquoted):
        return " "
    words = [word for line in unquoted for word in line.split()[:500]]
    if not all(_DECIMAL_COMMA.fullmatch(word) for word in words):
        return ","
    pairs = all(re.fullmatch(r"-?\d+,(0|[1-9]\d*)", line) for line in unquoted)
    return "," if pairs and _two_integer_columns(rows.texts()) else " "


def _two_integer_columns(lines: list[str]) -> bool:
    """Whether `3,25` is a position and a value, rather than one number with a decimal comma."""
    data = [line for line in lines if _STARTS_WITH_NUMBER.match(line)]
    pairs = [re.fullmatch(r"(-?\d{1,15}),(0|[1-9]\d*)", line.strip()) for line in data]
    if not all(pairs):
        return False
    above = lines[: lines.index(data[0])]
    if above and re.fullmatch(r'[\w"()\[\] ]*,[\w"][^,]*', above[-1].strip()):
        return True
    return all(left < right for left, right in pairwise(int(pair[1]) for pair in pairs if pair))


def _check_last_number(rows: Rows, number: int) -> None:
    """Refuse a file that ends inside a number. It shows if all have one width and an exponent."""
    *others, last = [row[-1] for row in rows[-9:]] if len(rows) > 8 else rows[-1][-9:]
    if len(others) < 8 or not all("e" in c.lower() and parse_number(c) is not None for c in others):
        return
    widths = {len(cell.lstrip("+-")) for cell in others}
    if len(widths) == 1 and 1 < len(last.lstrip("+-")) < min(widths):
        raise StateError(f"the file is cut: row {number} ends in the middle of a number")
