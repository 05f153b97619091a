"""Compare: two models on one prompt."""

import asyncio
from collections.abc import Callable
from functools import partial

from ...diagnostics.report import Report
from ...diagnostics.studies.models import same_prompts
from ...diagnostics.wording import headline
from ...errors import RequestError
from ...plots import audit_charts, map_charts
from ...plots.charts import Sheet, in_rows
from .. import parts
from ..client import Fields
from ..fields import Field, select
from ..live import PlotGrid
from ..selection import Look, Selection
from ..session import Session
from .view import Call, Shown, View

_METRICS = ("Tangent error", "Prediction error", "Map error", "Trusted modes")


def pair(session: Session) -> list[str]:
    """The chosen model and the one to set against it: by default its repaired twin."""
    first, other = session.value("model"), session.selection.look.other
    others = [name for name in session.models() if name != first]
    if not others:
        reference = session.value("equation") or session.value("truth")
        raise RequestError(
            f"{first} is the only model of {reference}; add another with "
            "`tangentscope train`, `tangentscope models import` or `serve --model`"
        )
    twins = [
        name for name in others if name in (f"{first}-repaired", first.removesuffix("-repaired"))
    ]
    return [first, other if other and other != first else (twins or others)[0]]


class OtherModel(Field):
    def __init__(self, session: Session) -> None:
        super().__init__(select("Second model"), lambda name: session.change(other=name))
        self.widget.param.update(sizing_mode="fixed", width=260)
        self._session = session

    def refresh(self, visible: bool = True) -> None:
        others = [name for name in self._session.models() if name != self._session.value("model")]
        self.widget.visible = visible and bool(others)
        if others:
            self.choose(pair(self._session)[1], others)


class Compare(View):
    title = "Compare"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._other, self._note = OtherModel(session), parts.html()
        self._verdicts = [parts.html(), parts.html()]
        self._maps, self._curves = PlotGrid(3), PlotGrid()
        self._errors = PlotGrid(3)
        self.layout = parts.column(
            parts.row(self._other.widget, self._note),
            parts.grid(*self._verdicts, columns=2),
            self._maps.layout,
            self._errors.layout,
            self._curves.layout,
        )

    def show_controls(self) -> None:
        self._other.refresh()

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        names, cards = pair(self.session), self.session.cards
        shared = same_prompts([cards[name] for name in names if name in cards], selection.fields)
        chosen = {k: v for k, v in (selection.fields | shared).items() if v is not None}
        requests = [chosen | {"model": name} for name in names]
        reports = await asyncio.gather(*map(self.session.api.audit, requests))
        if reports[0].shown_state != reports[1].shown_state:  # each chose its own worst
            requests[1]["shown"] = reports[0].shown_state
            reports[1] = await self.session.api.audit(requests[1])
        return partial(self._draw, reports, requests, selection.look)

    def _draw(self, reports: list[Report], requests: list[Fields], look: Look) -> None:
        request = reports[0].request
        note = f"Both get the same {request.demos} demos, of {request.bandwidth} modes."
        parts.write(self._note, parts.hint(note))
        for pane, report in zip(self._verdicts, reports, strict=True):
            verdict, metrics = report.findings[0], headline(report)
            parts.write(
                pane,
                parts.box(verdict.severity, verdict.text, report.model.name),
                parts.figures({name: metrics[name] for name in _METRICS}),
            )
        rows = map_charts.maps(*reports, magnify=look.magnify)
        first, second = (
            audit_charts.titled([learned, error], report.model.name)
            for report, (learned, _, error) in zip(reports, rows, strict=True)
        )
        maps, errors = [first[0], second[0], rows[0][1]], [first[1], second[1]]
        curves = audit_charts.spectra(*reports, log_gains=look.log_gains, channel=look.channel)
        self._maps.show(maps)
        self._errors.show(errors)
        self._curves.show(curves)
        title = f"{reports[0].title()}, against {reports[1].model.name}"
        calls = [Call("audit", fields) for fields in requests]
        self.shown = Shown(Sheet(title, [maps, errors, *in_rows(curves)]), calls, reports)
