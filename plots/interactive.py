"""What the page's and the notebooks' Bokeh plots have in common."""

from typing import Any

from bokeh import palettes
from bokeh.models import CustomJSHover, HoverTool

from .charts import Curves, Heatmap, Picture, Series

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
    width = 40 if series.style == "bar" else 2
    return {
        "line_dash": _DASHES.get(series.style, "solid"),
        "line_width": width,
        "line_cap": "butt",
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
