"""Sheets as PNG and SVG, drawn by Matplotlib with no global state and no browser."""

import io
import textwrap
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter
from matplotlib.tri import Triangulation

from .charts import NEUTRAL, Curves, Heatmap, Picture, Sheet, Style, log_ticks, numbers

_PANEL_INCHES = (3.9, 3.2)
_LOOKS: dict[Style, dict[str, Any]] = {
    "solid": {},
    "dashed": {"linestyle": "--"},
    "dotted": {"linestyle": ":"},
    "points": {"linestyle": "", "marker": "o", "markersize": 3},
    "marked": {"marker": "o", "markersize": 3},
    "bar": {"solid_capstyle": "butt"},
}
_BAR_POINTS = 36


def draw(sheet: Sheet) -> Figure:
    rows, columns = len(sheet.charts), max(map(len, sheet.charts))
    width, height = _PANEL_INCHES
    figure = Figure((width * columns, height * rows + 0.4), layout="constrained")
    figure.suptitle(_literal(textwrap.fill(sheet.title, 44 * columns)), fontsize=11)
    for row, charts in enumerate(sheet.charts):
        for column, chart in enumerate(charts):
            axes = figure.add_subplot(rows, columns, row * columns + column + 1)
            if isinstance(chart, Curves):
                _curves(axes, chart)
            else:
                _picture(figure, axes, chart)
            axes.set_title(_literal(chart.title), fontsize=10)
            axes.set(xlabel=_literal(chart.x_label), ylabel=_literal(chart.y_label))
            axes.tick_params(labelsize=8.5)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # each format would otherwise work the layout out again
    return figure


def encode(figure: Figure, form: Literal["png", "svg"]) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=form, dpi=200)
    return file.getvalue()


def _picture(figure: Figure, axes: Axes, chart: Heatmap | Picture) -> None:
    (left, right, first, last), (low, high) = chart.extent, chart.colour_limits
    look: dict[str, Any] = {"vmin": low, "vmax": high, "aspect": "auto", "interpolation": "none"}
    extent = (left, right, first, last)
    image = axes.imshow(chart.shades, chart.colour_map, extent=extent, origin="lower", **look)
    axes.yaxis.set_inverted(chart.is_matrix)
    _colour_bar(figure, axes, image, chart.colour_ticks)
    if isinstance(chart, Heatmap):
        axes.set(xticks=chart.ticks, yticks=chart.ticks, aspect="equal")
        return
    axes.set_facecolor(chart.background or "white")
    if (points := chart.points) and points.triangles is not None:
        blank = np.isnan(points.values)[points.triangles].any(axis=1)
        mesh = Triangulation(points.x, points.y, points.triangles, blank)
        axes.triplot(mesh, color="#333333", alpha=0.3, linewidth=0.3)
    if chart.is_to_scale:
        axes.set(xlim=(left, right), ylim=(first, last), aspect="equal")
    for axis, centres in zip((axes.xaxis, axes.yaxis), chart.centres(), strict=True):
        axis.set_major_locator(
            MaxNLocator(6, integer=bool((centres % 1 == 0).all()), min_n_ticks=1)
        )


def _colour_bar(figure: Figure, axes: Axes, image: Any, ticks: dict[float, str]) -> None:
    bar = figure.colorbar(image, ax=axes, shrink=0.9, format=_digits(image))
    if ticks:
        bar.set_ticks([*ticks], labels=[*ticks.values()])
    bar.ax.tick_params(labelsize=8.5)


def _digits(image: Any) -> str:
    """Enough to tell the ticks apart on a field far from zero."""
    low, high = image.get_clim()
    return f"%.{3 + int(np.log10(max(1, max(-low, high) / ((high - low) or 1))))}g"


def _curves(axes: Axes, chart: Curves) -> None:
    entries: dict[str, Any] = {}
    for series in chart.series:
        look: dict[str, Any] = {"color": series.colour, "linewidth": 1.4} | _LOOKS[series.style]
        is_bar = series.style == "bar"
        entries.setdefault(
            series.entry, Line2D([], [], **look | {"linewidth": 5} if is_bar else look)
        )
        look |= {"linewidth": _BAR_POINTS * series.thickness} if is_bar else {}
        axes.plot(*chart.points(series), **look)
        if series.spread is not None:
            axes.fill_between(*chart.envelope(series), color=series.colour, alpha=0.18, linewidth=0)
    if band := chart.band:
        entries[band.name] = axes.axvspan(band.low, band.high, color=NEUTRAL, alpha=0.15, lw=0)
    entries.pop("", None)
    if len(entries) > 1:
        labels = list(map(_literal, entries))
        axes.legend(entries.values(), labels, fontsize=7, framealpha=0.7, labelspacing=0.25)
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    axes.set(xlim=chart.x_limits(), ylim=chart.y_limits())
    if chart.x_ticks:
        _set_ticks(axes.xaxis, dict(chart.x_ticks))
    elif chart.log_x:
        _set_ticks(axes.xaxis, log_ticks(*chart.x_limits()))
    else:
        whole = all((numbers(series.x) % 1 == 0).all() for series in chart.series)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 4, 5, 10], integer=whole))
    if chart.log_y:
        _set_ticks(axes.yaxis, log_ticks(*chart.y_limits()))
    axes.grid(alpha=0.25, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def _set_ticks(axis: Axis, ticks: dict[float, str]) -> None:
    axis.set_ticks(list(ticks), list(map(_literal, ticks.values())))
    axis.set_minor_formatter(NullFormatter())


def _literal(text: str) -> str:
    """Matplotlib would read a name between two dollar signs as mathematics."""
    return text.replace("$", r"\$")
