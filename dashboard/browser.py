"""The page's parts that run in the browser. Their scripts and styles are in `templates`."""

import base64
import inspect
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import panel as pn
import param
from markupsafe import Markup
from panel.custom import JSComponent

from ..plots.markup import card_style
from .widgets import Control, html

_TEMPLATES = Path(__file__).parent / "templates"


@cache
def _source(*names: str) -> str:
    return "\n".join((_TEMPLATES / name).read_text("utf-8") for name in names)


def template(**roots: Any) -> Any:
    page = pn.Template(_source("page.html"), items=roots)
    page.add_variable("look", _source("page.css") + card_style())
    page.add_variable(
        "script", _source("controls.js", "files.js", "results.js", "form.js", "window.js")
    )
    return page


class Form(JSComponent):
    """A row or a column of controls and text. It holds no values: `write` is given them anew.

    Panel's own text panes would lay out every plot again whenever their text changed.
    """

    # As JSON. Bokeh would search a list value by value, several times at each change.
    items = param.String("[]")
    # The number of the browser's last message that has been acted on.
    answered = param.Integer()
    watches_screen = param.Boolean()

    _esm = "export const render = (parts) => renderForm(parts)"

    def __init__(self, *content: Control | Markup, **options: Any) -> None:
        super().__init__(**{"sizing_mode": "stretch_width", "margin": (4, 0)} | options)  # type: ignore[no-untyped-call]
        self._acts: dict[str, Callable[[Any], Any]] = {}
        self.on_screen: Callable[[bool], None] = lambda _: None
        self.write(*content)

    def write(self, *content: Control | Markup | None) -> None:
        controls = [html(each) if isinstance(each, str) else each for each in content if each]
        self._acts = {each.name: each.act for each in controls if each.act}
        described = [each.described(place) for place, each in enumerate(controls)]
        self.items = json.dumps(described, allow_nan=False, default=np.generic.item)
        # An empty form would still take up its margins.
        self.visible = bool(controls) or self.watches_screen

    def download(self, name: str, content: bytes) -> None:
        self._send_msg({"name": name, "data": base64.b64encode(content).decode()})

    def _handle_msg(self, message: Any) -> None:
        act = (self._acts | {"on_screen": self.on_screen}).get(message["name"])
        with pn.io.hold():
            try:
                if inspect.iscoroutinefunction(act):
                    pn.state.execute(partial(act, message["value"]))
                elif act:
                    act(message["value"])
            finally:
                self.answered = message.get("number", self.answered)


class Window(JSComponent):
    """The tab's address, theme and connection. `on_back` hears of a step through its history."""

    query = param.String()
    theme = param.String("default")
    has_sidebar = param.Boolean(True)
    # Whether the plots belong to other settings than the controls.
    stale = param.Boolean()
    # The forms keep their messages until the server is ready for them.
    listening = param.Boolean()

    _esm = "export const render = (parts) => renderWindow(parts)"

    def __init__(self, on_back: Callable[[str], None], on_origin: Callable[[str], None]) -> None:
        super().__init__(margin=0)  # type: ignore[no-untyped-call]
        self._acts = {"back": on_back, "origin": on_origin}

    def _handle_msg(self, message: Any) -> None:
        self._acts[message["name"]](str(message["value"]))
