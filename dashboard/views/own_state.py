"""Your state: upload, draw or type a state, see what was read, and store it if it is right."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import panel as pn

from ...core.arrays import State
from ...formats import store
from ...formats.state import MAX_BYTES
from ...plots.charts import TRUE, Chart, Curves, Series
from ...plots.field_charts import one_channel, pictures
from ...solvers import fourier
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import Control, Upload, button, options_with, pad
from .stored_states import StoredStates
from .view import ALL_BUT_THE_SETUP, View

_CHOICES_SHOWN = 200
_ENDPOINTS = {"work it out": "", "repeats the first": "true", "is its own point": "false"}
_SOURCES = "CSV, text, Excel, NumPy, MATLAB, HDF5, NetCDF, PyTorch or JSON, on any grid and domain."
_TOO_LARGE = (
    f"uploads stop at {MAX_BYTES // 2**20} MiB. Save the states that you need, or use "
    "`tangentscope audit --base FILE`, which slices larger files."
)


@dataclass
class Draft:
    """What is being tried. Nothing of it is stored until the user says so."""

    name: str
    file: bytes | None = None
    options: dict[str, str] = field(default_factory=dict)
    # The choices for each option that the reader has asked about.
    asked: dict[str, list[str]] = field(default_factory=dict)
    has_options: bool = False
    preview: dict[str, Any] | None = None
    problem: str = ""


class OwnState(View):
    title = "Your state"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._draft: Draft | None = None
        self._formula = "0.5*sin(2*pi*x)"
        self._upload = Upload(MAX_BYTES, self._uploaded)
        self._sources, self._above, self._below = Form(), Form(), Form()
        self._preview, self._stored = PlotGrid(1), StoredStates(session)
        preview = parts.column(self._above, self._preview.layout, self._below)
        self.layout = parts.column(parts.grid(self._sources, preview, columns=2), self._stored.form)

    def unused(self) -> frozenset[str]:
        return ALL_BUT_THE_SETUP - {"base", "states", "channel"}

    def show_controls(self) -> None:
        on_a_line = len(self.session.grid.state_shape) == 1
        self._sources.write(
            self._upload.control("Upload a file"),
            parts.hint(_SOURCES),
            *(self._file_options(self._draft) if self._draft and self._draft.has_options else ()),
            Control("text", "formula", "Formula", self._formula, self._typed, "grow"),
            button("Use the formula", lambda _: self._typed(self._formula)),
            pad("Draw a state", self._drawn) if on_a_line else None,
        )

    def _file_options(self, draft: Draft) -> list[Control]:
        def control(kind: str, name: str, label: str, options: Any = ()) -> Control:
            value = draft.options.get(name, "")
            more = {"options": options_with(value, options)} if options else {}
            return Control(kind, name, label, value, partial(self._reread, name), "half", more)

        menus = {
            name: {"choose one": ""} | {choice: choice for choice in choices}
            for name, choices in draft.asked.items()
        }
        controls = [control("select", name, name.capitalize(), menus[name]) for name in menus]
        notes = " ".join(draft.preview["notes"]) if draft.preview else ""
        for name in ("sample", "frame"):
            if name not in menus and (name in draft.options or f"{name} 0" in notes):
                controls.append(control("text", name, f"{name.capitalize()}, from 0"))
        if draft.preview or "endpoint" in draft.options:
            controls.append(control("select", "endpoint", "The last point", _ENDPOINTS))
        if "stack" in draft.options or "sample" in draft.options or "Took" in notes:
            controls.append(control("switch", "stack", "Use every sample, as a test set"))
        return controls

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        await self._stored.fetch()
        chosen = str(selection.fields.get("states") or selection.fields.get("base"))
        if self._draft or not store.is_id(chosen):
            return partial(self._draw, self._draft and self._draft.preview)
        return partial(self._draw, await self.session.api.call("GET", f"/states/{chosen}"))

    def _draw(self, state: Any) -> None:
        draft = self._draft
        self._stored.show()
        self._preview.show(self._charts(state) if state else [])
        if not state:
            waiting = (
                "Reading…" if draft else "What is read appears here, before anything is stored."
            )
            problem = draft and draft.problem and f"{draft.name} was not read: {draft.problem}"
            self._above.write(parts.problem(problem) if problem else parts.paragraph(waiting))
            self._below.write()
            return
        size = " × ".join(f"{n:,}" for n in state["shape"])
        count = f"{state['count']:,} states of " if state["count"] else ""
        title = draft.name if draft else state["name"]
        self._above.write(parts.heading(f"{title}: {count}{size} points"))
        actions = [button("Audit it", lambda _: self.session.change(view="explore"), "main")]
        if draft:
            name = Control("text", "name", "Name", draft.name, self._rename, "grow")
            actions = [name, button("Store and audit it", self._store, "main")]
        card = self.session.card
        if state["length"] and card and card.length is None and not self.session.value("length"):
            offer = partial(self.session.change, length=state["length"])
            actions.append(button("Use the file's domain length", lambda _: offer()))
        self._below.write(*map(parts.hint, state["notes"]), *actions)

    def _charts(self, state: dict[str, Any]) -> list[Chart]:
        look, title = self.session.selection.look, "What was read"
        values = one_channel(state["values"], self.session.grid.channels, look.channel)
        axes = [fourier.grid(n) for n in values.shape[-3:]]
        if values.ndim > 1:
            return pictures({title: (values[0] if values.ndim > 3 else values, "")}, axes)
        series = [Series("resampled", axes[0], values)]
        if points := state["file_points"]:
            series.append(Series("the file's own points", points[0], points[1], TRUE, "points"))
        return [Curves(title, "x, as a share of the domain", "u", series)]

    def _uploaded(self, name: str, content: bytes | None) -> None:
        problem = _TOO_LARGE if content is None else ""
        self._try(Draft(name, content, has_options=not problem, problem=problem))

    def _typed(self, formula: str) -> None:
        self._formula = formula
        self._try(Draft(formula, options={"formula": formula}))

    def _drawn(self, values: State) -> None:
        content = json.dumps(values.round(3).tolist()).encode()
        self._try(Draft("drawing", content, {"endpoint": "false"}))

    def _reread(self, option: str, value: Any) -> None:
        if old := self._draft:
            options = {k: str(v) for k, v in (old.options | {option: value}).items() if v}
            if options.get("stack"):
                options.pop("sample", None)
            self._try(Draft(old.name, old.file, options, old.asked, True))

    def _rename(self, name: str) -> None:
        if self._draft and name.strip():
            self._draft.name = name

    def _try(self, draft: Draft) -> None:
        self._draft = draft
        self.session.announce()
        if not draft.problem:
            pn.state.execute(partial(self._send, draft, keep=False))

    async def _send(self, draft: Draft, *, keep: bool) -> None:
        grid, files = self.session.grid, None
        data = {"name": draft.name, "store": str(keep), "dimensions": str(grid.dimensions)}
        if draft.file is not None:
            files = {"file": ("upload", draft.file)}
            data |= {"channels": str(grid.channels)} if grid.channels else {}
            data |= {"regrid": "false"} if self.session.truth else {}
        try:
            draft.preview = await self.session.api.call(
                "POST", "/states", data=data | draft.options, files=files
            )
        except ApiError as error:
            draft.preview, draft.problem = None, str(error)
            if choices := error.reply.get("choices"):
                draft.asked = draft.asked | {error.reply["option"]: choices[:_CHOICES_SHOWN]}
        self.session.announce()

    async def _store(self, _: Any) -> None:
        if not (draft := self._draft):
            return
        await self._send(draft, keep=True)
        if state := draft.preview:
            self._draft = None
            await self.session.read_catalog()
            chosen = {"states" if state["count"] else "base": state["id"]}
            self.session.change(view="explore", **chosen)
