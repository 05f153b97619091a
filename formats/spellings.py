"""Numbers as programs, spreadsheets and people spell them."""

import math
import re

MISSING = frozenset({"na", "n/a", "null", "none", "missing", "<na>"})
SPREADSHEET_ERROR = re.compile(r"#(N/?[AV]\b|DIV/0!|[A-Z]{3,8}[!?])")

_SPELLINGS = str.maketrans("−–dD", "--ee", "\u00a0\u202f\u200b\ufeff'’")
_FULL_WIDTH = {code + 0xFEE0: code for code in map(ord, "+-.eE")}
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([. ]\d{3})+(,\d*)?")
_COMMA_DECIMAL = re.compile(r"[-+−]?[\d. ]*,\d+([eE][-+]?\d+)?")
_NUMPY_SCALAR = re.compile(r"np\.float\d+\((.*)\)")


def parse_number(cell: str, *, decimal_comma: bool = False) -> float | None:
    """None for text; NaN for a marker of a missing value."""
    if len(cell) > 400 or "_" in cell:
        return None
    if decimal_comma and _POINT_GROUPS.fullmatch(cell):
        # Beside decimal commas, a bare 1.234 could be either of two numbers.
        if "," not in cell and "." in cell:
            return None
        cell = cell.replace(".", "").replace(" ", "")
    if decimal_comma:
        cell = cell.replace(",", ".")
    try:
        return float(cell)
    except ValueError:
        if cell.lower() in MISSING or SPREADSHEET_ERROR.match(cell):
            return math.nan
    if scalar := _NUMPY_SCALAR.fullmatch(cell):
        cell = scalar[1]
    cell = cell.translate(_SPELLINGS).translate(_FULL_WIDTH)
    try:
        return float(cell.replace(",", "") if _COMMA_GROUPS.fullmatch(cell) else cell)
    except ValueError:
        return None


def uses_decimal_comma(cells: list[str]) -> bool:
    """False if every comma can group thousands and some number has a decimal point."""
    with_comma = [cell for cell in cells if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
    if not with_comma:
        return False
    if not all(_COMMA_GROUPS.fullmatch(cell) for cell in with_comma):
        return True
    return not any("." in cell and parse_number(cell) is not None for cell in cells)


def parse_complex(cell: str) -> complex | None:
    """`(1+0j)` from NumPy, or `1+0i` from MATLAB."""
    if not re.fullmatch(r"\(?[-+.\deE]{1,100}\d[ij]\)?", cell):
        return None
    try:
        return complex(cell.replace("i", "j"))
    except ValueError:
        return None
