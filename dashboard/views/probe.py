"""Probe: both responses to one perturbation, in space."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from ...core.arrays import State
from ...diagnostics.report import Report
from ...diagnostics.sections import Response
from ...plots import audit_charts, map_charts
from ...plots.charts import Chart, Curves, Heatmap, Sheet, wave
from ...plots.field_charts import channel_names, is_on_one_line
from ...solvers import fourier
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import pad
from .probe_words import outside_the_maps, response_sentences
from .view import Call, Shown, View


class Probe(View):
    title = "Probe"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._result, self._controls = Form(), Form()
        self._response, self._pictures = PlotGrid(1), PlotGrid(4)
        self._cause, self._maps = PlotGrid(1), PlotGrid(3, self._tapped)
        self._report: Report | None = None
        top = parts.grid(self._controls, self._cause.layout, self._response.layout, columns=3)
        self.layout = parts.column(self._result, top, self._pictures.layout, self._maps.layout)

    def unused(self) -> frozenset[str]:
        return frozenset({"log_gains"})

    def _show_choices(self, report: Report, name: str) -> None:
        session, probe = self.session, self.session.selection.look.probe
        if not map_charts.has_plain_waves(report):
            options = {
                _label(report, i): f"column {i + 1}" for i in range(len(report.columns.wave))
            }
            self._controls.write(
                select(session, "probe", options, value=options[name]), click_hint(report)
            )
            return
        options = {"drawn": probe} if "," in probe else {}
        options |= {
            each: each for each in map(wave, range(2 * fourier.highest_mode(len(report.x))))
        }
        self._controls.write(
            pad("Draw a perturbation", self._drawn, in_use="," in probe),
            select(session, "probe", options, value=probe if "," in probe else name),
            parts.hint("Draw here, pick a wave, or click a column of a map below."),
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        fields = selection.fields | self.session.first_input
        report = await self.session.audit(fields)
        probe = selection.look.probe
        name, values = direction(probe, report)
        fields = fields | {"direction": values}
        if report.varied:
            fields["varied"] = report.varied
        if report.per_state:
            fields["shown"] = report.shown_state
        response = await self.session.api.jvp(fields)
        text = response_sentences(report, response, name)
        if map_charts.has_plain_waves(report):
            text += await outside_the_maps(self.session.api, report, response, fields)
        return partial(self._draw, report, response, name, fields, text)

    def _draw(
        self, report: Report, response: Response, name: str, fields: Fields, text: str
    ) -> None:
        look, self._report = self.session.selection.look, report
        caption = f"What is added to the {'base state' if report.request.horizon else 'input'}."
        charts = audit_charts.response(report, response, "Perturbation", caption, look.channel)
        if (on_a_line := is_on_one_line(report)) and isinstance(both := charts[0], Curves):
            # Apart, because a damped response is far smaller than its cause.
            caption = (
                "Add a little of the perturbation to the base state, and the output changes so."
            )
            effect = replace(
                both, title=f"Response to {name}", caption=caption, series=both.series[1:]
            )
            charts = [replace(both, series=both.series[:1]), effect]
        self._show_choices(report, name)
        title = self.session.title(report)
        self._result.write(parts.box("info", text, "probe") + parts.hint(f"{title}."))
        self._cause.show(charts[:1] if on_a_line else [])
        self._response.show(charts[1:] if on_a_line else [])
        self._pictures.show([] if on_a_line else charts)
        maps = audit_charts.in_space(report, look.channel)[1]
        maps = maps or map_charts.maps(report, magnify=look.magnify, linear=look.linear)[0]
        self._maps.show(maps)
        self.shown = Shown(Sheet(title, [charts, maps]), [Call("jvp", fields)], response)

    def _tapped(self, chart: Chart, x: float, y: float) -> None:
        if probe := probe_at(self._report, chart, x, y, self.session.selection.look.channel):
            self.session.change(probe=probe)

    def _drawn(self, values: State) -> None:
        self.session.change(probe=",".join(f"{value:.3f}" for value in values))


def click_hint(report: Report) -> Markup:
    where = "a column of a map"
    if len(report.columns.wave[0]) > 1:
        is_harmonic = report.spaces.input.basis == "harmonic"
        where = "a harmonic" if is_harmonic else "a wave in the plane of k"
    return parts.hint(f"Click {where} to see both responses to it.")


def probe_at(report: Report | None, chart: Chart, x: float, y: float, channel: int) -> str | None:
    """The perturbation that a click on a map, or on the plane of waves, stands for."""
    if isinstance(chart, Heatmap):
        return (
            wave(int(2 * (x - 0.5)))
            if all(0.5 <= at < chart.modes + 0.5 for at in (x, y))
            else None
        )
    if report is None:
        return None
    waves, channels = np.array(report.columns.wave), np.array(report.columns.channel)
    if chart.x_label not in ("k_x", "order m"):
        column = round(x) + 1 if report.spaces.input.kind == "numbers" else round(x)
        return f"column {column}" if 1 <= column <= len(waves) else None
    clicked = np.rint([x, y])
    same = [clicked, -clicked] if chart.x_label == "k_x" else [clicked[::-1]]
    either = [(waves[:, :2] == each).all(axis=1) for each in same]
    found = np.flatnonzero(np.any(either, axis=0) & (channels == min(channel, channels.max())))
    return f"column {found[0] + 1}" if found.size else None


def direction(probe: str, report: Report) -> tuple[str, Any]:
    """A probe's name, and what /jvp takes for it: its values, or else its column."""
    if not map_charts.has_plain_waves(report):
        asked = int(probe.split()[1]) if probe.startswith("column") else 1
        column = min(asked, len(report.columns.wave))
        return _label(report, column - 1), f"column {column}"
    n = len(report.x)
    if "," in probe:
        drawn = np.array(probe.split(","), dtype=float)
        return "the drawn perturbation", fourier.resample(drawn, n).tolist()
    name, mode = (wave(int(probe.split()[1]) - 1) if probe.startswith("column") else probe).split()
    k = min(int(mode), fourier.highest_mode(n))
    return f"{name} {k}", getattr(np, name)(2 * np.pi * k * fourier.grid(n)).tolist()


def _label(report: Report, index: int) -> str:
    columns, space = report.columns, report.spaces.input
    numbers, channel = ", ".join(map(str, columns.wave[index])), columns.channel[index]
    if space.basis == "identity":
        return f"number {channel}"
    name = {
        "laplacian": f"eigenvector {numbers}",
        "harmonic": f"harmonic ({numbers})",
        "pod": f"pod mode {numbers}",
    }.get(space.basis, f"{'sin' if columns.is_sine[index] else 'cos'} ({numbers})")
    has_channel = space.channels and space.basis != "pod"
    return f"{name} in {channel_names(space)[channel]}" if has_channel else name
