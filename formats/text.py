"""Bytes to text, and delimited text to rows of cells."""

import codecs
import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from ..errors import StateError, StateTooLargeError
from .spellings import SPREADSHEET_ERROR, parse_number
from .state import MAX_POINTS
from .variables import MAX_CELLS, check_cell_count

MAX_ROWS = MAX_POINTS + 1000
SAMPLED_LINES = 200
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_COMMENT = re.compile(r"\s*\"?(#+|%+|//|!)")
_TRAILING_COMMENT = re.compile(r"\s(#|%|//)\s.*")
_STARTS_WITH_NUMBER = re.compile(r"[\s\"',;|]*[-+−]?[.,]?\d")
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+(,\d+)?([eE][-+]?\d+)?")
_FLAT_LIST = re.compile(r"(?:\w+ ?= ?)?(?:(?:np\.)?array\()?\[([^\[\]{}\"]*)\][);']*")


@dataclass(frozen=True)
class Sheet:
    """The rows that are neither blank nor comments, and the line that each came from."""

    rows: list[list[str]]
    numbers: list[int]
    blank_numbers: list[int]
    # Lines above the first row of numbers, for names that the delimiter does not split.
    headings: list[str]
    name: str = ""


def decode(data: bytes) -> str | None:
    """None if the bytes are not text."""
    encoding = next((e for mark, e in BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)
    if encoding is None and data[:400].count(0) > len(data[:400]) / 3:
        encoding = "utf-16-le" if data[1:400:2].count(0) > data[:400:2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        if encoding:
            return None
        text = data.decode("cp1252", "replace")
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if text.lstrip().startswith("```"):  # pasted with its Markdown fence
        text = re.sub(r"(?m)^```\w*", "", text)
    return None if _CONTROL.search(text) else text


def flat_list(text: str) -> Sheet | None:
    """One bracketed list that need not be JSON, as NumPy prints it or MATLAB takes it."""
    match = _FLAT_LIST.fullmatch(text.strip())
    if match is None or re.search(r",\s*,", match[1]):
        return None
    if "..." in match[1]:
        raise StateError("the list is cut short with '...'; save the array instead of printing it")
    if ";" in match[1]:
        return split_text(re.sub(r";\s*", "\n", match[1]))
    cells = match[1].replace(",", " ").split(maxsplit=MAX_CELLS)
    check_cell_count(len(cells))
    return Sheet([cells], [1], [], [])


def split_text(text: str) -> Sheet:
    text = re.sub(r"\r+\n|\r", "\n", text) if "\r\n" in text else text.replace("\r", "\n")
    if text.count("\n") > MAX_ROWS:
        raise StateTooLargeError(f"the file has more than {MAX_POINTS:,} rows, the limit")
    check_cell_count(sum(map(text.count, ",;\t|")))
    lines: dict[int, str] = {}
    blanks, headings, delimiter, in_data = [], [], None, False
    for number, line in enumerate(text.split("\n"), start=1):
        comment = _COMMENT.match(line)
        if not line.strip():
            blanks.append(number)
        elif comment and not SPREADSHEET_ERROR.match(line.lstrip(' "')):
            if not in_data:
                headings.append(line[comment.end() :].strip())
        elif not lines and (declared := re.fullmatch(r'"?sep=(.)"?[;,\t ]*', line, re.I)):
            delimiter = declared[1]
        else:
            in_data = in_data or bool(_STARTS_WITH_NUMBER.match(line))
            if not in_data:
                headings.append(line.strip())
            # A lone pair of quotes is how pandas writes NaN in a single column.
            lines[number] = "nan" if line.strip() == '""' else _TRAILING_COMMENT.sub("", line)

    split = _splitter(delimiter or _delimiter(list(lines.values())))
    rows, numbers, cells = [], [], 0
    for number, line in lines.items():
        row = split(line)
        cells += len(row)
        check_cell_count(cells)
        if any(row):
            rows.append(row)
            numbers.append(number)
        else:
            blanks.append(number)
    if rows and text[-1].strip():
        _check_last_number(rows, numbers[-1])
    return Sheet(rows, numbers, sorted(blanks), headings[-50:])


def _delimiter(lines: list[str]) -> str:
    """A space stands for any run of white space."""
    data = [line for line in lines if _STARTS_WITH_NUMBER.match(line)] or lines
    sample = [line.strip()[:10_000] for line in data[:: len(data) // SAMPLED_LINES + 1]]
    unquoted = [re.sub(r'"[^"]*"', "quoted", line) for line in sample]
    for mark in ";\t|":
        if 2 * sum(mark in line for line in unquoted) > len(unquoted):
            # Tabs that only align, and semicolons that only end a row, separate nothing.
            inner = [line.strip(mark) for line in unquoted]
            spaced = any(re.search(r"\d +[-+.\d]|\.\d+,|,\s", line) for line in inner)
            if mark == "\t" and any("\t\t" in line for line in inner) and _even_words(inner):
                return " "
            if not spaced or (mark != "\t" and any(mark in line for line in inner)):
                return mark
    if not any("," in line for line in unquoted):
        return " "
    words = [word for line in unquoted for word in line.split()[:500]]
    if not all(_DECIMAL_COMMA.fullmatch(word) for word in words):
        return ","
    return "," if _two_integer_columns(lines, data) else " "


def _even_words(lines: list[str]) -> bool:
    return len({len(line.split()) for line in lines}) == 1


def _two_integer_columns(lines: list[str], data: list[str]) -> bool:
    """Whether `3,25` is a position and a value, rather than one number with a decimal comma."""
    pairs = [re.fullmatch(r"(-?\d{1,15}),(0|[1-9]\d*)", line.strip()) for line in data]
    if not all(pairs):
        return False
    above = lines[: lines.index(data[0])]
    if above and re.fullmatch(r'[\w"()\[\] ]*,[\w"][^,]*', above[-1].strip()):
        return True
    firsts = [int(pair[1]) for pair in pairs if pair]
    return all(left < right for left, right in pairwise(firsts))


def _splitter(delimiter: str) -> Callable[[str], list[str]]:
    def split(line: str) -> list[str]:
        if '"' in line:
            line = " ".join(line.split(maxsplit=MAX_CELLS)) if delimiter == " " else line
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        elif delimiter == " ":
            return line.rstrip("; \t").split(maxsplit=MAX_CELLS)
        else:
            cells = (line.rstrip("; ") if delimiter == "," else line).split(delimiter)
        return [cell.strip() for cell in cells]

    return split


def _check_last_number(rows: list[list[str]], number: int) -> None:
    """Where all numbers have one width and an exponent, a cut inside the last one shows."""
    *others, last = [row[-1] for row in rows[-9:]] if len(rows) > 8 else rows[-1][-9:]
    if len(others) < 8 or not all("e" in c.lower() and parse_number(c) is not None for c in others):
        return
    widths = {len(cell.lstrip("+-")) for cell in others}
    if len(widths) == 1 and 1 < len(last.lstrip("+-")) < min(widths):
        raise StateError(f"the file is cut: row {number} ends in the middle of a number")
