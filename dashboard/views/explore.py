"""Audit: the verdict and the main plots of one audit, and the rest under their questions."""

from collections.abc import Callable, Sequence
from functools import partial

from ...diagnostics.report import Report
from ...plots import audit_charts, breakdown_charts, field_charts, map_charts
from ...plots.audit_summary import main_figures, other_figures, verdict_sentence
from ...plots.charts import Chart, Sheet
from ...plots.elliptic_charts import budget_charts, coefficient_error
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select, slider
from ..labels import counted
from ..live import Group, PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html
from .probe import click_hint, probe_at
from .state_table import StateTable
from .view import Call, Shown, View

_INTRODUCTION = (
    "Has a neural PDE solver learned the right operator, or only the right outputs? "
    "Drag a slider to see."
)


class Explore(View):
    title = "Audit"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._verdict, self._findings, self._figures = Form(), Form(), Form()
        self._states, self._about_maps = StateTable(session), Form(margin=(0, 8))
        # As a group, the curves are drawn once the browser has shown the maps.
        self._maps, self._spectra = PlotGrid(3, self._tapped), Group("", 2)
        # Their room is kept from the start, so that what follows is not taken to be on the screen.
        self._maps.layout.min_height, self._spectra.layout.min_height = 240, 275
        self._groups = {
            "inputs": Group("How well does it follow each input?", 2),
            "budget": Group("Does it identify the equation, and then solve it?", 2),
            "prediction": Group("What does the model see, and what does it predict?", 2),
            "columns": Group("How do the waves mix?", 3, self._tapped),
            "channels": Group("How do the channels act on each other?"),
            "modes": Group("Up to which mode can it be trusted?", 2),
            "worst": Group(
                "Which perturbations does it amplify most, and which does it get wrong?"
            ),
        }
        introduction = Form(
            html(parts.hint(_INTRODUCTION), "lead"),
            button("Take the Tour", lambda _: session.change(view="tour"), "plain link"),
            margin=0,
        )
        self.layout = parts.column(
            introduction,
            self._verdict,
            self._states.form,
            self._maps.layout,
            self._about_maps,
            self._spectra.layout,
            self._findings,
            *(group.layout for group in self._groups.values()),
            self._figures,
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        fields = selection.fields | self.session.first_input
        report = with_fewer_demos = await self.session.audit(fields)
        if report.budget and (demos := selection.look.shown_demos or 0) in range(
            1, report.request.demos
        ):
            with_fewer_demos = await self.session.api.audit(fields | {"demos": demos})
        return partial(self._draw, report, with_fewer_demos, fields, selection)

    def _draw_verdict(self, report: Report) -> None:
        session = self.session
        verdict, *others = session.findings(report)
        # If the state was changed on its way in, the verdict is about another one.
        changes = [
            each for each in others if each.code == "state_resampled" and each.severity != "info"
        ]
        others = [each for each in others if each not in changes]
        warnings = sum(each.severity != "info" for each in others)
        about = f"{session.title(report)}."
        if warnings:
            about += f" {counted(warnings, 'warning')} below."
        to_rollout = button(
            "Does it hold for many steps?", lambda _: session.change(view="rollout"), "plain link"
        )
        self._verdict.write(
            *(
                parts.box("warning", session.in_screen_words(text), "assumed")
                for text in report.assumptions
            ),
            *(parts.box("warning", each.text, "not your state") for each in changes),
            html(
                parts.verdict(verdict.severity, verdict_sentence(report), verdict.text),
                name="verdict",
            ),
            html(parts.main_figures(main_figures(report)), name="figures"),
            html(parts.hint(about), "grow", "about"),
            to_rollout if report.request.horizon > 0 else None,
        )
        self._findings.write(
            parts.heading("What else did the audit find?") + parts.finding_list(others)
        )

    def _draw(
        self, report: Report, with_fewer_demos: Report, fields: Fields, selection: Selection
    ) -> None:
        look = selection.look
        self._draw_verdict(report)
        maps = map_charts.maps(report, magnify=look.magnify, linear=look.linear)[0]
        pictures, waves = audit_charts.in_space(report, look.channel)
        spectra = audit_charts.main_spectra(report, log_gains=look.log_gains)
        grouped: dict[str, Sequence[Chart]] = {
            "inputs": breakdown_charts.input_errors(report),
            "budget": _budget(with_fewer_demos),
            "prediction": pictures or audit_charts.on_a_line(report, look.channel),
            "columns": maps if waves else [],
            "channels": breakdown_charts.channel_blocks(report)
            + breakdown_charts.channel_errors(report),
            "modes": audit_charts.mode_errors(report),
            "worst": audit_charts.worst_cases(report, look.channel),
        }
        self._states.show(report, selection)
        self._maps.show(waves or maps)
        self._about_maps.write(click_hint(report))
        self._spectra.show(spectra)
        for name, group in self._groups.items():
            plays = name == "budget" and grouped[name]
            above = self._player(report, selection) if plays else []
            above += self._output_channel(report, selection) if name == "prediction" else []
            group.show(grouped[name], *above)
        self._figures.write(parts.heading("Further figures"), parts.figures(other_figures(report)))
        sheet = Sheet(
            self.session.title(report), [*filter(None, [waves or maps, spectra, *grouped.values()])]
        )
        self.shown = Shown(sheet, [Call("audit", fields)], report)

    def _player(self, report: Report, drawn: Selection) -> list[Control]:
        counts = [*range(1, report.request.demos + 1)]
        shown = min(drawn.look.shown_demos or counts[-1], counts[-1])
        position = slider(
            self.session, "shown_demos", counts, value=shown, look="medium", drawn=drawn
        )
        return [position, Control("player", "play", "", shown, position.act, "", {"steps": counts})]

    def _output_channel(self, report: Report, drawn: Selection) -> list[Control]:
        """A menu of the channels, if the output has more than the sidebar knows of."""
        fields = (space for _, space in report.spaces if space.kind != "numbers")
        widest = max(fields, key=lambda space: space.channels or 1, default=None)
        if not widest or (widest.channels or 1) <= (self.session.grid.channels or 1):
            return []
        names = {name: str(at) for at, name in enumerate(field_charts.channel_names(widest))}
        shown = min(drawn.look.channel, len(names) - 1)
        given = {"label": "Channel shown", "value": shown, "look": "medium", "drawn": drawn}
        return [select(self.session, "channel", names, **given)]

    def _tapped(self, chart: Chart, x: float, y: float) -> None:
        report = self.shown.reply if self.shown else None
        if probe := probe_at(report, chart, x, y, self.session.selection.look.channel):
            self.session.change(view="probe", probe=probe)


def _budget(report: Report) -> list[Chart]:
    if not (report.encoder and (charts := budget_charts(report))):
        return []
    return [charts[0], coefficient_error(report.encoder), *charts[1:]]
