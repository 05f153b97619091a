"""Numbers as programs, spreadsheets and people spell them."""

import math
import re
from collections.abc import Iterable

MISSING = frozenset({"na", "n/a", "null", "none", "missing", "<na>"})
SPREADSHEET_ERROR = re.compile(r"#(N/?[AV]\b|DIV/0!|[A-Z]{3,8}[!?])")

_SPELLINGS = str.maketrans("−–dD", "--ee", "\u00a0\u202f\u200b\ufeff'’")
_SPELLINGS |= {code + 0xFEE0: code for code in map(ord, "+-.eE")}  # full width
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. ])\d{3}(?:\1\d{3})*((?!\1)[,.]\d*)?")
_NUMPY_SCALAR = re.compile(r"np\.float\d+\((.*)\)")


def parse_number(cell: str, thousands: str = "") -> float | None:
    """A cell's number: None for text, and NaN for a missing value.

    A lone comma or dot is the decimal mark, unless it is `thousands`.
    """
    if len(cell) > 400 or "_" in cell:
        return None
    if cell.lower() in MISSING or SPREADSHEET_ERROR.match(cell):
        return math.nan
    if scalar := _NUMPY_SCALAR.fullmatch(cell):
        cell = scalar[1]
    cell = cell.translate(_SPELLINGS)
    grouped = _GROUPED.fullmatch(cell)
    if grouped and (_is_plain(grouped) or grouped[1] == thousands):
        cell = cell.replace(grouped[1], "")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _is_plain(grouped: re.Match[str]) -> bool:
    """Whether the mark can only group thousands, as in 1,250.5, 1.250.000 or 1 250."""
    return bool(grouped[2]) or grouped[1] == " " or grouped[0].count(grouped[1]) > 1


def parse_complex(cell: str) -> complex | None:
    """A cell's complex number, written `(1+0j)` by NumPy or `1+0i` by MATLAB."""
    if not re.fullmatch(r"\(?[-+.\deE]{1,100}\d[ij]\)?", cell):
        return None
    try:
        return complex(cell.replace("i", "j"))
    except ValueError:
        return None


def thousands_mark(cells: Iterable[str], *, european: bool) -> tuple[str, str]:
    """The mark that groups thousands, if any, and a cell that shows the doubt if there is one.

    `european` says that the cells were separated as a German spreadsheet does it.
    """
    numbers = [cell for cell in cells if parse_number(cell) is not None]
    unsure: dict[str, str] = {}
    decimal: set[str] = set()
    for cell in numbers:
        if (grouped := _GROUPED.fullmatch(cell)) is None:
            decimal |= set(cell) & {",", "."}
        elif _is_plain(grouped):
            return grouped[1].strip(), ""
        else:
            unsure.setdefault(grouped[1], cell)
    if "," in unsure and "," not in decimal:
        return ",", "" if "." in decimal else unsure[","]
    # No program writes 950 beside 1.250, unless the dot groups thousands.
    mixed = any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in numbers)
    if "." in unsure and "." not in decimal and (european or decimal or mixed):
        return ".", unsure["."]
    return ("," if decimal == {"."} else ""), ""
