"""A card on the page: its tiles, its causes, and the plots that explain one grade."""

import asyncio
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...diagnostics.assessment.card import Assessment
from ...errors import TangentscopeError
from ...formats.tscope import SUFFIX
from ...plots.assessment_charts import explaining
from ...plots.card_summary import worst_first
from ...plots.charts import Chart
from ...plots.markup import card_markup
from .. import parts
from ..browser import Form
from ..exports import document_of
from ..live import Group
from ..session import Session
from ..widgets import button, html, tabs
from .view import Shown


class CardPanel:
    """`top` has the grades, and `bottom` the plots and notes. A view may put its own between."""

    def __init__(
        self, session: Session, charts_of: Callable[[Assessment], Any] = explaining
    ) -> None:
        self._session, self._charts_of = session, charts_of
        self._drawn: tuple[Shown, str | None] | None = None
        self.top, self._notes = Form(), Form()
        self._plots = Group("What lies behind each grade?", stretch=True)
        self.bottom = parts.column(self._plots.layout, self._notes)

    def clear(self) -> None:
        self._drawn = None
        self.top.write()
        self._plots.show([])
        self._notes.write()

    def show(self, shown: Shown) -> None:
        session, card = self._session, shown.reply
        if self._drawn and self._drawn[0] is shown and self._drawn[1] == session.selection.look.use:
            return
        self._drawn = shown, session.selection.look.use
        about = parts.hint(f"{shown.sheet.title}. {card.read}")
        self.top.write(
            html(about, "grow"),
            button("Save to Results", partial(self._save, shown)),
            button("Save as HTML", partial(self._download, shown)),
            card_markup(card, session.in_screen_words),
        )
        charts: dict[str, list[Chart]] = self._charts_of(card)
        plotted = [name for name in worst_first(card) if charts[name]]
        chosen = session.selection.look.use
        chosen = chosen if chosen in plotted else next(iter(plotted), "")
        titles = {name: name.capitalize() for name in card.uses if name in plotted}
        choice = tabs("use", "Plots", titles, chosen, lambda use: session.change(use=use))
        self._plots.show(charts.get(chosen, []), choice)
        notes = [parts.hint(session.in_screen_words(note)) for note in card.notes]
        self._notes.write(*([parts.heading("Notes"), *notes] if notes else []))

    async def _save(self, shown: Shown, _: Any) -> None:
        session, name = self._session, next(iter(shown.reply.models))
        try:
            content = await asyncio.to_thread(_as_file, shown)
            added = await session.api.call("POST", "/results", files={"file": (name, content)})
        except TangentscopeError as error:
            session.complain(f"the card was not saved: {error}")
            return
        session.tell(f"The card is in “Results”, as {added['file'].rpartition('/')[2]}.")

    async def _download(self, shown: Shown, _: Any) -> None:
        if write := document_of(shown):
            content = (await asyncio.to_thread(write)).encode()
            self.top.download("card.html", content)


def _as_file(shown: Shown) -> bytes:
    labels = {"data": shown.data_name} if shown.data_name else {}
    with tempfile.TemporaryDirectory() as folder:
        path: Path = shown.reply.save(Path(folder) / f"card{SUFFIX}", labels=labels)
        return path.read_bytes()
