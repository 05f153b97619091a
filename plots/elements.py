"""Charts as HoloViews elements, for the page and for notebooks."""

from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
from bokeh.models import CustomJSHover, HoverTool

from .charts import NEUTRAL, Chart, Curves, Heatmap, Picture, Series, Sheet, log_ticks

_DASHES = {"dashed": "dashed", "dotted": "dotted"}
# A mode takes one unit of each axis: its cos is the first half, and its sin the second.
_CELL = """
const wave = (at) => {
  const index = Math.floor(2 * (at - 0.5));
  return `${index % 2 ? "sin" : "cos"} ${Math.floor(index / 2) + 1}`;
};
const shown = Number.isFinite(value) ? Number(value.toPrecision(2)) : "undefined";
return `${wave(special_vars.x)} → ${wave(special_vars.y)}: ${shown}`;
"""


def element(chart: Chart) -> Any:
    if isinstance(chart, Curves):
        built = _overlay(chart)
    else:
        built = _image(chart) if isinstance(chart, Heatmap) else _picture(chart)
    return built.opts(
        title=chart.title.replace("{", "{{").replace("}", "}}"),
        xlabel=chart.x_label,
        ylabel=chart.y_label,
        backend="bokeh",
    )


def layout(sheet: Sheet) -> Any:
    legend = {"legend_position": "bottom", "legend_cols": 2}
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
    return hv.Layout(panels).cols(len(sheet.charts[0])).opts(shared_axes=False, backend="bokeh")


def layers(chart: Curves) -> list[tuple[str, Series, dict[str, Any]]]:
    """The kind and the data of each layer, in the overlay's order."""
    found: list[tuple[str, Series, dict[str, Any]]] = []
    for series in chart.series:
        if series.spread is not None:
            x, low, high = chart.envelope(series)
            found.append(("spread", series, {"x": x, "y": low, "high": high}))
        data = dict(zip("xy", chart.points(series), strict=True))
        if series.style != "points":
            found.append(("line", series, data))
        if series.style in ("points", "marked"):
            found.append(("points", series, data))
    return found


def _image(chart: Heatmap) -> Any:
    end = chart.modes + 0.5
    hover = HoverTool(tooltips="@image{cell}", formatters={"@image": CustomJSHover(code=_CELL)})
    return hv.Image(chart.values[::-1], bounds=(0.5, 0.5, end, end)).opts(
        cmap=chart.colour_map,
        clim=chart.colour_limits,
        colorbar=True,
        invert_yaxis=True,
        xticks=chart.ticks,
        yticks=chart.ticks,
        tools=[hover],
        backend="bokeh",
    )


def _picture(chart: Picture) -> Any:
    left, right, first, last = chart.extent
    return hv.Image(chart.values[::-1], bounds=(left, first, right, last)).opts(
        cmap=chart.colour_map,
        clim=chart.colour_limits,
        colorbar=True,
        invert_yaxis=chart.is_matrix,
        tools=[HoverTool(tooltips="$x{0.[00]}, $y{0.[00]}: @image")],
        backend="bokeh",
    )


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
    return hv.Curve(data, "x", "y", label=series.entry).opts(
        line_dash=_DASHES.get(series.style, "solid"),
        line_width=40 if series.style == "bar" else 2,
        line_cap="butt",
        **look,
    )
