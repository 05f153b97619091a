"""Excel's .xlsx: each sheet is a table."""

import numpy as np
import openpyxl

from ...errors import StateError
from ..tables.table import table_variables
from ..tables.text import Sheet
from ..variables import Variable, check_cell_count, quoted
from .source import Source


def workbook_variables(source: Source) -> list[Variable]:
    workbook = openpyxl.load_workbook(
        source.stream, read_only=True, data_only=True, keep_links=False
    )
    sheets = {}
    cells = 0
    for worksheet in workbook.worksheets:
        worksheet.reset_dimensions()  # the declared size may be stale
        rows = {}
        for number, row in enumerate(worksheet.iter_rows(values_only=True), start=1):
            cells += len(row) or 1
            check_cell_count(cells)
            rows[number] = ["" if value is None else str(value).strip() for value in row]
        if filled := {number: row for number, row in rows.items() if any(row)}:
            blanks = sorted(rows.keys() - filled.keys())
            sheets[worksheet.title] = Sheet(
                list(filled.values()), np.array(list(filled)), blanks, []
            )
    found = []
    for name, sheet in sheets.items():
        try:
            found += table_variables(sheet, group=name if len(sheets) > 1 else "")
        except StateError as error:
            raise type(error)(f"sheet {quoted(name)}: {error}") from None
    return found
