"""Small pieces that every view uses. All text that becomes HTML is escaped here."""

from collections.abc import Iterable, Mapping
from typing import Any

import panel as pn
from bokeh.models import Column
from bokeh.models.ui.panes import Pane
from markupsafe import Markup

from ..diagnostics.sections import Finding

_STYLE = """
:host { font-size: 14px; overflow-wrap: anywhere; }
p, ul, h3 { margin: 0; }
h3 { font-size: 16px; font-weight: 500; margin-top: 8px; }
.hint { font-size: 12.5px; opacity: .8; line-height: 1.35; }
.box { border-left: 5px solid var(--tone); padding: 7px 12px; border-radius: 4px;
  background: color-mix(in srgb, var(--tone) 13%, transparent); font-size: 15px; }
.info { --tone: #0072B2; } .warning { --tone: #E69F00; } .error { --tone: #D55E00; }
.tag { text-transform: uppercase; font-size: 11px; font-weight: 700; margin-right: 4px; }
.findings { padding: 0; list-style: none; }
.findings li { border-left: 3px solid var(--tone); padding: 1px 8px; margin-bottom: 4px; }
dl { display: flex; flex-wrap: wrap; gap: 4px 30px; margin: 0; }
dt { font-size: 12px; opacity: .8; } dd { font-size: 18px; margin: 0; font-weight: 500; }
.busy { animation: pulse 1s infinite alternate; } @keyframes pulse { to { opacity: .4; } }
progress { appearance: none; display: block; width: 100%; height: 5px; margin: 4px 0 10px;
  border: 0; background: #8884; }
::-webkit-progress-bar { background: none; }
::-webkit-progress-value { background: #0072B2; } ::-moz-progress-bar { background: #0072B2; }
pre { white-space: pre-wrap; margin: 4px 0; padding: 8px; background: #8882; border-radius: 4px;
  max-height: 9em; overflow: auto; font-size: 12.5px; user-select: all; }
"""


def html(content: Markup | None = None, **look: Any) -> Any:
    look = {"sizing_mode": "stretch_width", "margin": (4, 8)} | look
    return pn.pane.HTML(str(content or ""), stylesheets=[_STYLE], disable_math=True, **look)


def write(pane: Any, *content: Markup) -> None:
    pane.object = str(Markup().join(content))


def hint(text: str) -> Markup:
    return Markup('<p class="hint">{}</p>').format(text)


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def heading(text: str) -> Markup:
    return Markup("<h3>{}</h3>").format(text)


def code(text: str) -> Markup:
    return Markup('<pre tabindex="0">{}</pre>').format(text)


def box(severity: str, text: str, tag: str = "", role: str = "status") -> Markup:
    """The tag says in a word what the colour says."""
    return Markup('<p class="box {}" role="{}"><span class="tag">{}</span> {}</p>').format(
        severity, role, tag or severity, text
    )


def problem(text: str) -> Markup:
    return box("error", text[:1].upper() + text[1:], "problem", "alert")


def progress(fraction: float) -> Markup:
    return Markup('<progress aria-label="Progress" value="{:.3f}"></progress>').format(fraction)


def figures(values: Mapping[str, str]) -> Markup:
    items = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*item) for item in values.items())
    return Markup("<dl>{}</dl>").format(Markup().join(items))


def finding_list(found: Iterable[Finding]) -> Markup:
    item = Markup('<li class="{0.severity}"><span class="tag">{0.severity}</span> {0.text}</li>')
    return Markup('<ul class="findings">{}</ul>').format(Markup().join(map(item.format, found)))


def isolated(figure: Any) -> Any:
    """Inside a Pane a figure lays itself out; elsewhere, each change would measure every plot."""
    pane = Pane(elements=[figure], styles={"width": "100%", "display": "block"})
    return Column(children=[pane], sizing_mode="stretch_width")


def column(*children: Any, **look: Any) -> Any:
    return pn.Column(*children, **{"sizing_mode": "stretch_width"} | look)


def row(*children: Any, **look: Any) -> Any:
    """It wraps in a narrow window."""
    styles = {"flex-wrap": "wrap", "align-items": "center"}
    return pn.Row(*children, styles=styles, **{"sizing_mode": "stretch_width"} | look)


def grid(*children: Any, columns: int | None = None) -> Any:
    """Without `columns`, as many as fit."""
    tracks = f"{columns}, minmax(0, 1fr)" if columns else "auto-fill, minmax(290px, 1fr)"
    styles = {"display": "grid", "grid-template-columns": f"repeat({tracks})", "gap": "4px 8px"}
    # Panel's hidden scroll button would take the first cell.
    return column(*children, styles=styles, stylesheets=[".scroll-button { display: none; }"])
