"""Small pieces that every view uses. All text that becomes HTML is escaped here."""

from collections.abc import Iterable, Mapping
from typing import Any

import panel as pn
from bokeh.models import Column
from bokeh.models.ui.panes import Pane
from markupsafe import Markup

from ..diagnostics.sections import Finding
from ..plots.audit_summary import Figure
from ..plots.charts import NEUTRAL, Curves
from ..plots.markup import prose
from .labels import as_sentence

# A finding says how the model did, so its label must not read like a fault of the page.
_SEVERITIES = {"info": "note", "warning": "warning", "error": "serious"}
# Three maps fit beside the sidebar in a window of 1,024 px.
_NARROWEST_COLUMN = 236
# Curves need more room, for their titles and ticks.
ROOM_FOR_CURVES = 290


def hint(text: str) -> Markup:
    return Markup('<p class="hint">{}</p>').format(prose(text))


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(prose(text))


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def code(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text)


def box(severity: str, text: str, tag: str = "", role: str = "status") -> Markup:
    """A coloured message. Its tag says in a word what the colour says."""
    return Markup('<p class="box is-{}" role="{}"><span class="tag">{}</span> {}</p>').format(
        severity, role, tag or severity, prose(text)
    )


def verdict(severity: str, sentence: str, details: str, tag: str = "") -> Markup:
    """One short sentence, and its details. It keeps its height, so that the plots stay put."""
    label = Markup('<span class="tag">{}</span> ').format(tag) if tag else ""
    whole = '<div class="box verdict is-{}" role="status"><p>{}<b>{}</b></p>{}</div>'
    return Markup(whole).format(severity, label, sentence, hint(details))


def problem(text: str) -> Markup:
    return box("error", as_sentence(text), "problem", "alert")


def step(number: int, title: str) -> Markup:
    return Markup('<h2 class="step"><span>{}</span>{}</h2>').format(number, title)


def group_title(text: str) -> Markup:
    return Markup('<h2 class="group">{}</h2>').format(text)


def busy(text: str) -> Markup:
    return Markup('<span role="status" class="busy">{}</span>').format(text)


def progress(fraction: float) -> Markup:
    return Markup('<progress aria-label="Progress" value="{:.3f}"></progress>').format(fraction)


def main_figures(shown: Iterable[Figure]) -> Markup:
    """Large numbers, each with what it means."""
    item = Markup(
        "<div><dt>{0.label}</dt><dd>{0.value} <small>{0.scope}</small></dd>"
        '<dd class="hint">{0.meaning}</dd></div>'
    )
    return Markup('<dl class="main">{}</dl>').format(Markup().join(map(item.format, shown)))


def figures(values: Mapping[str, str]) -> Markup:
    items = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*item) for item in values.items())
    return Markup('<dl class="further">{}</dl>').format(Markup().join(items))


def folded(summary: str, *content: Markup) -> Markup:
    return Markup("<details><summary>{}</summary>{}</details>").format(
        summary, Markup().join(content)
    )


def table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> Markup:
    """A table in which the first cell of each row names it."""

    def cells(tag: str, texts: Iterable[str]) -> Markup:
        return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, text) for text in texts)

    body = Markup().join(
        Markup("<tr>{}{}</tr>").format(cells("th", [name]), cells("td", rest))
        for name, *rest in rows
    )
    whole = Markup('<table class="numbers"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>')
    return whole.format(cells("th", columns), body)


def finding_list(found: Iterable[Finding]) -> Markup:
    item = Markup('<li class="is-{0}"><span class="tag">{1}</span> {2}</li>')
    items = Markup().join(
        item.format(each.severity, _SEVERITIES[each.severity], prose(each.text)) for each in found
    )
    return Markup('<ul class="findings">{}</ul>').format(items or "Nothing.")


def legend(chart: Curves) -> Markup:
    lines: dict[str, str] = {}
    for series in chart.series:
        style = {"dashed": "2px dashed", "dotted": "2px dotted", "points": "4px dotted"}
        lines.setdefault(series.entry, f"{style.get(series.style, '2px solid')} {series.colour}")
    lines.pop("", None)
    lines = lines if len(lines) > 1 else {}
    if chart.band:
        lines[chart.band.name] = f"10px solid {NEUTRAL}33"
    entry = Markup('<span><i style="border-top: {1}"></i>{0}</span>')
    entries = Markup().join(entry.format(*each) for each in lines.items())
    return Markup('<div class="legend">{}</div>').format(entries)


def isolated(figure: Any, widest: str = "none") -> Any:
    """A figure that lays itself out. Outside a Pane, each change would measure every plot."""
    pane = Pane(
        elements=[figure], styles={"width": "100%", "max-width": widest, "display": "block"}
    )
    return Column(children=[pane], sizing_mode="stretch_width")


def column(*children: Any, **look: Any) -> Any:
    return pn.Column(*children, **{"sizing_mode": "stretch_width"} | look)


def grid(
    *children: Any, columns: int, narrowest: int = _NARROWEST_COLUMN, stretch: bool = False
) -> Any:
    """A grid, which has fewer columns in a narrow window. With `stretch`, few children fill it."""
    least = f"max({narrowest}px, 100% / {columns} - 8px)"
    tracks = f"{'auto-fit' if stretch else 'auto-fill'}, minmax(min(100%, {least}), 1fr)"
    styles = {"display": "grid", "grid-template-columns": f"repeat({tracks})", "gap": "4px 8px"}
    # Panel's hidden scroll button would take the first cell.
    return column(*children, styles=styles, stylesheets=[".scroll-button { display: none; }"])
