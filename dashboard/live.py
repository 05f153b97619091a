"""Plots that change in place: HoloViews builds a figure once, and its data is then rewritten."""

from collections.abc import Callable, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn
from bokeh.events import Tap
from bokeh.models import CustomJS

from ..plots.charts import Chart, Curves, Heatmap, Picture, log_ticks
from ..plots.elements import element, layers
from . import parts

OnTap = Callable[[Chart, float, float], None]

_CURVES_HEIGHT = 190
_FONTS = {"title": "14px", "labels": "12px", "ticks": "11px", "legend": "11px", "cticks": "11px"}


class LivePlot:
    """`on_tap` hears where a map or a picture was clicked."""

    def __init__(self, on_tap: OnTap | None = None) -> None:
        self._on_tap = on_tap
        self._shape: Any = None
        self._plot: Any = None
        self._chart: Any = None
        self._pane = pn.pane.Bokeh(sizing_mode="stretch_width", margin=0)
        self._caption = parts.html(margin=(0, 8, 6, 8))
        self.layout = parts.column(self._pane, self._caption, styles={"min-width": "0"})

    @property
    def figure(self) -> Any:
        return self._plot.state

    def show(self, chart: Chart) -> None:
        if rebuilt := (shape := _shape(chart)) != self._shape:
            self._plot, self._shape = self._build(chart), shape
        self.figure.name = self.figure.title.text = chart.title
        self._chart = chart
        if not isinstance(chart, Curves):
            self._write_map(chart)
        else:
            self._write_curves(chart)
        if rebuilt:
            self._pane.object = parts.isolated(self.figure)
        band = f" Shaded: {chart.band.name}." if isinstance(chart, Curves) and chart.band else ""
        parts.write(self._caption, parts.hint(chart.caption + band))

    def _build(self, chart: Chart) -> Any:
        look: dict[str, Any] = {"responsive": True, "fontsize": _FONTS, "active_tools": []}
        if not isinstance(chart, Curves):
            look |= {
                "colorbar_position": "bottom",
                "colorbar_opts": {"height": 8, "padding": 4},
                "clabel": "",
            }
        else:
            short = len(chart.series) == 3 and sum(len(s.entry) for s in chart.series) < 24
            look |= {"legend_position": "bottom", "legend_cols": 3 if short else 2}
        built = element(chart).opts(frame_height=_CURVES_HEIGHT, backend="bokeh", **look)
        plot = hv.renderer("bokeh").get_plot(built)
        figure = plot.state
        wanted = ("BoxZoomTool", "ResetTool") if isinstance(chart, Curves) else ("HoverTool",)
        figure.tools = [tool for tool in figure.tools if type(tool).__name__ in wanted]
        figure.output_backend = "canvas"  # WebGL is slower for plots this small
        figure.toolbar.update(logo=None, autohide=True)
        figure.update(sizing_mode="stretch_width", toolbar_inner=True, height=None, min_height=0)
        for legend in figure.legend:
            legend.update(padding=0, margin=2, spacing=0, location="top_left")
        if not isinstance(chart, Curves):
            figure.update(toolbar_location=None, frame_height=280)
            square = "if (cb_obj.inner_width > 0) cb_obj.frame_height = cb_obj.inner_width"
            figure.js_on_change("inner_width", CustomJS(code=square))
            if on_tap := self._on_tap:
                figure.on_event(Tap, lambda tap: on_tap(self._chart, tap.x, tap.y))
        return plot

    def _write_map(self, chart: Heatmap | Picture) -> None:
        handles, placed = self._plot.handles, {}
        if isinstance(chart, Picture):  # a run that is filling in grows along its time axis
            left, right, first, last = chart.extent
            placed = {"x": [left], "y": [first], "dw": [right - left], "dh": [last - first]}
            start, end = (last, first) if chart.is_matrix else (first, last)
            self.figure.x_range.update(start=left, end=right)
            self.figure.y_range.update(start=start, end=end)
        handles["source"].data.update(image=[chart.values.copy()], **placed)
        low, high = chart.colour_limits
        handles["color_mapper"].update(low=low, high=high)

    def _write_curves(self, chart: Curves) -> None:
        # The overlay's last layer may be the band, which has no data.
        for (kind, _, data), plot in zip(layers(chart), self._plot.subplots.values(), strict=False):
            if kind == "spread":
                x, low, high = data["x"], data["y"], data["high"]
                data = {"x": np.r_[x, x[::-1]], "y": np.r_[low, high[::-1]]}
            source = plot.handles["source"]
            if any(not np.array_equal(source.data.get(name), data[name]) for name in data):
                source.data = data
        figure = self.figure
        for span, axis, (start, end), logarithmic in (
            (figure.x_range, figure.xaxis[0], chart.x_limits(), chart.log_x),
            (figure.y_range, figure.yaxis[0], chart.y_limits(), chart.log_y),
        ):
            span.update(start=start, end=end, reset_start=start, reset_end=end)
            if logarithmic:
                ticks = log_ticks(start, end)
                axis.ticker.ticks, axis.major_label_overrides = list(ticks), ticks


class PlotGrid:
    def __init__(self, columns: int | None = None, on_tap: OnTap | None = None) -> None:
        self._plots: list[LivePlot] = []
        self._on_tap = on_tap
        self.layout = parts.grid(columns=columns)

    def show(self, charts: Sequence[Chart]) -> None:
        del self._plots[len(charts) :]
        self._plots += [LivePlot(self._on_tap) for _ in charts[len(self._plots) :]]
        for plot, chart in zip(self._plots, charts, strict=True):
            plot.show(chart)
        if len(self.layout) != len(charts):
            self.layout[:] = [plot.layout for plot in self._plots]


def _shape(chart: Chart) -> Any:
    """What cannot be rewritten in a figure that is already built."""
    if isinstance(chart, Heatmap):
        return chart.modes, chart.signed
    if isinstance(chart, Picture):
        return chart.x_label, chart.y_label, chart.colour_map, chart.is_matrix
    series = [(s.entry, s.colour, s.style, s.spread is None) for s in chart.series]
    return series, chart.band, chart.log_x, chart.log_y, chart.x_label, chart.y_label
