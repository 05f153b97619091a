"""Explore: the verdict, the three maps and every plot of one audit."""

from collections.abc import Callable
from functools import partial

import panel as pn
import panel_material_ui as pmui

from ...diagnostics.report import Report
from ...diagnostics.wording import further_figures, headline
from ...plots import audit_charts, field_charts, map_charts
from ...plots.charts import Chart, Sheet, in_rows
from ...plots.elliptic_charts import budget_charts
from .. import parts
from ..fields import Field
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from .probe import probe_at
from .tour import lesson_hint
from .view import Call, Shown, View


class Explore(View):
    title = "Explore"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._verdict, self._metrics, self._stability = (parts.html() for _ in range(3))
        # A least height keeps the plots below from jumping as findings come and go.
        self._findings = parts.html(min_height=130)
        self._maps, self._waves = PlotGrid(3, self._tapped), PlotGrid(3, self._tapped)
        self._pictures, self._channels = PlotGrid(4), PlotGrid(3)
        self._click_hint = parts.html(parts.hint("Click a wave to see both responses to it."))
        self._to_rollout = pmui.Button(
            label="Does it hold for many steps?",
            on_click=lambda _: session.change(view="rollout"),
            variant="text",
            size="small",
            align="center",
        )
        self._budget, self._details = PlotGrid(), PlotGrid()
        player = pmui.Player(
            label="Demos shown to the encoder",
            start=1,
            end=2,
            value=1,
            interval=700,
            width=420,
            show_value=True,
            loop_policy="loop",
            show_loop_controls=False,
            visible_buttons=["previous", "pause", "play", "next"],
            color="primary",
        )
        self._player = Field.of(session, "shown_demos", player)
        self._budget_section = parts.column(
            parts.html(parts.heading("Identifying the equation, and solving it")),
            self._budget.layout,
            visible=False,
        )
        self.layout = parts.column(
            self._verdict,
            pn.Row(self._metrics, self._to_rollout, sizing_mode="stretch_width"),
            self._pictures.layout,
            self._waves.layout,
            self._click_hint,
            self._maps.layout,
            self._channels.layout,
            self._findings,
            self._budget_section,
            self._details.layout,
            self._stability,
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        return partial(self._draw, await self.session.api.audit(selection.fields), selection)

    def _draw(self, report: Report, selection: Selection) -> None:
        look, (verdict, *others) = selection.look, report.findings
        parts.write(
            self._verdict,
            *(parts.box("warning", text, "assumed") for text in report.assumptions),
            parts.box(verdict.severity, verdict.text, "verdict"),
            lesson_hint(look),
            parts.hint(f"{report.title()}." if report.per_state else ""),
        )
        self._to_rollout.visible = report.request.horizon > 0
        parts.write(self._metrics, parts.figures(headline(report)))
        parts.write(self._findings, parts.finding_list(others))
        parts.write(
            self._stability,
            parts.figures(further_figures(report)),
            parts.hint(f"Shown: {report.title()}."),
        )
        maps = map_charts.maps(report, magnify=look.magnify)[0]
        budget = budget_charts(report, look.shown_demos)
        details = audit_charts.details(report, log_gains=look.log_gains, channel=look.channel)
        pictures, waves = audit_charts.in_space(report, look.channel)
        blocks = field_charts.channel_blocks(report)
        self._pictures.show(pictures)
        self._waves.show(waves)
        self._click_hint.visible = bool(waves)
        self._maps.show(maps)
        self._channels.show(blocks)
        if self.shown:
            self._budget.show(budget)
            self._details.show(details)
        else:  # the first screen goes out before the many plots below it are built
            self.session.announce()
        self._budget_section.visible = bool(budget)
        if budget:
            self._show_player(report.request.demos, self.session.selection.look.shown_demos)
        sheet = Sheet(
            report.title(),
            [
                *filter(None, [pictures, waves, maps, blocks]),
                *in_rows([*budget, *details], len(pictures) or 3),
            ],
        )
        self.shown = Shown(sheet, [Call("audit", selection.fields)], report)

    def _tapped(self, chart: Chart, x: float, y: float) -> None:
        report = self.shown.reply if self.shown else None
        if probe := probe_at(report, chart, x, y, self.session.selection.look.channel):
            self.session.change(view="probe", probe=probe)

    def _show_player(self, demos: int, shown: int | None) -> None:
        self._player.show(min(shown or demos, demos), end=max(demos, 2))
        if self._player.widget not in self._budget_section:  # mounted once it has its range
            self._budget_section.insert(1, self._player.widget)
