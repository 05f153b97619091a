"""Descriptions of controls: what each shows now, and what a change of it does."""

import base64
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from markupsafe import Markup

from ..core.arrays import State
from ..solvers import fourier

Act: TypeAlias = Callable[[Any], Any]

_DRAWN_POINTS = 64


@dataclass(frozen=True)
class Control:
    """One control. `kind` names its maker in controls.js, and `look` its classes in page.css."""

    kind: str
    name: str
    label: str
    value: Any
    act: Act | None
    look: str = "wide"
    more: dict[str, Any] = field(default_factory=dict)

    def described(self, place: int) -> dict[str, Any]:
        own = {"kind": self.kind, "label": self.label, "value": self.value, "look": self.look}
        return own | self.more | {"name": self.name or str(place)}


def html(content: Markup, look: str = "wide", name: str = "", **more: Any) -> Control:
    return Control("html", name, "", str(Markup.escape(content)), None, look, more)


def tabs(
    name: str, label: str, titles: Mapping[str, str], value: str, act: Act, **more: Any
) -> Control:
    """A row of tabs. `titles` has the title of each value."""
    options = [[title, each] for each, title in titles.items()]
    return Control("tabs", name, label, value, act, more={"options": options, **more})


def button(label: str, act: Act | None, look: str = "", name: str = "", **more: Any) -> Control:
    return Control("button", name or label, label, None, act, look, more)


def options_with(value: str, options: Iterable[str] | Mapping[str, str]) -> list[list[str]]:
    """Labels and values. One that is no longer on offer stays, so that its error makes sense."""
    labelled = dict(options) if isinstance(options, Mapping) else {name: name for name in options}
    if value not in labelled.values():
        labelled[f"{value} (not found)"] = value
    return [*map(list, labelled.items())]


def pad(label: str, on_drawn: Callable[[State], None], *, in_use: bool) -> Control:
    """A surface to draw a curve on. It is wiped once its drawing is no longer `in_use`."""

    def drawn(stroke: list[list[float]]) -> None:
        # A straight line closes the gap between the stroke's two ends.
        x, y = np.array(stroke, dtype=float).T
        on_drawn(np.interp(fourier.grid(_DRAWN_POINTS), np.clip(x, 0, 1 - 1e-9), y, period=1))

    return Control("pad", "pad", label, in_use, drawn)


class Upload:
    """Gathers the pieces of a file. `on_file` gets None for one that is over the limit."""

    def __init__(self, limit: int, on_file: Callable[[str, bytes | None], None]) -> None:
        self._limit, self._on_file, self._content = limit, on_file, bytearray()

    def control(self, label: str, kind: str = "file", look: str = "wide", **more: Any) -> Control:
        return Control(kind, kind, label, None, self._receive, look, {"limit": self._limit, **more})

    def _receive(self, piece: dict[str, Any]) -> None:
        self._content[piece.get("start", 0) :] = base64.b64decode(piece.get("data", ""))
        too_large = piece.get("too_large") or len(self._content) > self._limit
        if too_large or piece["last"]:
            content, self._content = bytes(self._content), bytearray()
            self._on_file(piece["name"] or "upload", None if too_large else content)
