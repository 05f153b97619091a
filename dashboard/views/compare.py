"""Compare: two models on one prompt."""

import asyncio
from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from ...diagnostics.report import Report
from ...diagnostics.studies.models import same_prompts
from ...errors import RequestError, TangentscopeError
from ...models.metadata import ModelMetadata
from ...plots import audit_charts, map_charts
from ...plots.audit_summary import main_figures, verdict_sentence
from ...plots.charts import Sheet
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select
from ..live import Group, PlotGrid
from ..selection import Look, Selection
from ..session import Session
from ..widgets import Control, html
from .view import Call, Shown, View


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


def metadata_of_pair(session: Session) -> list[ModelMetadata]:
    names = pair(session) if session.models()[1:] else session.models()
    return [session.catalog[name] for name in names if name in session.catalog]


def other_model(session: Session) -> Control | None:
    if others := [name for name in session.models() if name != session.value("model")]:
        return select(session, "other", others, value=pair(session)[1], look="medium")
    return None


class Compare(View):
    title = "Compare"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._other, self._verdicts = Form(), Form()
        self._maps, self._spectra = PlotGrid(3), PlotGrid(2)
        self._errors = Group("Where is each of them wrong?")
        self._curves = Group("Up to which mode can they be trusted, and what do they predict?")
        self.layout = parts.column(
            self._other,
            self._verdicts,
            *(plots.layout for plots in (self._maps, self._spectra, self._errors, self._curves)),
        )

    def implied(self) -> Fields:
        try:
            shared = self._shared(self.session.selection)
        except TangentscopeError:  # `fetch` says why
            return {}
        return {name: value for name, value in shared.items() if value is not None}

    def takes_prompt(self) -> bool:
        return any(metadata.uses_prompt for metadata in metadata_of_pair(self.session))

    def _shared(self, selection: Selection) -> Fields:
        models = self.session.catalog
        known = [models[name] for name in pair(self.session) if name in models]
        return same_prompts(known, selection.fields) if known else {}

    def show_controls(self) -> None:
        self._other.write(other_model(self.session))

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        chosen = selection.fields | self.session.first_input | self._shared(selection)
        chosen = {name: value for name, value in chosen.items() if value is not None}
        requests = [chosen | {"model": name} for name in pair(self.session)]
        reports = await asyncio.gather(*map(self.session.audit, requests))
        first, second = ({"shown": each.shown_state, "varied": each.varied} for each in reports)
        if first != second:  # each chose its own worst
            requests[1] |= {name: value for name, value in first.items() if value is not None}
            reports[1] = await self.session.audit(requests[1])
        return partial(self._draw, reports, requests, selection.look)

    def _verdict(self, report: Report) -> Markup:
        found = self.session.findings(report)[0]
        return parts.verdict(
            found.severity, verdict_sentence(report), found.text, report.model.name
        )

    def _draw(self, reports: list[Report], requests: list[Fields], look: Look) -> None:
        first_report = reports[0]
        verdicts = [html(self._verdict(report), "half level") for report in reports]
        figures = [
            html(parts.main_figures(main_figures(each)[:4]), "half level") for each in reports
        ]
        title = f"{self.session.title(first_report)}, against {reports[1].model.name}"
        note = ""
        if all(report.prompt is not None for report in reports):
            note += " Both get the same demos."
        if len({report.request.grid for report in reports}) > 1:
            note += " Each is audited on its own grid."
        self._verdicts.write(*verdicts, *figures, parts.hint(f"{title}.{note}"))
        rows = map_charts.maps(*reports, magnify=look.magnify, linear=look.linear)
        first, second = (
            audit_charts.titled([learned, error], report.model.name)
            for report, (learned, _, error) in zip(reports, rows, strict=True)
        )
        maps, errors = [first[0], second[0], rows[0][1]], [first[1], second[1]]
        spectra = audit_charts.main_spectra(*reports, log_gains=look.log_gains)
        curves = audit_charts.further_spectra(*reports, channel=look.channel)
        self._maps.show(maps)
        self._spectra.show(spectra)
        self._errors.show(errors)
        self._curves.show(curves)
        calls = [Call("audit", fields) for fields in requests]
        self.shown = Shown(Sheet(title, [maps, spectra, errors, curves]), calls, reports)
