"""Small pieces that every view uses. All text that becomes HTML is escaped here."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import panel as pn
from bokeh.models import Column
from bokeh.models.ui.panes import Pane
from markupsafe import Markup

from ..diagnostics.sections import Finding
from ..plots.charts import NEUTRAL, Curves

# A message that begins otherwise may begin with the name of a file or a model, or with a formula.
_PLAIN_START = re.compile(
    r"^(an?|at|each|every|expected|give|no|only|the|these|this|unknown|uploads) (?!is |was )"
)
_TONES = {"good": "info", "fair": "warning", "poor": "error", None: "none"}
# A map is about 115 px narrower than its column.
_NARROWEST_COLUMN = 290


def _prose(text: str) -> Markup:
    """What stands in backticks is set as code."""
    pieces = re.split("`([^`]+)`", text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(each) if at % 2 else each for at, each in enumerate(pieces))


def hint(text: str) -> Markup:
    return Markup('<p class="hint">{}</p>').format(_prose(text))


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(_prose(text))


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def code(text: str) -> Markup:
    return Markup('<pre tabindex="0">{}</pre>').format(text)


def box(severity: str, text: str, tag: str = "", role: str = "status") -> Markup:
    """The tag says in a word what the colour says."""
    return Markup('<p class="box is-{}" role="{}"><span class="tag">{}</span> {}</p>').format(
        severity, role, tag or severity, _prose(text)
    )


def graded(use: str, grade: str | None, text: str) -> Markup:
    return box(_TONES[grade], text, f"{use}: {grade or 'no grade'}")


def verdict(found: Finding, tag: str) -> Markup:
    """It has room for three lines, so that the plots below it stay where they are."""
    return box(f"{found.severity} verdict", found.text, tag)


def problem(text: str) -> Markup:
    sentence = _PLAIN_START.sub(lambda start: start[0].capitalize(), text)
    return box("error", sentence, "problem", "alert")


def busy(text: str) -> Markup:
    return Markup('<span role="status" class="busy">{}</span>').format(text)


def progress(fraction: float) -> Markup:
    return Markup('<progress aria-label="Progress" value="{:.3f}"></progress>').format(fraction)


def figures(values: Mapping[str, str]) -> Markup:
    items = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*item) for item in values.items())
    return Markup("<dl>{}</dl>").format(Markup().join(items))


def folded(summary: str, *content: Markup) -> Markup:
    return Markup("<details><summary>{}</summary>{}</details>").format(
        summary, Markup().join(content)
    )


def table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> Markup:
    """The first cell of each row names it."""

    def cells(tag: str, texts: Iterable[str]) -> Markup:
        return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, text) for text in texts)

    body = Markup().join(
        Markup("<tr>{}{}</tr>").format(cells("th", [name]), cells("td", rest))
        for name, *rest in rows
    )
    whole = Markup('<table class="numbers"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>')
    return whole.format(cells("th", columns), body)


def finding_list(found: Iterable[Finding]) -> Markup:
    item = Markup('<li class="is-{0}"><span class="tag">{0}</span> {1}</li>')
    items = Markup().join(item.format(each.severity, _prose(each.text)) for each in found)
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


def isolated(figure: Any) -> Any:
    """Inside a Pane a figure lays itself out; elsewhere, each change would measure every plot."""
    pane = Pane(elements=[figure], styles={"width": "100%", "display": "block"})
    return Column(children=[pane], sizing_mode="stretch_width")


def column(*children: Any, **look: Any) -> Any:
    return pn.Column(*children, **{"sizing_mode": "stretch_width"} | look)


def grid(*children: Any, columns: int) -> Any:
    """A narrow window has fewer columns."""
    least = f"max({_NARROWEST_COLUMN}px, 100% / {columns} - 8px)"
    tracks = f"auto-fill, minmax(min(100%, {least}), 1fr)"
    styles = {"display": "grid", "grid-template-columns": f"repeat({tracks})", "gap": "4px 8px"}
    # Panel's hidden scroll button would take the first cell.
    return column(*children, styles=styles, stylesheets=[".scroll-button { display: none; }"])
