"""Excel's .xlsx: each sheet is a table."""

import zipfile
from collections.abc import Iterable

import openpyxl

from ..errors import StateError, StateTooLargeError
from .archives import repacked
from .state import MAX_POINTS
from .tables import table_variables
from .text import MAX_ROWS, Sheet
from .variables import Variable, check_cell_count, quoted


def workbook_variables(archive: zipfile.ZipFile) -> list[Variable]:
    plain = repacked(archive)
    if b"<!ENTITY" in plain.getvalue().replace(b"\0", b""):
        raise StateError("the workbook defines XML entities, which can unpack to any size")
    workbook = openpyxl.load_workbook(plain, read_only=True, data_only=True, keep_links=False)
    sheets, cells = [], 0
    for worksheet in workbook.worksheets:
        worksheet.reset_dimensions()  # the declared size may be stale
        sheet, cells = _sheet(worksheet.title, worksheet.iter_rows(values_only=True), cells)
        if sheet.rows:
            sheets.append(sheet)

    variables, failures = [], []
    for sheet in sheets:
        try:
            variables += table_variables(sheet, group=sheet.name if len(sheets) > 1 else "")
        except StateError as error:
            failures.append(type(error)(f"sheet {quoted(sheet.name)}: {error}"))
    if failures:
        raise failures[0]
    return variables


def _sheet(name: str, values: Iterable[tuple[object, ...]], cells: int) -> tuple[Sheet, int]:
    """The sheet, and the workbook's count of cells so far."""
    sheet = Sheet([], [], [], [], name)
    for number, row in enumerate(values, start=1):
        cells += len(row) or 1
        check_cell_count(cells)
        texts = ["" if value is None else str(value).strip() for value in row]
        if not any(texts):
            sheet.blank_numbers.append(number)
            continue
        if len(sheet.rows) == MAX_ROWS:
            raise StateTooLargeError(f"the sheet has more than {MAX_POINTS:,} rows, the limit")
        sheet.rows.append(texts)
        sheet.numbers.append(number)
    return sheet, cells
