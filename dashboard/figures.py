"""Bokeh figures whose data is rewritten in place.

They are built without HoloViews, which would take five times as long over each.
"""

import re
from typing import Any

import numpy as np
from bokeh import models
from bokeh.models.annotations.geometry import BoxAnnotation
from bokeh.models.annotations.legends import ColorBar
from bokeh.plotting import figure

from ..plots.charts import NEUTRAL, Chart, Curves, Heatmap, Picture, log_ticks
from ..plots.interactive import (
    OUTLINE,
    hover_tool,
    layers,
    line_look,
    outline,
    palette,
    tick_formatter,
    window,
)

_CURVES_HEIGHT, _USUAL_MAP = 165, 240
# Greys that suit both themes. page.css gives the titles and the axes their theme's own.
_SOFT, _LINE, _CLEAR = "#78828c", "#88888866", "#00000000"
_SQUARE = "if (cb_obj.inner_width > 0) cb_obj.frame_height = cb_obj.inner_width;"
# Bokeh makes each figure a Tab stop that has no name, and in which no key does anything.
_NO_TAB_STOP = "Bokeh.index.find_one(cb_obj)?.canvas_view.events_el.removeAttribute('tabindex');"


def shape_of(chart: Chart) -> Any:
    """What cannot be rewritten in a figure that is already built."""
    if isinstance(chart, Heatmap):
        return chart.modes, chart.signed, chart.decades
    if isinstance(chart, Picture):
        return chart.x_label, chart.y_label, chart.colour_map, chart.decades, bool(chart.points)
    series = [(s.colour, s.style, s.thickness, s.spread is None) for s in chart.series]
    axes = chart.log_x, chart.log_y, chart.x_label, chart.y_label, tuple(chart.x_ticks)
    return series, chart.band is None, axes


def check(chart: Chart) -> None:
    """Raises what drawing would, for a chart from a file whose parts do not fit together."""
    if isinstance(chart, Curves):
        for _, _, data in layers(chart):
            np.stack([*data.values()])
        chart.x_limits()
    else:
        _ = chart.shades[0, 0], chart.colour_ticks, window(chart), outline(chart)


def build(chart: Chart) -> Any:
    is_curves = isinstance(chart, Curves)
    logs = (chart.log_x, chart.log_y) if isinstance(chart, Curves) else (False, False)
    # `figure` takes these beside a plot's properties, and Bokeh's type stubs do not always say so.
    options: dict[str, Any] = {
        "x_axis_type": "log" if logs[0] else "linear",
        "y_axis_type": "log" if logs[1] else "linear",
        "x_axis_label": _literal(chart.x_label),
        "y_axis_label": _literal(chart.y_label),
        "tools": "",
    }
    plot: Any = figure(
        x_range=models.Range1d(),
        y_range=models.Range1d(),
        **options,
        toolbar_location=None,
        sizing_mode="stretch_width",
        height=None,
        frame_height=_CURVES_HEIGHT if is_curves else _USUAL_MAP,
        # With no fill at all, Bokeh strokes the last paint's ticks along with the outline.
        background_fill_color=_CLEAR,
        border_fill_color=None,
        outline_line_color=_LINE,
    )
    plot.js_on_change("inner_width", models.CustomJS(code=_NO_TAB_STOP))
    plot.title.text_font_size = "14px"
    formatter = tick_formatter()
    for axis, grid in zip(plot.axis, plot.grid, strict=True):
        axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="12px")
        axis.update(axis_line_color=_LINE, major_tick_line_color=_LINE, minor_tick_line_color=None)
        axis.update(axis_label_standoff=2, formatter=formatter)
        grid.update(grid_line_color="#88888833", visible=is_curves)
    if isinstance(chart, Curves):
        _add_curves(plot, chart)
    else:
        _add_image(plot, chart)
    return plot


def _add_curves(plot: Any, chart: Curves) -> None:
    plot.min_border_left = 64  # so that longer tick labels move nothing
    # A toolbar's buttons would be Tab stops without names.
    plot.add_tools(zoom := models.WheelZoomTool(modifiers={"ctrl": True}))
    plot.toolbar.active_scroll = zoom
    plot.js_on_event("doubletap", models.CustomJS(code="cb_obj.origin.reset.emit()"))
    for kind, series, _ in layers(chart):
        source = models.ColumnDataSource({"x": [], "y": []})
        if kind == "spread":
            glyph: Any = models.Patch(fill_color=series.colour, fill_alpha=0.2, line_color=None)
        elif kind == "points":
            glyph = models.Scatter(size=4, fill_color=series.colour, line_color=None)
        else:
            glyph = models.Line(line_color=series.colour, **line_look(series))
        plot.add_glyph(source, glyph)
    if chart.band:
        look: dict[str, Any] = {"fill_color": NEUTRAL, "fill_alpha": 0.15, "line_alpha": 0}
        plot.add_layout(BoxAnnotation(**look))


def _add_image(plot: Any, chart: Heatmap | Picture) -> None:
    mapper = models.LinearColorMapper(palette=palette(chart.colour_map), nan_color="#00000000")
    plot.add_glyph(models.ColumnDataSource(), models.Image(color_mapper=mapper))
    if isinstance(chart, Picture) and chart.points:
        plot.add_glyph(models.ColumnDataSource(), models.Line(**OUTLINE))
    bar = ColorBar(color_mapper=mapper, width=9, padding=4, background_fill_color=None)
    bar.update(major_label_text_color=_SOFT, major_tick_line_color=None)
    bar.formatter = plot.xaxis[0].formatter
    plot.add_layout(bar, "right")
    plot.add_tools(hover := hover_tool(chart))
    hover.renderers = plot.renderers[:1]
    plot.min_border_right = 62
    plot.js_on_change("inner_width", models.CustomJS(code=_SQUARE))
    if isinstance(chart, Heatmap):
        plot.axis.ticker = chart.ticks


def write(plot: Any, chart: Chart) -> None:
    """Put a chart into its figure. Only what differs is sent to the browser."""
    plot.name, plot.title.text = chart.title, _literal(chart.title)
    if isinstance(chart, Curves):
        _write_curves(plot, chart)
    else:
        _write_image(plot, chart)


def _write_image(plot: Any, chart: Heatmap | Picture) -> None:
    left, right, first, last = chart.extent
    data: dict[str, Any] = {"image": [chart.shades.astype("f4")], "value": [chart.values.copy()]}
    data |= {"x": [left], "y": [first], "dw": [right - left], "dh": [last - first]}
    _write_source(plot.renderers[0], data)
    if isinstance(chart, Picture):
        plot.background_fill_color = chart.background or _CLEAR
        if chart.points:
            _write_source(plot.renderers[1], outline(chart))
    left, right, first, last = window(chart)
    start, end = (last, first) if chart.is_matrix else (first, last)
    plot.x_range.update(start=left, end=right)
    plot.y_range.update(start=start, end=end)
    low, high = chart.colour_limits
    plot.right[0].color_mapper.update(low=low, high=high)
    _write_ticks(plot.right[0], chart.colour_ticks)


def _write_curves(plot: Any, chart: Curves) -> None:
    for (kind, _, data), renderer in zip(layers(chart), plot.renderers, strict=True):
        if kind == "spread":
            x, low, high = data["x"], data["y"], data["high"]
            data = {"x": np.r_[x, x[::-1]], "y": np.r_[low, high[::-1]]}
        _write_source(renderer, data)
    if chart.band:
        plot.center[-1].update(left=chart.band.low, right=chart.band.high)
    for span, axis, (start, end), logarithmic, ticks in (
        (plot.x_range, plot.xaxis[0], chart.x_limits(), chart.log_x, dict(chart.x_ticks)),
        (plot.y_range, plot.yaxis[0], chart.y_limits(), chart.log_y, {}),
    ):
        span.update(start=start, end=end, reset_start=start, reset_end=end)
        _write_ticks(axis, log_ticks(start, end) if logarithmic else ticks)


def _write_source(renderer: Any, data: dict[str, Any]) -> None:
    source = renderer.data_source
    if source.data.keys() != data.keys() or not all(
        np.array_equal(source.data[name], data[name], equal_nan=True) for name in data
    ):
        source.data = data


def _write_ticks(axis: Any, ticks: dict[float, str]) -> None:
    ticks = {place: _literal(text) for place, text in ticks.items()}
    if ticks and axis.major_label_overrides != ticks:
        axis.update(ticker=models.FixedTicker(ticks=[*ticks]), major_label_overrides=ticks)


def _literal(text: str) -> str:
    """Escaped text. Bokeh would read what is between $$, \\[ or \\( and their ends as TeX."""
    return re.sub(r"(?<=\$)(?=\$)|(?<=\\)(?=[\[(])", "\N{ZERO WIDTH SPACE}", text)
