"""Probe: both responses to one perturbation, in space."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...diagnostics.findings import percent
from ...diagnostics.report import Report, Response
from ...errors import RequestError
from ...plots import audit_charts
from ...plots.charts import Sheet, wave
from ...solvers import fourier
from ...solvers.arrays import State
from .. import parts
from ..client import Fields
from ..fields import Field, select
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..sketch import sketch_pad
from .view import Call, Shown, View


class Probe(View):
    title = "Probe"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._wave = Field.of(session, "probe", select("Perturbation"))
        self._result = parts.html()
        self._response = PlotGrid(2)
        self._maps = PlotGrid(3, lambda column: session.change(probe=wave(column)))
        pad = parts.column(
            sketch_pad("Draw a perturbation", self._drawn),
            parts.html(parts.hint("Draw here, pick a wave, or click a column of a map below.")),
            self._wave.widget,
        )
        self._response.layout.styles |= {"grid-column": "span 2"}
        top = parts.grid(pad, self._response.layout, columns=3)
        self.layout = parts.column(self._result, top, self._maps.layout)

    def show_controls(self) -> None:
        probe = self.session.selection.look.probe
        waves = map(wave, range(2 * fourier.highest_mode(self.session.points)))
        drawing = {"drawn": probe} if "," in probe else {}
        self._wave.choose(probe, drawing | {name: name for name in waves})

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        report = await self.session.api.audit(selection.fields)
        probe = selection.look.probe
        fields = selection.fields | {"direction": direction(probe, len(report.x)).tolist()}
        name = "the drawn perturbation" if "," in probe else probe
        return partial(self._draw, report, await self.session.api.jvp(fields), name, fields)

    def _draw(self, report: Report, response: Response, name: str, fields: Fields) -> None:
        caption = "Add a little of the perturbation to the base state, and the output changes so."
        both = audit_charts.response(report.x, response, f"Response to {name}", caption)
        # Apart, because a damped response is far smaller than its cause.
        cause = replace(both, title="Perturbation", caption="What is added to the base state.")
        charts = [replace(cause, series=both.series[:1]), replace(both, series=both.series[1:])]
        maps = audit_charts.maps(report, magnify=self.session.selection.look.magnify)[0]
        text = f"The model's response to {name} is {percent(response.error)} off the true one."
        if response.error is None:
            text = f"The true response to {name} is zero, so there is no relative error."
        parts.write(self._result, parts.box("info", text, "probe"))
        self._response.show(charts)
        self._maps.show(maps)
        self.shown = Shown(Sheet(report.title(), [charts]), [Call("jvp", fields)], response)

    def _drawn(self, values: State) -> None:
        self.session.change(probe=",".join(f"{value:.3f}" for value in values))


def direction(probe: str, n: int) -> State:
    if "," in probe:
        return fourier.resample(np.array(probe.split(","), dtype=float), n)
    name, mode = probe.split()
    if int(mode) > fourier.highest_mode(n):
        raise RequestError(f"{n} points hold modes up to {fourier.highest_mode(n)}, not {mode}")
    return np.asarray(getattr(np, name)(2 * np.pi * int(mode) * fourier.grid(n)))
