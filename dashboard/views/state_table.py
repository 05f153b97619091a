"""The states of a test set as a table, the worst first. A click shows one."""

import math
from functools import partial
from typing import Any

from ...diagnostics.report import Report
from ...diagnostics.table import Table
from ...diagnostics.wording import percent
from .. import parts
from ..browser import Form
from ..labels import counted
from ..lists import Pager
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html

_ROWS_ON_A_PAGE = 100
_COLUMNS = {
    "Tangent error": "tangent_error",
    "Prediction error": "prediction_error",
    "Map error": "map_error",
    "Trusted modes": "trusted_modes",
    "Excess growth": "excess_growth",
}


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
        columns = {
            label: name
            for label, name in _COLUMNS.items()
            if name == self._order or any(state.get(name) is not None for state in states)
        }
        ranked = sorted(range(len(states)), key=lambda at: -_badness(self._order, states[at]))
        rows = [
            [index, f"State {index}", *(_cell(name, states[index]) for name in columns.values())]
            for index in self._pager.page(ranked)
        ]
        about = (
            f"The {counted(len(states), 'state')}, the worst first; the figures above sum them up. "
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
        self._order, self._pager.first = name, 0
        self._draw()

    def _download(self, states: list[dict[str, Any]], ranked: list[int], _: Any) -> None:
        table = Table.of({"state": index} | states[index] for index in ranked)
        self.form.download("tangentscope-states.csv", table.to_csv().encode())


def _badness(name: str, state: dict[str, Any]) -> float:
    """What is undefined comes last, as in the audit's own choice of the worst."""
    if (value := state.get(name)) is None:
        return -math.inf
    return float(-value if name == "trusted_modes" else value)


def _cell(name: str, state: dict[str, Any]) -> str:
    if (value := state.get(name)) is None or name.endswith("error"):
        return percent(value)
    return f"{value:g}" if name == "trusted_modes" else f"{round(value, 3) + 0:+.1%}"
