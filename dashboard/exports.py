"""Downloads of what is shown, and the calls that repeat it."""

import asyncio
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import panel as pn
import panel_material_ui as pmui
from pydantic_core import to_json, to_jsonable_python

from ..diagnostics.request import MAX_JACOBIAN_VALUES
from ..diagnostics.studies.request import StudyResult
from ..diagnostics.table import Table
from ..errors import TangentscopeError
from . import parts, snippets
from .browser import CopyButton
from .session import Session
from .views.view import Shown

_BUTTON: dict[str, Any] = {"variant": "text", "size": "small", "margin": 0}
_ON_THE_BAR = {"color": "white", "minWidth": 0}


class Exports:
    def __init__(
        self, session: Session, origin: str, guarded: bool, on_error: Callable[[str], None]
    ) -> None:
        self._session, self._on_error = session, on_error
        self._curl = partial(snippets.curl, origin=origin, guarded=guarded)
        self._shown: Shown | None = None
        self._downloads: dict[str, Any] = {
            form: pmui.FileDownload(
                label=form.upper(),
                filename=f"tangentscope.{form}",
                callback=partial(self._download, form),
                sx=_ON_THE_BAR,
                **_BUTTON,
            )
            for form in ("svg", "png", "csv", "json", "npz")
        }
        self._code = {"curl": parts.html(), "Python": parts.html()}
        self._copies = {name: CopyButton(label=name) for name in self._code}
        self.buttons = pn.Row(*self._downloads.values(), *self._copies.values(), align="center")
        self.calls = parts.column(
            parts.html(parts.heading("The same numbers from a script")),
            *self._code.values(),
            visible=False,
        )

    def offer(self, shown: Shown | None) -> None:
        self._shown = shown
        # Hidden and not disabled: a Material widget can miss a change made while it mounts.
        self.buttons.visible = self.calls.visible = bool(shown)
        if shown:
            python = snippets.python(shown.calls, self._session.cards)
            for name, text in {"curl": self._curl(shown.calls), "Python": python}.items():
                parts.write(self._code[name], parts.code(text))
                self._copies[name].text = text

    async def _download(self, form: str) -> io.BytesIO:
        assert self._shown
        with pn.io.hold():  # the browser saves a file only when this value changes
            self._downloads[form].data = None
        try:
            return io.BytesIO(await self._content(form, self._shown))
        except TangentscopeError as error:
            with pn.io.hold():
                self._on_error(str(error))
            raise

    async def _content(self, form: str, shown: Shown) -> bytes:
        if form in ("png", "svg"):
            return await asyncio.to_thread(_picture, shown, form)
        if form == "csv":
            table = shown.reply if isinstance(shown.reply, Table) else shown.sheet.table()
            return table.to_csv().encode()
        return to_json(shown.reply) if form == "json" else await self._arrays(shown)

    async def _arrays(self, shown: Shown) -> bytes:
        replies = shown.reply if isinstance(shown.reply, list) else [shown.reply]
        trees = {}
        for position, reply, call in zip(
            ("first", "second", "third"), replies, shown.calls, strict=False
        ):
            tree = to_jsonable_python(reply)
            if isinstance(reply, StudyResult):
                position, own = reply.study, {name: tree[name] for name in ("fields", "spectra")}
                tree = _columns(reply.rows) | own
            else:
                fields = {k: v for k, v in call.fields.items() if k != "direction"}
                tree["request"] = to_json(tree.get("request", fields)).decode()
                if np.size(tree.get("base") or tree["direction"]) <= MAX_JACOBIAN_VALUES:
                    fields |= {"shown": tree["shown_state"]} if tree.get("per_state") else {}
                    tree["jacobian"] = (await self._session.api.jacobians(fields)).to_dict()
                    tree["request"] = to_json(tree["jacobian"].pop("request")).decode()
            trees[position] = tree
        named = trees if replies[1:] else tree
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **dict(_flattened(named)))
        return file.getvalue()


def _picture(shown: Shown, form: Any) -> bytes:
    from ..plots import static  # Matplotlib would slow the service's start

    return static.encode(static.draw(shown.sheet), form)


def _columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def _flattened(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Numbers and text as arrays that need no pickle, named like map_model."""
    if name.endswith("axes"):  # they may differ in length
        tree = dict(zip("xyz", tree, strict=False))
    elif name.endswith("per_state") and tree:
        tree = _columns(tree)
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _flattened(value, f"{name}_{key}".lstrip("_"))
    elif tree is not None and name.split("_")[-1] != "findings":
        array = np.array(tree)
        yield name, array.astype(float) if array.dtype == object else array
