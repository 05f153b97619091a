"""Results: a table of saved results, their curves over epochs, and any one or two in full."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ...diagnostics.listing import Listing, has_epoch, is_never
from ...diagnostics.table import Row
from ...formats.folder import DROPPED
from ...plots.charts import Sheet, in_rows
from ...plots.epoch_charts import MOST_RUNS, over_epochs, runs_in
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..dropping import Dropping
from ..fields import switch, typed
from ..labels import as_cell, counted, title_of
from ..live import Group
from ..selection import Look, Selection
from ..session import Session
from ..widgets import Control, button, html
from .opened_results import OpenedResults
from .view import Shown, View

# Sorting, finding and the exports still take in every row.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CURVES, _MOST_PROBLEMS = 1000, 40, 9, 100
_UNFOLDED_PROBLEMS = 4
_NOTHING_YET = (
    "There are no saved results here yet. Save a card from this page, or write one with "
    '`card.save("runs/fno.tscope")` and drop it here. `tangentscope view runs/` opens a folder.'
)


class Results(View):
    title = "Results"

    def __init__(self, session: Session, dropping: Dropping) -> None:
        super().__init__(session)
        self._dropping, self._opened = dropping, OpenedResults(session)
        self._listing, self._columns = Listing.of_files({}), list[str]()
        self._drawn_curves: Any = None
        self._search, self._top, self._table, self._problems = Form(), Form(), Form(), Form()
        self._curves = Group("How does it change over the epochs?")
        forms = self._search, self._top, self._table, self._problems
        self.layout = parts.column(*forms, self._opened.layout, self._curves.layout)

    def sidebar(self) -> list[Control]:
        return []

    def show_controls(self) -> None:
        session, columns = self.session, self._listing.columns
        offered = {"options": [[title_of(name), name] for name in columns[1:200]]}
        self._search.write(
            typed(session, "find", "a name, a grade or a file", look="medium"),
            replace(switch(session, "latest"), look="grow low"),
            self._dropping.button(),
            Control("choices", "columns", "Columns", self._columns, self._choose, more=offered)
            if columns
            else None,
        )

    def _choose(self, columns: list[str]) -> None:
        self._columns = ["model", *columns]
        self.session.change(columns=",".join(self._columns))

    async def has_news(self) -> bool:
        now = Listing(**await self.session.api.call("GET", "/results", params={"latest": True}))
        return _files(now) != _files(self._listing)

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        look = selection.look
        whole = Listing(**await self.session.api.call("GET", "/results"))
        return partial(self._draw, whole, look, await self._opened.fetch(look, whole.stamps))

    def _draw(self, whole: Listing, look: Look, draw_opened: Callable[[], Shown | None]) -> None:
        found, order = whole.narrowed(look.find), _order(whole, look)
        listed = whole.narrowed(look.find, look.latest, **order)
        chosen = [name for name in look.columns.split(",") if name in found.columns]
        usual = ["model", *listed.main_columns(), "saved"]
        marks = [name for name in found.columns if name == "rules"]
        self._listing = found
        self._columns = [*dict.fromkeys(["model", *marks, *chosen] if chosen else usual)][
            :_MOST_COLUMNS
        ]
        asked = {"find": look.find, "latest": look.latest, "columns": ",".join(chosen)}
        # Without a choice, a paper's table is by model and epoch, and not the newest first.
        self.show_controls()
        self._write_top(listed, asked | (order if look.sort == order["sort"] else {}))
        self._write_table(listed, look, order)
        self._write_problems(found)
        curves = over_epochs(found, self._columns)[:_MOST_CURVES]
        cut = f"These are the first {MOST_RUNS} runs; choose others with “Find”."
        note = parts.hint(cut) if len(runs_in(found)) > MOST_RUNS else None
        if (curves, note) != self._drawn_curves:
            self._drawn_curves = curves, note
            self._curves.show(curves, note)
        self.shown = draw_opened()
        if curves and not self.shown:
            sheet = Sheet("Saved results over the epochs", in_rows(curves))
            self.shown = Shown(sheet, [], listed.to_dict())

    def _write_top(self, listed: Listing, asked: dict[str, Any]) -> None:
        count, total = len(listed.rows), len(listed.stamps)
        if not total:
            self._top.write(parts.paragraph(_NOTHING_YET))
            return
        text = f"{counted(total, 'result')}."
        if count < total:
            text = f"{count:,} of {text}"
        if count > _MOST_ROWS:
            text += f" The table has the first {_MOST_ROWS:,}."
        text += " Click a row for its plots, and Compare in another to set the two side by side."
        if len({row["numerics"] for row in listed.rows}) > 1:
            text += (
                " They come from different versions of the numerics, so numbers may not compare."
            )
        if any(row.get("rules") for row in listed.rows):
            text += " Cards with older rules cannot be compared with today's; assess those again."
        if {"card", "report"} <= {*listed.distinct("kind")} and "anomaly_error" in self._columns:
            text += " A card's anomaly error is that of a forecast, and a report's of one step."
        self._top.write(
            html(parts.hint(text), "grow"),
            *(
                button(f"Table as {form}", partial(self._export, form, asked), disabled=not count)
                for form in ("CSV", "LaTeX")
            ),
        )

    def _write_table(self, listed: Listing, look: Look, order: dict[str, Any]) -> None:
        rows = [
            [row["file"], _spoken(row), *(_cell(row, name) for name in self._columns)]
            for row in listed.rows[:_MOST_ROWS]
        ]
        more: dict[str, Any] = {
            "columns": self._columns,
            "result": look.result,
            "beside": look.beside,
        }
        more["titles"] = [*map(title_of, self._columns)]
        more["sort"] = order["sort"]
        more["order"] = "descending" if order["descending"] else "ascending"
        table = Control("results", "table", "Saved results", rows, self._pressed, more=more)
        self._table.write(table if rows else None)

    def _write_problems(self, found: Listing) -> None:
        dropping = self._dropping
        problems = [*dropping.refusals.values(), *found.problems.values()]
        boxes = [parts.box("warning", text, "not opened") for text in problems[:_MOST_PROBLEMS]]
        rest = parts.folded(
            counted(len(problems) - _UNFOLDED_PROBLEMS, "more file") + " could not be opened",
            *boxes[_UNFOLDED_PROBLEMS:],
        )
        references = ", ".join(found.references[:_MOST_PROBLEMS])
        self._problems.write(
            *boxes[:_UNFOLDED_PROBLEMS],
            rest if boxes[_UNFOLDED_PROBLEMS:] else None,
            button("Dismiss the refused files", dropping.dismiss) if dropping.refusals else None,
            parts.hint(f"A reference holds a solver's answers, and has no row: {references}.")
            if references
            else None,
        )

    def _pressed(self, pressed: dict[str, str]) -> None:
        session, look = self.session, self.session.selection.look
        if name := pressed.get("sort"):
            now = _order(self._listing, look)
            session.change(sort=name, descending=name == now["sort"] and not now["descending"])
        elif (file := pressed.get("beside")) and look.result:
            session.change(beside=None if file in (look.beside, look.result) else file)
        else:
            file = file or pressed["result"]
            session.change(result=file, beside=None if file == look.beside else look.beside)

    async def _export(self, form: str, asked: dict[str, Any], _: Any) -> None:
        try:
            content = await self.session.api.read("GET", f"/results/{form.lower()}", params=asked)
        except ApiError as error:
            self.session.complain(str(error))
        else:
            self._top.download("results.csv" if form == "CSV" else "results.tex", content)


def _order(listing: Listing, look: Look) -> dict[str, Any]:
    """The table's order. Until a column is chosen, the newest files come first."""
    if look.sort in listing.columns:
        return {"sort": look.sort, "descending": look.descending}
    return {"sort": "saved", "descending": True}


def _files(listing: Listing) -> tuple[object, ...]:
    return listing.stamps, listing.problems, listing.references


def _cell(row: Row, column: str) -> str:
    if column == "saved":
        return str(row[column]).replace("T", " ")[:16]
    if column == "file":
        return as_cell(column, str(row[column]).removeprefix(DROPPED))
    if column == "verdict" and row.get(column):
        return str(row[column]).removeprefix("operator_").replace("_", " ")
    return "never" if is_never(row, column) else as_cell(column, row.get(column))


def _spoken(row: Row) -> str:
    epoch = f", epoch {as_cell('epoch', row['epoch'])}" if has_epoch(row) else ""
    return f"{as_cell('model', row['model'])}{epoch} ({row['file']})"
