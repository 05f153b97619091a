"""A state that is being tried: how it is read, and what came of that."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..client import Api, ApiError
from ..labels import FILE_LABELS, fields_named
from ..widgets import Control, options_with

_CHOICES_SHOWN = 200
_YES_OR_NO = {"work it out": "", "yes": "true", "no": "false"}
_MENUS = {"endpoint": _YES_OR_NO, "regrid": _YES_OR_NO, "dimensions": {n: n for n in "123"}}
# NaN in one state may be the mask of a test set or of runs.
_SEVERAL_AXES = re.compile(r"\bshape \(\d+, \d|\bhas \d+ channels|\bNaN or missing at index")
_LABELS = FILE_LABELS | {"runs": "Keep whole runs, to assess a model"}
# What cannot stay set beside each option.
_EXCLUDED = {
    "stack": ("sample", "runs"),
    "sample": ("stack", "runs"),
    "frame": ("runs",),
    "runs": ("stack", "sample", "frame", "regrid"),
}


@dataclass
class Draft:
    """A file, a formula or a drawing that is tried. Nothing is stored until the user says so."""

    # The file's name, or the formula.
    source: str
    file: bytes | None = None
    # Form fields: those of its kind, those that the sidebar implies, and the user's.
    fixed: dict[str, str] = field(default_factory=dict)
    implied: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    # The choices for each option that the reader has asked about.
    asked: dict[str, list[str]] = field(default_factory=dict)
    # The grids that an audit would put one state and a test set on. They change only the notes.
    grids: dict[str, str] = field(default_factory=dict)
    # The time of one step of the model, to which runs are thinned.
    step: float | None = None
    typed_name: str = ""
    preview: dict[str, Any] | None = None
    problem: str = ""
    # The form that gave the preview or the problem. It alone is ever stored.
    read_with: dict[str, str] | None = None

    @property
    def form(self) -> dict[str, str]:
        grid = self.grids.get("stack" if "stack" in self.options else "state", "")
        form = self.implied | self.fixed | self.options | ({"grid": grid} if grid else {})
        return form | ({"step": str(self.step)} if self.step and "runs" in form else {})

    @property
    def is_read(self) -> bool:
        return self.read_with == self.form

    def follow(self, implied: dict[str, str]) -> None:
        """Take the sidebar's options. With other axes, a sample would mean something else."""
        if implied != self.implied:
            self.implied, self.options, self.asked = implied, {}, {}

    def choose(self, option: str, value: Any) -> None:
        options = self.options | {option: str(value or "").strip()}
        options |= dict.fromkeys(_EXCLUDED.get(option, ()) if value else (), "")
        if option == "runs":  # the reader has other questions about them
            self.asked = {name: menu for name, menu in self.asked.items() if options.get(name)}
        self.options = {name: text for name, text in options.items() if text}

    async def read(self, api: Api) -> None:
        form = wanted = self.form
        preview, failure = await self._preview(api, form)
        if preview and preview["count"] == 1 and "frame" in form:
            # The frames of a single run are its samples, and one of them was picked before.
            whole = {name: text for name, text in form.items() if name != "frame"}
            if every_frame := (await self._preview(api, whole))[0]:
                form, preview = whole, every_frame
        if wanted != self.form:  # the page asks again
            return
        self.read_with, self.preview, self.problem = form, preview, str(failure or "")
        self.options = {name: text for name, text in self.options.items() if name in form}
        if failure and (choices := failure.reply.get("choices")):
            self.asked[failure.reply["option"]] = choices[:_CHOICES_SHOWN]

    async def _preview(self, api: Api, form: dict[str, str]) -> tuple[Any, ApiError | None]:
        try:
            return await self.send(api, form | {"store": "false"}), None
        except ApiError as error:
            return None, error

    async def send(self, api: Api, form: dict[str, str]) -> Any:
        files = None if self.file is None else {"file": (self.source, self.file)}
        return await api.call("POST", "/states", data=form, files=files)

    def controls(self, changed: Callable[[], None]) -> Iterator[Control]:
        """A control for every option that is set, or that the reader has mentioned."""

        def choose(option: str, value: Any) -> None:
            self.choose(option, value)
            changed()

        if self.fixed or self.file is None:
            return
        said = " ".join(self.preview["notes"] if self.preview else [self.problem])
        shown = {*self.options, *self.asked, *fields_named(said)}
        shown |= {*re.findall(r"\b(sample|frame) \d", said)}
        if self.preview:
            shown.add("endpoint")
        if shown & {"sample", "frame", "stack", "runs", "layout"} or _SEVERAL_AXES.search(said):
            shown |= {"layout", "stack", "runs"}
        for name, label in _LABELS.items():
            if name not in shown:
                continue
            value, act = self.form.get(name, ""), partial(choose, name)
            menu = _MENUS.get(name) or {choice: choice for choice in self.asked.get(name, ())}
            if name in ("stack", "runs"):
                yield Control("switch", name, label, bool(value), act)
            elif menu and name != "frame":
                unset = {} if name in _MENUS else {"choose one": ""}
                more = {"options": options_with(value, unset | menu)}
                yield Control("select", name, label, value, act, "half", more)
            else:
                yield Control("text", name, label, value, act, "half")
