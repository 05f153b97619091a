"""Widgets that each show one value of the selection, and change it."""

from collections.abc import Callable, Iterable
from typing import Any

import panel_material_ui as pmui

from .session import Session

COMPACT: dict[str, Any] = {"sizing_mode": "stretch_width", "size": "small", "margin": (7, 8)}
SLIM: dict[str, Any] = COMPACT | {"margin": (0, 8)}


class Field:
    """Only what the user does counts as a change; what `show` writes does not."""

    def __init__(
        self, widget: Any, on_change: Callable[[Any], None], held_in: str = "value"
    ) -> None:
        self.widget, self._held_in, self._showing = widget, held_in, False
        widget.param.watch(lambda event: None if self._showing else on_change(event.new), held_in)

    @classmethod
    def of(cls, session: Session, name: str, widget: Any) -> "Field":
        return cls(widget, lambda value: session.change(**{name: value}))

    def show(self, value: Any, **settings: Any) -> None:
        wanted = settings | {self._held_in: value}
        changed = {name: new for name, new in wanted.items() if getattr(self.widget, name) != new}
        self._showing = True
        try:
            self.widget.param.update(**changed)
        finally:
            self._showing = False

    def choose(self, value: str, options: Iterable[str] | dict[str, str], **settings: Any) -> None:
        """A value that is no longer on offer stays visible, so that the error makes sense."""
        labelled = options if isinstance(options, dict) else {name: name for name in options}
        if value not in labelled.values():
            labelled = labelled | {f"{value} (not found)": value}
        self.show(value, options=labelled, **settings)

    def steps_with(self, value: float, steps: Iterable[float]) -> list[float]:
        """A value between the steps becomes one, and stays, so that a drag renumbers nothing."""
        wanted, present = {*steps, value}, set(self.widget.options.values())
        return sorted(present if wanted <= present and len(present - wanted) < 2 else wanted)

    def slide(self, value: float, steps: Iterable[float], **settings: Any) -> None:
        options = {str(step).removesuffix(".0"): step for step in self.steps_with(value, steps)}
        self.show(value, options=options, **settings)


def select(label: str) -> Any:
    return pmui.Select(label=label, options={"…": "…"}, **COMPACT)


def stepped_slider(label: str) -> Any:
    return pmui.DiscreteSlider(label=label, options={"0": 0.0, "1": 1.0}, value=0.0, **SLIM)
