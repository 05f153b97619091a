"""Sheets as PNG and SVG, drawn by Matplotlib with no global state and no browser."""

import io
import textwrap
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter
from matplotlib.tri import Triangulation

from ..diagnostics.escapes import latex_text
from .charts import NEUTRAL, Chart, Curves, Heatmap, Picture, Sheet, Style, log_ticks, numbers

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


class Sizes(NamedTuple):
    """The width of a bar in points, and Matplotlib's options for the other parts."""

    bar: float
    title: dict[str, Any] = {}
    ticks: dict[str, Any] = {}
    legend: dict[str, Any] = {}
    line: dict[str, Any] = {}


_OURS = Sizes(
    _BAR_POINTS,
    title={"fontsize": 10},
    ticks={"labelsize": 8.5},
    legend={"fontsize": 7, "framealpha": 0.7, "labelspacing": 0.25},
    line={"linewidth": 1.4},
)


def draw(sheet: Sheet) -> Figure:
    rows, columns = len(sheet.charts), max(map(len, sheet.charts))
    width, height = _PANEL_INCHES
    size = width * columns, height * rows + (0.4 if sheet.title else 0)
    figure = Figure(size, layout="constrained")
    if sheet.title:
        figure.suptitle(_literal(textwrap.fill(sheet.title, 44 * columns)), fontsize=11)
    for row, charts in enumerate(sheet.charts):
        for column, chart in enumerate(charts):
            axes = figure.add_subplot(rows, columns, row * columns + column + 1)
            draw_into(axes, chart, _OURS)
            if isinstance(chart, Curves):
                axes.grid(alpha=0.25, linewidth=0.6)
                axes.spines[["top", "right"]].set_visible(False)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # each format would otherwise work the layout out again
    return figure


def draw_into(axes: Axes, chart: Chart, sizes: Sizes | None = None) -> None:
    """Draw one chart. Without `sizes`, its fonts and lines follow the user's rcParams."""
    sizes = sizes or Sizes(bar=_BAR_POINTS * axes.bbox.width / axes.figure.dpi / _PANEL_INCHES[1])
    if isinstance(chart, Curves):
        _curves(axes, chart, sizes)
    else:
        _picture(axes, chart, sizes)
    axes.set_title(_literal(chart.title), **sizes.title)
    axes.set(xlabel=_literal(chart.x_label), ylabel=_literal(chart.y_label))
    axes.tick_params(**sizes.ticks)


def encode(figure: Figure, form: Literal["png", "svg"], dpi: int = 200) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=form, dpi=dpi)
    return file.getvalue()


def _picture(axes: Axes, chart: Heatmap | Picture, sizes: Sizes) -> None:
    (left, right, first, last), (low, high) = chart.extent, chart.colour_limits
    look: dict[str, Any] = {"vmin": low, "vmax": high, "aspect": "auto", "interpolation": "none"}
    extent = (left, right, first, last)
    image = axes.imshow(chart.shades, chart.colour_map, extent=extent, origin="lower", **look)
    axes.yaxis.set_inverted(chart.is_matrix)
    _colour_bar(axes, image, chart.colour_ticks).tick_params(**sizes.ticks)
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


def _colour_bar(axes: Axes, image: Any, ticks: dict[float, str]) -> Axes:
    bar = axes.figure.colorbar(image, ax=axes, shrink=0.9, format=_digits(image))
    if ticks:
        bar.set_ticks([*ticks], labels=[*ticks.values()])
    return bar.ax


def _digits(image: Any) -> str:
    """A format with enough digits to tell the ticks apart on a field far from zero."""
    low, high = image.get_clim()
    return f"%.{3 + int(np.log10(max(1, max(-low, high) / ((high - low) or 1))))}g"


def _curves(axes: Axes, chart: Curves, sizes: Sizes) -> None:
    x_limits = _with_others(chart.x_limits(), axes, "x", chart.log_x)
    y_limits = _with_others(chart.y_limits(), axes, "y", chart.log_y)
    entries: dict[str, Any] = {}
    for series in chart.series:
        look: dict[str, Any] = {"color": series.colour} | sizes.line | _LOOKS[series.style]
        is_bar = series.style == "bar"
        # With a label on each, the user can call `legend` again.
        label = None if series.entry in entries else _literal(series.entry)
        entries.setdefault(
            series.entry, Line2D([], [], **look | {"linewidth": 5} if is_bar else look)
        )
        look |= {"linewidth": sizes.bar * series.thickness} if is_bar else {}
        axes.plot(*chart.points(series), label=label, **look)
        if series.spread is not None:
            axes.fill_between(*chart.envelope(series), color=series.colour, alpha=0.18, linewidth=0)
    if band := chart.band:
        look = {"color": NEUTRAL, "alpha": 0.15, "lw": 0, "label": _literal(band.name)}
        entries[band.name] = axes.axvspan(band.low, band.high, **look)
    entries.pop("", None)
    if len(entries) > 1:
        labels = list(map(_literal, entries))
        axes.legend(entries.values(), labels, **sizes.legend)
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    axes.set(xlim=x_limits, ylim=y_limits)
    if chart.x_ticks:
        _set_ticks(axes.xaxis, dict(chart.x_ticks))
    elif chart.log_x:
        _set_ticks(axes.xaxis, log_ticks(*x_limits))
    else:
        whole = all((numbers(series.x) % 1 == 0).all() for series in chart.series)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 4, 5, 10], integer=whole))
    if chart.log_y:
        _set_ticks(axes.yaxis, log_ticks(*y_limits))


def _with_others(
    limits: tuple[float, float], axes: Axes, along: str, logarithmic: bool
) -> tuple[float, float]:
    """Limits that keep in view what is drawn already, here or in axes that share this scale."""
    shared = axes.get_shared_x_axes() if along == "x" else axes.get_shared_y_axes()
    if not any(each.has_data() for each in shared.get_siblings(axes)):
        return limits
    taken = axes.get_xlim() if along == "x" else axes.get_ylim()
    ends = [end for end in (*limits, *taken) if end > 0 or not logarithmic]
    return min(ends), max(ends)


def _set_ticks(axis: Axis, ticks: dict[float, str]) -> None:
    axis.set_ticks(list(ticks), list(map(_literal, ticks.values())))
    axis.set_minor_formatter(NullFormatter())


def _literal(text: str) -> str:
    """Escaped text. Matplotlib would read what is between two dollar signs as mathematics."""
    if rcParams["text.usetex"]:
        return "\n".join(map(latex_text, text.splitlines()))
    return text.replace("$", r"\$")
