"""The states of a test set as a table, the worst first. A click shows one."""

import math
from functools import partial
from typing import Any

from ...diagnostics.report import Report
from ...diagnostics.table import Table
from ...plots.audit_summary import main_metrics
from ...plots.measures import MEASURES, written
from .. import parts
from ..browser import Form
from ..labels import counted
from ..lists import Pager
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html

_ROWS_ON_A_PAGE = 100


class StateTable:
    def __init__(self, session: Session) -> None:
        self._session, self.form = session, Form()
        self._pager = Pager(_ROWS_ON_A_PAGE, self._draw)
        self._order = "tangent_error"
        self._shown: tuple[Report, Selection] | None = None

    def show(self, report: Report, selection: Selection) -> None:
        if not self._shown or self._shown[0].request.states != report.request.states:
            self._pager.first = 0
        self._shown = report, selection
        self._draw()

    def _draw(self) -> None:
        assert self._shown
        report, drawn = self._shown
        if not (states := report.per_state):
            self.form.write()
            return
        columns = {MEASURES[name].label: name for name in main_metrics(report)}
        if self._order not in columns.values():
            self._order = next(iter(columns.values()))
        ranked = sorted(range(len(states)), key=lambda at: -_badness(self._order, states[at]))
        rows = [
            [
                index,
                f"State {index}",
                *(written(name, states[index].get(name)) for name in columns.values()),
            ]
            for index in self._pager.page(ranked)
        ]
        about = (
            f"The {counted(len(states), 'state')}, the worst first. "
            f"The plots show state {report.shown_state}. Click a row to see another."
        )
        table = {"columns": ["State", *columns], "rows": rows}
        orders = {"options": [*map(list, columns.items())]}
        self.form.write(
            html(parts.hint(about), "grow"),
            Control("select", "order", "Worst by", self._order, self._reorder, "medium", orders),
            button("Table as CSV", partial(self._download, states, ranked)),
            Control(
                "table",
                "states",
                "States",
                report.shown_state,
                partial(self._show, drawn),
                more=table,
            ),
            *self._pager.controls(len(states)),
        )

    def _show(self, drawn: Selection, index: int) -> None:
        if drawn.fields.get("states") == self._session.selection.fields.get("states"):
            self._session.change(shown=index)

    def _reorder(self, name: str) -> None:
        """Order the table by this metric, and plot the state that is worst in it."""
        self._order, self._pager.first = name, 0
        self._draw()
        if self._shown and (states := self._shown[0].per_state):
            worst = max(range(len(states)), key=lambda at: _badness(name, states[at]))
            self._show(self._shown[1], worst)

    def _download(self, states: list[dict[str, Any]], ranked: list[int], _: Any) -> None:
        table = Table.of({"state": index} | states[index] for index in ranked)
        self.form.download("tangentscope-states.csv", table.to_csv().encode())


def _badness(name: str, state: dict[str, Any]) -> float:
    """A key for sorting. What is undefined comes last, as in the audit's own choice."""
    if (value := state.get(name)) is None:
        return -math.inf
    return float(-value if name == "trusted_modes" else value)
