"""Your state: upload, draw or type a state, see what was read, and store it if it is right."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from ...core.arrays import State
from ...core.grid import as_product
from ...formats.resampling import WARNING
from ...formats.state import MAX_BYTES
from ...plots.charts import TRUE, Chart, Curves, Series
from ...plots.field_charts import one_channel, pictures
from ...solvers import fourier
from ...solvers.registry import equations
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..labels import FILE_LABELS, as_text, in_screen_words
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import Control, Upload, button, pad
from .draft import Draft
from .stored_states import StoredStates, choice_of, size_of
from .view import ALL_BUT_THE_SETUP, View

_SOURCES = "CSV, text, Excel, NumPy, MATLAB, HDF5, NetCDF, zipped zarr, PyTorch or JSON."
_TOO_LARGE = (
    f"uploads stop at {MAX_BYTES // 2**20} MiB. Save the states that you need, or use "
    "`tangentscope audit --base FILE`, which slices larger files."
)
_GONE = (
    "this link's state has been deleted, or was stored on another server. Choose one below, or "
    "upload it again."
)
# It is for a script; the page says what can be done here.
_ADVICE_ON_LENGTH = re.compile(r" ?[A-Z][^.]*\bgive length=\S+")
_AXES = {1: "one axis", 2: "two axes", 3: "three axes"}


class OwnState(View):
    title = "Your state"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._draft: Draft | None = None
        self._formula = "0.5*sin(2*pi*x)"
        self._upload = Upload(MAX_BYTES, self._uploaded)
        self._sources, self._above, self._below = Form(), Form(), Form()
        self._preview, self._stored = PlotGrid(1), StoredStates(session)
        preview = parts.column(self._above, self._preview.layout, self._below, margin=(0, 0, 0, 16))
        self.layout = parts.column(
            parts.grid(self._sources, preview, columns=2, narrowest=320), self._stored.form
        )

    def unused(self) -> frozenset[str]:
        return ALL_BUT_THE_SETUP - {"base", "states", "channel"}

    def show_controls(self) -> None:
        session, draft = self.session, self._draft
        if draft:
            draft.follow(self._implied_options(draft))
            draft.step = session.metadata.horizon if session.metadata else None
            draft.grids = {kind: self._grid_for(kind) for kind in ("state", "stack")}
        self._sources.write(
            parts.heading("Upload, type or draw a state"),
            self._upload.control("Upload a file"),
            parts.hint(_SOURCES),
            *(draft.controls(session.announce) if draft else ()),
            Control("text", "formula", "Formula", self._formula, self._typed, "grow"),
            button("Use the formula", lambda _: self._typed(self._formula)),
            pad("Draw a state", self._drawn, in_use=bool(draft and draft.source == "drawing"))
            if len(session.grid.state_shape) == 1
            else None,
        )

    def _grid_for(self, kind: str) -> str:
        """The points that an audit would put a `state` or a `stack` on, as /states takes them."""
        session, metadata = self.session, self.session.metadata
        is_fixed = bool(metadata and metadata.n) or (session.equation and kind == "state")
        if not is_fixed or "fourier" not in session.bases:
            return "own"
        return ",".join(map(str, session.grid.shape))

    def _implied_options(self, draft: Draft) -> dict[str, str]:
        """What the equation and the model say of a state."""
        session, grid = self.session, self.session.grid
        implied = {"dimensions": str(grid.dimensions)}
        if draft.file is None:  # for a user's solver, a formula's coordinates may decide
            return implied if session.equation or grid.dimensions > 1 else {}
        return implied | ({"channels": str(grid.channels)} if grid.channels else {})

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        session, draft = self.session, self._draft
        await self._stored.fetch()
        if draft:
            if not draft.is_read and draft.problem != _TOO_LARGE:
                await draft.read(session.api)
            return self._draw_draft
        if not (chosen := session.chosen_state):
            waiting = parts.paragraph("What is read appears here, before anything is stored.")
            return partial(self._draw, None, waiting)
        try:
            grid = self._grid_for("stack" if session.value("states") else "state")
            state = await session.api.call("GET", f"/states/{chosen}", params={"grid": grid})
        except ApiError as error:
            problem = _GONE if error.status == 404 else str(error)
            return partial(self._draw, None, parts.problem(problem))
        audit = button("Audit it", lambda _: session.change(view="explore"), "main")
        return partial(self._draw, state, self._heading(state["name"], state), audit)

    def _draw_draft(self) -> None:
        if not (draft := self._draft):
            return
        self.show_controls()
        session, state = self.session, draft.preview
        if draft.problem == _TOO_LARGE or (draft.is_read and not state):
            problem = in_screen_words(draft.problem, FILE_LABELS)
            problem = (
                f"{draft.source} was not read: {problem}"
                if "formula" not in draft.fixed
                else problem
            )
            is_about_axes = re.search(r"coordinate|\bax[ei]s\b|dimension", draft.problem)
            above = parts.problem(problem) + (self._read_for() if is_about_axes else "")
            self._draw(None, above, button("Dismiss", self._discard, name="discard"))
        elif not (draft.is_read and state):
            self._draw(None, parts.paragraph("Reading…"))
        else:
            known = session.stored.get(state["id"])
            name = draft.typed_name or (known.name if known else state["name"])
            actions = [
                Control("text", "name", "Name", name, self._rename, "grow"),
                button(
                    f"Store and {'assess' if state['runs'] else 'audit'} it", self._store, "main"
                ),
            ]
            above = self._heading(name, state) + self._stored_already(state)
            if not state["runs"] and not session.fits(_of_one(state)):
                above, actions = above + self._read_for(), self._other_equations(state)
            self._draw(state, above, *actions, button("Discard", self._discard, name="discard"))

    def _heading(self, name: str, state: dict[str, Any]) -> Markup:
        return parts.heading(f"{name}: {size_of(state['shape'], state['count'], state['runs'])}")

    def _read_for(self) -> Markup:
        if not (equation := self.session.equation):
            return Markup()
        axes = _AXES[equation.default_grid.dimensions]
        return parts.hint(
            f"A state of {equation.title or equation.name} has {axes} in space. "
            "For another kind, choose another “Equation”."
        )

    def _other_equations(self, state: dict[str, Any]) -> list[Control]:
        def switch(name: str, _: Any) -> None:
            self.session.change(equation=name)

        return [
            button(f"Read it for {each.title or each.name}", partial(switch, each.name), "main")
            for each in equations()
            if len(each.default_grid.state_shape) == len(_of_one(state))
        ]

    def _stored_already(self, state: dict[str, Any]) -> Markup:
        if not (known := self.session.stored.get(state["id"])):
            return Markup()
        text = f"These values are stored already, as “{known.name}”. Storing them keeps one copy"
        if state["length"] not in (None, known.length):
            text += f", with this file's domain length of {as_text(state['length'])}"
        return parts.box("info", f"{text}.", "note")

    def _draw(self, state: Any, above: Markup, *actions: Control) -> None:
        session, metadata = self.session, self.session.metadata
        self._stored.show()
        self._preview.show(self._charts(state) if state else [])
        self._above.write(above)
        notes = [_ADVICE_ON_LENGTH.sub("", note) for note in state["notes"]] if state else []
        if metadata and (length := state and not state["runs"] and state["length"]):
            used = session.grid.length
            if as_product(length) != as_product(used):
                notes.append(
                    f"The file's domain has the length {as_product(length)}, and the audit "
                    f"stretches the state over one of {as_product(used)}."
                )
                if metadata.length is None:
                    use = partial(session.change, length=length)
                    actions = (*actions, button("Use the file's domain length", lambda _: use()))
        self._below.write(*(_note(note) for note in notes if note), *actions)

    def _charts(self, state: dict[str, Any]) -> list[Chart]:
        look, channels = self.session.selection.look, self.session.grid.channels
        title = "What was read"
        caption = "The first state of the test set." if state["count"] else ""
        if state["runs"]:
            caption, channels = "The first frame of the first run.", state["channels"]
        has_channels = len(shape := _of_one(state)) > 1 and shape[0] == channels
        values = np.array(state["values"], float)  # a masked point is null
        values = one_channel(values, channels if has_channels else None, look.channel)
        axes = [fourier.grid(n) for n in values.shape[-3:]]
        if values.ndim > 1:
            return pictures({title: (values[0] if values.ndim > 3 else values, caption)}, axes)
        series = [Series("as the audit gets it", axes[0], values)]
        if points := state["file_points"]:
            series.append(Series("the file's own points", points[0], points[1], TRUE, "points"))
        return [Curves(title, "x, as a share of the domain", "u", series, caption)]

    def _uploaded(self, name: str, content: bytes | None) -> None:
        self._try(Draft(name, content, problem=_TOO_LARGE if content is None else ""))

    def _typed(self, formula: str) -> None:
        self._formula = formula
        self._try(Draft(formula, fixed={"formula": formula}))

    def _drawn(self, values: State) -> None:
        content = json.dumps(values.round(3).tolist()).encode()
        self._try(Draft("drawing", content, {"endpoint": "false"}))

    def _discard(self, _: Any) -> None:
        self._try(None)

    def _try(self, draft: Draft | None) -> None:
        self._draft = draft
        self.session.complain("")

    def _rename(self, name: str) -> None:
        if self._draft:
            self._draft.typed_name = name.strip()
            self._draw_draft()

    async def _store(self, _: Any) -> None:
        session, draft = self.session, self._draft
        if not (draft and draft.preview):
            return
        if not draft.is_read:
            session.tell("Nothing was stored, since the preview has just changed. Check it first.")
            return
        known, name = session.stored.get(draft.preview["id"]), draft.typed_name
        try:
            state = await draft.send(session.api, draft.form | {"name": name})
            if known and name:
                await session.api.call("PATCH", f"/states/{known.id}", json={"name": name})
            await session.read_catalog()
        except ApiError as error:
            session.complain(f"{draft.source} was not stored: {error}")
            return
        self._draft = None
        session.change(**choice_of(state))
        if known:
            length = (
                f", with the domain length {as_text(state['length'])}" if state["length"] else ""
            )
            session.tell(f"These values were stored already. Their one copy is {known.id}{length}.")


def _of_one(state: dict[str, Any]) -> list[int]:
    """The shape of one state, or of one frame of a run."""
    return list(state["shape"][1:] if state["runs"] else state["shape"])


def _note(text: str) -> Markup:
    text = in_screen_words(text, FILE_LABELS)
    if text.startswith(WARNING):
        return parts.box("warning", text.removeprefix(WARNING))
    return parts.hint(text)
