"""A result's charts by name, for a figure of the user's own or beside another result's."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.saved import Result
from ..errors import NotFoundError, RequestError
from .charts import Chart, Curves, Heatmap, Picture, Sheet, drawable
from .sheets import sheet_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def panels_of(result: Result, *, log_gains: bool = False) -> dict[str, Chart]:
    """A result's charts by name. A card also has those of its audit and of its rollout."""
    panels: dict[str, Chart] = {}
    for row in sheet_of(result, log_gains=log_gains).charts:
        for chart in drawable(row):
            name = _as_name(chart.name or chart.title.partition(": ")[0])
            panels[f"{name}_{len(panels)}" if name in panels else name] = chart
    for part in (result.audit, result.rollout) if isinstance(result, Assessment) else ():
        for name, chart in (panels_of(part, log_gains=log_gains) if part else {}).items():
            panels.setdefault(name, chart)
    return panels


def figure_of(result: Result, panel: Any, ax: Any, *, log_gains: bool = False) -> "Figure":
    from matplotlib.axes import Axes  # Matplotlib is slow to import

    from . import static

    if panel is None and ax is None:
        return static.draw(sheet_of(result, log_gains=log_gains))
    panels = panels_of(result, log_gains=log_gains)
    if not isinstance(panel, str):
        raise RequestError(f"first name the panel to draw: {', '.join(panels)}")
    if not (chart := panels.get(_as_name(panel))):
        raise NotFoundError(
            f"this result has no panel {panel[:80]!r}; choose from {', '.join(panels)}"
        )
    if ax is None:
        return static.draw(Sheet("", [[chart]]))
    if not isinstance(ax, Axes):
        raise RequestError(f"ax is one Matplotlib Axes, such as axes[0]; got {type(ax).__name__}")
    static.draw_into(ax, chart)
    return ax.figure.figure  # that of a subfigure is the whole one


def on_one_scale(first: Chart, second: Chart) -> tuple[Chart, Chart]:
    """Both charts, such that an equal height or an equal colour means an equal value."""
    if isinstance(first, Curves) and isinstance(second, Curves) and first.log_y == second.log_y:
        both = replace(
            first,
            series=[*first.series, *second.series],
            y_includes=[*first.y_includes, *second.y_includes],
        )
        return replace(first, y_range=both.y_limits()), replace(second, y_range=both.y_limits())
    if isinstance(first, Heatmap) and isinstance(second, Heatmap):
        limit = max(first.limit, second.limit)
        return replace(first, limit=limit), replace(second, limit=limit)
    if isinstance(first, Picture) and isinstance(second, Picture):
        ends = (*first.value_limits, *second.value_limits)
        limits = min(ends), max(ends)
        return replace(first, value_limits=limits), replace(second, value_limits=limits)
    return first, second


def _as_name(title: str) -> str:
    words = title.replace("'s", "").replace("∂u/∂η", "sensitivity").replace("η", "eta")
    return "_".join(re.findall(r"\w+", words.lower()))
