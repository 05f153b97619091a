"""Charts as HoloViews elements, for notebooks."""

from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np

from .charts import NEUTRAL, Chart, Curves, Heatmap, Picture, Series, Sheet, log_ticks
from .interactive import OUTLINE, hover_tool, layers, line_look, outline, window


def element(chart: Chart) -> Any:
    built = _overlay(chart) if isinstance(chart, Curves) else _image(chart)
    return built.opts(
        title=chart.title.replace("{", "{{").replace("}", "}}"),
        xlabel=chart.x_label,
        ylabel=chart.y_label,
        backend="bokeh",
    )


def layout(sheet: Sheet) -> Any:
    legend = {"legend_position": "bottom", "legend_cols": 2}
    width = max(map(len, sheet.charts))
    panels = [
        element(chart).opts(
            frame_width=220,
            frame_height=220,
            backend="bokeh",
            **legend if isinstance(chart, Curves) else {},
        )
        for charts in sheet.charts
        for chart in charts
    ]
    return hv.Layout(panels).cols(width).opts(shared_axes=False, backend="bokeh")


def _image(chart: Heatmap | Picture) -> Any:
    left, right, first, last = chart.extent
    both = np.dstack([chart.shades, chart.values])[::-1]
    ticks: dict[str, Any] = {"cticks": [*chart.colour_ticks.items()]} if chart.decades else {}
    ticks |= {"xticks": chart.ticks, "yticks": chart.ticks} if isinstance(chart, Heatmap) else {}
    frame = window(chart)
    image = hv.Image(both, vdims=["shade", "value"], bounds=(left, first, right, last)).opts(
        cmap=chart.colour_map,
        clim=chart.colour_limits,
        colorbar=True,
        clabel="",
        invert_yaxis=chart.is_matrix,
        tools=[hover_tool(chart)],
        bgcolor=chart.background if isinstance(chart, Picture) else None,
        xlim=frame[:2],
        ylim=frame[2:],
        backend="bokeh",
        **ticks,
    )
    if not (lines := outline(chart))["x"].size:
        return image
    return image * hv.Path([lines], ["x", "y"]).opts(**OUTLINE, backend="bokeh")


def _overlay(chart: Curves) -> Any:
    parts = [_layer(*layer) for layer in layers(chart)] or [hv.Curve([])]
    if chart.band:
        span = hv.VSpan(chart.band.low, chart.band.high)
        parts.append(span.opts(color=NEUTRAL, alpha=0.15, line_alpha=0, backend="bokeh"))
    return hv.Overlay(parts).opts(
        logx=chart.log_x,
        logy=chart.log_y,
        xlim=chart.x_limits(),
        ylim=chart.y_limits(),
        xticks=list(log_ticks(*chart.x_limits()).items() if chart.log_x else chart.x_ticks) or None,
        yticks=list(log_ticks(*chart.y_limits()).items()) if chart.log_y else None,
        show_grid=True,
        show_legend=len({series.entry for series in chart.series} - {""}) > 1,
        backend="bokeh",
    )


def _layer(kind: str, series: Series, data: dict[str, Any]) -> Any:
    look: dict[str, Any] = {"color": series.colour, "backend": "bokeh"}
    if kind == "spread":
        return hv.Area(data, "x", ["y", "high"]).opts(alpha=0.2, line_alpha=0, **look)
    if kind == "points":
        return hv.Scatter(data, "x", "y", label=series.entry).opts(size=4, **look)
    return hv.Curve(data, "x", "y", label=series.entry).opts(**line_look(series), **look)
