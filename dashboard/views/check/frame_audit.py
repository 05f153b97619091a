"""The audit of the model's Jacobian at one frame of the player."""

from collections.abc import Callable
from typing import Any

from ....diagnostics.report import Report
from ....plots import audit_charts, map_charts
from ....plots.audit_summary import frame_figures, verdict_sentence
from ....plots.charts import drawable
from ....plots.field_charts import with_axis_names
from ... import parts
from ...browser import Form
from ...client import Fields
from ...live import PlotGrid
from ...session import Session
from ...widgets import Control, button, html
from .answers import Answer


class FrameAudit:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._answer = Answer(session, Report.model_validate)
        self._drawn: Report | None = None
        self._top, self._plots = Form(), PlotGrid(4)
        self.layout = parts.column(self._top, self._plots.layout)

    def button(
        self, place_on_show: Callable[[], tuple[int, int] | None], *, is_steady: bool
    ) -> Control:
        """`place_on_show` gives the run and the frame at the moment of the click."""

        def audit(_: Any) -> None:
            if place := place_on_show():
                self._session.change(audited=f"{place[0]},{place[1]}")

        where = "this case" if is_steady else "this frame"
        return button(f"Audit the Jacobian at {where}", audit, name="audit")

    def clear(self) -> None:
        self._answer.forget()
        self._top.write()
        self._show(None, [])

    def show(self, request: Fields, axis_names: list[str], *, is_steady: bool) -> None:
        session = self._session
        if not (audited := session.selection.look.audited):
            self.clear()
            return
        run, frame = map(int, audited.split(","))
        self._answer.ask("POST", "/checks/audit", json=request | {"run": run, "frame": frame})
        where = f"case {run}" if is_steady else f"the true frame {frame} of run {run}"
        heading = html(parts.heading(f"The Jacobian at {where}"), "grow")
        close = button("Close", lambda _: session.change(audited=None), "plain", "close audit")
        report = self._answer.value
        if report:
            verdict, *others = session.findings(report)
            others = [each for each in others if each.code != "state_resampled"]
            found = [
                parts.verdict(verdict.severity, verdict_sentence(report), verdict.text),
                parts.main_figures(frame_figures(report)),
                *([parts.finding_list(others)] if others else []),
            ]
        elif error := self._answer.error:
            found = [parts.problem(session.in_screen_words(str(error)))]
        else:
            found = [parts.hint("Auditing…")]
        self._top.write(heading, close, *found)
        self._show(report, axis_names)

    def _show(self, report: Report | None, axis_names: list[str]) -> None:
        if report is self._drawn:
            return
        self._drawn, charts = report, []
        if report:
            maps = audit_charts.in_space(report)[1] or map_charts.maps(report)[0]
            worst = [
                chart
                for chart in audit_charts.worst_cases(report)
                if chart.name != "singular_values"
            ]
            charts = drawable([*maps, *audit_charts.main_spectra(report), *worst[:1]])
        self._plots.show(with_axis_names(charts, axis_names))
