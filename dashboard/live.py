"""Plots on the page: one with its caption, a grid of them, and a group that is drawn when seen."""

from collections.abc import Callable, Sequence
from typing import Any

import panel as pn
from bokeh.events import Tap
from markupsafe import Markup

from ..plots.charts import Chart, Curves
from . import figures, parts
from .browser import Form
from .widgets import Control, html

OnTap = Callable[[Chart, float, float], None]


class LivePlot:
    """A figure with its caption. `on_tap` hears where a map or a picture was clicked."""

    def __init__(self, on_tap: OnTap | None = None) -> None:
        self._on_tap = on_tap
        self._shape: Any = None
        self._plot: Any = None
        self._chart: Any = None
        self._pane = pn.pane.Bokeh(sizing_mode="stretch_width", margin=0)
        self._caption = Form(margin=(0, 8, 6, 8))
        self.layout = parts.column(self._pane, self._caption, styles={"min-width": "0"})

    def show(self, chart: Chart) -> None:
        self._chart = chart
        shape = figures.shape_of(chart)
        rebuilt = shape != self._shape
        if rebuilt:
            self._plot, self._shape = figures.build(chart), shape
            if (on_tap := self._on_tap) and not isinstance(chart, Curves):
                self._plot.on_event(Tap, lambda tap: on_tap(self._chart, tap.x, tap.y))
        figures.write(self._plot, chart)
        if rebuilt:
            widest = "none" if isinstance(chart, Curves) else "var(--picture-width)"
            self._pane.object = parts.isolated(self._plot, widest)
        legend = parts.legend(chart) if isinstance(chart, Curves) else Markup()
        self._caption.write(legend + parts.hint(chart.caption))


class PlotGrid:
    """Plots in a grid, which takes the options of `parts.grid`."""

    def __init__(self, columns: int = 3, on_tap: OnTap | None = None, **options: Any) -> None:
        self._plots: list[LivePlot] = []
        self._on_tap = on_tap
        self.layout = parts.grid(columns=columns, **options)

    def show(self, charts: Sequence[Chart]) -> None:
        charts = [chart for chart in charts if not chart.is_empty]
        del self._plots[len(charts) :]
        self._plots += [LivePlot(self._on_tap) for _ in charts[len(self._plots) :]]
        for plot, chart in zip(self._plots, charts, strict=True):
            plot.show(chart)
        if len(self.layout) != len(charts):
            self.layout[:] = [plot.layout for plot in self._plots]


class Group:
    """The plots that answer one question. They are drawn only while they are on the screen."""

    def __init__(
        self, question: str, columns: int = 3, on_tap: OnTap | None = None, stretch: bool = False
    ) -> None:
        self._heading = parts.heading(question) if question else None
        self._plots = PlotGrid(columns, on_tap, stretch=stretch)
        self._top = Form(watches_screen=True, margin=(4, 0) if question else 0)
        self._top.on_screen = self._seen
        self._on_screen, self._waiting = False, list[Chart]()
        self._above: Sequence[Control | Markup | None] = ()
        self.layout = parts.column(self._top, self._plots.layout, min_height=340, visible=False)

    def show(self, charts: Sequence[Chart], *above: Control | Markup | None) -> None:
        self._above = above
        self._waiting = [chart for chart in charts if not chart.is_empty]
        self.layout.visible = bool(self._waiting)
        self._seen(self._on_screen)

    def _seen(self, on_screen: bool) -> None:
        self._on_screen = on_screen
        if on_screen and self._waiting:
            self._plots.show(self._waiting)
            self._waiting = []
        drawing = html(parts.hint("Drawing…"), "drawing") if self._waiting else None
        self._top.write(self._heading, *self._above, drawing)
        if len(grid := self._plots.layout):  # outdated plots keep their place, and are not seen
            grid.styles = grid.styles | {"opacity": "0" if self._waiting else "1"}
