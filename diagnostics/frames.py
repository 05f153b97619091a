"""A DataFrame whose exports keep names as text."""

from collections.abc import Callable
from typing import Any

from pandas import DataFrame

from .escapes import latex_number, latex_text, spreadsheet_text


class ResultFrame(DataFrame):
    """It stays one when it is sorted, filtered or rounded."""

    @property
    def _constructor(self) -> type["ResultFrame"]:
        return ResultFrame

    def to_csv(self, *where: Any, **options: Any) -> Any:
        """As in pandas, with an apostrophe before a text that a spreadsheet would run."""
        return _with_texts(self, spreadsheet_text, options).to_csv(*where, **options)

    def to_latex(self, *where: Any, **options: Any) -> Any:
        """As in pandas, but with three digits and escaped texts. `escape=False` keeps your own."""
        escape = str if options.pop("escape", None) is False else latex_text
        shown = _with_texts(self, escape, options)
        if isinstance(formatters := options.get("formatters"), dict):
            options["formatters"] = {escape(name): form for name, form in formatters.items()}
        # pandas would give the name of the index a second row of headings.
        if options.get("index", True) and all(shown.index.names) and not options.keys() & _BY_PLACE:
            shown, options["index"] = shown.reset_index(allow_duplicates=True), False
        usual = {"float_format": latex_number, "na_rep": "--", "escape": False}
        return shown.to_latex(*where, **usual | options)


# These options count on pandas' own layout of the columns.
_BY_PLACE = {"header", "formatters", "index_names", "bold_rows", "multirow", "sparsify"}


def _with_texts(frame: DataFrame, escape: Callable[[str], str], options: dict[str, Any]) -> Any:
    """A plain copy. It takes over the option `columns`, which has the names as they were."""

    def escaped(cell: Any) -> Any:
        return escape(cell) if isinstance(cell, str) else cell

    columns = options.pop("columns", None)
    plain = DataFrame(frame if columns is None else frame[[*columns]]).copy()
    for place, (_, column) in enumerate(plain.items()):
        if column.dtype.kind == "O":
            plain.isetitem(place, column.astype(object).map(escaped).array)
    renamed = plain.rename(index=escaped, columns=escaped)
    renamed.index.names = [*map(escaped, renamed.index.names)]
    return renamed
