"""Your state: upload, draw or type a base state, and see what was read."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as pmui

from ...core.arrays import State
from ...formats import store
from ...formats.state import MAX_BYTES
from ...plots.charts import Curves, Series
from ...plots.field_charts import one_channel, pictures
from ...solvers import fourier
from .. import parts
from ..client import ApiError
from ..fields import COMPACT, Field, select
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..sketch import sketch_pad
from .view import View

_CHOICES_SHOWN = 200
_ENDPOINTS = {"work it out": "", "repeats the first": "true", "is its own point": "false"}
_SOURCES = "CSV, text, Excel, NumPy, MATLAB, HDF5, NetCDF, PyTorch or JSON, on any grid and domain."


class Upload(pmui.FileInput):
    """Passes on what the stock widget drops: a refusal in the browser, and an empty file."""

    on_file: Callable[[str, bytes], None]
    on_refusal: Callable[[], None]

    def _handle_msg(self, msg: Any) -> None:
        if msg["status"] == "error":
            self.on_refusal()
        else:
            super()._handle_msg(msg)

    def _update_file(self, filename: Any, mime_type: Any, value: Any) -> None:
        self.on_file(filename or "upload", value or b"")


class OwnState(View):
    title = "Your state"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._file: tuple[str, bytes] | None = None
        upload = Upload(label="Upload a file", max_file_size=MAX_BYTES, chunk_size=2**20, margin=8)
        upload.on_file, upload.on_refusal = self._uploaded, self._too_large
        widgets = {
            "variable": select("Variable"),
            "sample": pmui.IntInput(label="Sample", value=0, **COMPACT),
            "frame": pmui.IntInput(label="Frame", value=0, **COMPACT),
            "endpoint": pmui.Select(label="The last point", options=_ENDPOINTS, **COMPACT),
        }
        self._stack = pmui.Switch(label="The file is a test set of many states", **COMPACT)
        self._stack.param.watch(lambda _: self._send_file(), "value")
        self._options = {name: Field(w, partial(self._reread, name)) for name, w in widgets.items()}
        self._chosen: dict[str, str] = {}
        self._file_options = parts.grid(*widgets.values(), columns=2)
        self._file_options.visible = False
        self._formula = pmui.TextInput(label="Formula", value="0.5*sin(2*pi*x)", **COMPACT)
        self._formula.param.watch(self._typed, "enter_pressed")
        self._message, self._notes, self._preview = parts.html(), parts.html(), PlotGrid(1)
        self._actions = parts.row(
            pmui.Button(label="Audit it", on_click=lambda _: session.change(view="explore")),
            pmui.Button(label="Delete it", on_click=self._delete, variant="outlined"),
            visible=False,
        )
        use = pmui.Button(
            label="Use the formula", on_click=self._typed, variant="outlined", margin=8
        )
        self._pad = parts.column(sketch_pad("Draw a state", self._drawn))
        sources = parts.column(
            upload,
            parts.html(parts.hint(_SOURCES)),
            self._stack,
            self._file_options,
            parts.row(self._formula, use, margin=(16, 0)),
            self._pad,
        )
        preview = parts.column(self._preview.layout, self._notes, self._actions)
        self.layout = parts.column(self._message, parts.grid(sources, preview, columns=2))

    def show_controls(self) -> None:
        self._pad.visible = len(self.session.grid.state_shape) == 1

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        base = str(selection.fields.get("states") or selection.fields.get("base"))
        state = await self.session.api.call("GET", f"/states/{base}") if store.is_id(base) else None
        return partial(self._draw, state)

    def _draw(self, state: dict[str, Any] | None) -> None:
        self._actions.visible = bool(state)
        if not state:
            self._preview.show([])
            text = "What is read appears here, and becomes the base state of every view."
            parts.write(self._notes, parts.paragraph(text))
            return
        look = self.session.selection.look
        values = one_channel(state["values"], self.session.grid.channels, look.channel)
        axes, title = [fourier.grid(n) for n in values.shape[-3:]], "What was read"
        if values.ndim == 1:
            self._preview.show([Curves(title, "x", "u", [Series("state", axes[0], values)])])
        else:
            self._preview.show(
                pictures({title: (values[0] if values.ndim > 3 else values, "")}, axes)
            )
        size = " × ".join(f"{n:,}" for n in state["shape"])
        count = f"{state['count']:,} states of " if state["count"] else ""
        about = parts.heading(f"{state['name']}: {count}{size} points")
        parts.write(self._notes, about, *map(parts.paragraph, state["notes"]))

    def _uploaded(self, name: str, content: bytes) -> None:
        self._file, self._chosen = (name, content), {}
        self._options["variable"].show("", options={"": ""}, visible=False)
        for option, value in {"sample": 0, "frame": 0, "endpoint": ""}.items():
            self._options[option].show(value)
        self._file_options.visible = True
        self._send_file()

    def _reread(self, option: str, value: Any) -> None:
        chosen = self._chosen | {option: str(value or "")}
        self._chosen = {name: text for name, text in chosen.items() if text}
        self._send_file()

    def _send_file(self) -> None:
        if not self._file:
            return
        grid = self.session.grid
        layout: dict[str, Any] = {"dimensions": grid.dimensions, "channels": grid.channels}
        layout |= {"stack": "true", "frame": "0"} if self._stack.value else {}
        data = {name: str(value) for name, value in layout.items() if value} | self._chosen
        self._send(files={"file": self._file}, data=data)

    def _too_large(self) -> None:
        text = (
            f"Uploads stop at {MAX_BYTES // 2**20} MiB. Save the one state that you need, or use "
            "`tangentscope audit --base FILE`, which slices larger HDF5 files."
        )
        parts.write(self._message, parts.problem(text))

    def _typed(self, _: Any) -> None:
        formula = self._formula.value_input or self._formula.value
        self._send(data={"formula": formula, "dimensions": str(self.session.grid.dimensions)})

    def _drawn(self, values: State) -> None:
        content = json.dumps(values.round(3).tolist()).encode()
        self._send(files={"file": ("drawing", content)}, data={"endpoint": "false"})

    def _send(self, **request: Any) -> None:
        parts.write(self._message, parts.box("info", "Reading…", "state"))
        pn.state.execute(partial(self._store, request))

    async def _store(self, request: dict[str, Any]) -> None:
        try:
            state = await self.session.api.call("POST", "/states", **request)
            await self.session.read_catalog()
        except ApiError as error:
            with pn.io.hold():
                parts.write(self._message, parts.problem(str(error)))
                if choices := error.reply.get("choices", [])[:_CHOICES_SHOWN]:
                    options = {"choose one": ""} | {choice: choice for choice in choices}
                    self._options["variable"].show("", options=options, visible=True)
            return
        with pn.io.hold():
            parts.write(self._message)
            self.session.change(**{"states" if state["count"] else "base": state["id"]})

    async def _delete(self, _: Any) -> None:
        try:
            await self.session.api.call(
                "DELETE", f"/states/{self.session.value('states') or self.session.value('base')}"
            )
            await self.session.read_catalog()
        except ApiError as error:
            with pn.io.hold():
                parts.write(self._message, parts.problem(str(error)))
            return
        with pn.io.hold():
            self.session.change(base=None)
