"""What the page's and the notebooks' Bokeh plots have in common."""

from typing import Any

import numpy as np
from bokeh import palettes
from bokeh.models import CustomJSHover, CustomJSTickFormatter, HoverTool

from .charts import Curves, Heatmap, Picture, Series

OUTLINE: dict[str, Any] = {"line_color": "#333333", "line_alpha": 0.25, "line_width": 0.5}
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
# Bokeh's own would write 0.000e+0 and 2.000e-3.
_TICK = """
const top = Math.max(...ticks.map(Math.abs)), value = Number(tick.toPrecision(12));
if (Math.abs(value) < 1e-9 * top) return "0";
const text = top < 1e-3 || top >= 1e5 ? value.toExponential().replace("e+", "e") : `${value}`;
return text.replace(/^-/, "−");
"""


def tick_formatter() -> CustomJSTickFormatter:
    return CustomJSTickFormatter(code=_TICK)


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


def line_look(series: Series) -> dict[str, Any]:
    width = 40 * series.thickness if series.style == "bar" else 2
    return {
        "line_dash": _DASHES.get(series.style, "solid"),
        "line_width": width,
        "line_cap": "butt",
    }


def window(chart: Heatmap | Picture) -> tuple[float, ...]:
    """What a square frame shows: the extent, with room added where shapes must be kept."""
    left, right, first, last = chart.extent
    if not (isinstance(chart, Picture) and chart.is_to_scale):
        return chart.extent
    x, y, half = (left + right) / 2, (first + last) / 2, max(right - left, last - first) / 2
    return x - half, x + half, y - half, y + half


def outline(chart: Heatmap | Picture) -> dict[str, Any]:
    """The edges of a coarse mesh, as one line with gaps."""
    if not (isinstance(chart, Picture) and chart.points and chart.points.triangles is not None):
        return {"x": np.empty(0), "y": np.empty(0)}
    sides = np.sort(chart.points.triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
    ends = np.unique(sides, axis=0)
    return {
        name: np.c_[along[ends], np.full(len(ends), np.nan)].ravel().astype("f4")
        for name, along in zip("xy", chart.points[:2], strict=True)
    }


def hover_tool(chart: Heatmap | Picture) -> HoverTool:
    if isinstance(chart, Picture):
        return HoverTool(tooltips="$x{0.[00]}, $y{0.[00]}: @value")
    return HoverTool(tooltips="@value{cell}", formatters={"@value": CustomJSHover(code=_CELL)})


def palette(colour_map: str) -> tuple[str, ...]:
    """Bokeh's colours for one of Matplotlib's names."""
    anchors = {
        "RdBu_r": palettes.RdBu11,
        "Reds": palettes.Reds9[::-1],
        "viridis": palettes.Viridis11,
    }
    return palettes.interp_palette(anchors[colour_map], 127)
