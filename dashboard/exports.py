"""Downloads of what is shown, and the calls that repeat it."""

import asyncio
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import panel as pn
from pydantic_core import to_json, to_jsonable_python

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.report import Report
from ..diagnostics.studies.result import StudyResult
from ..diagnostics.table import Table
from ..errors import TangentscopeError
from ..rest.requests import MAX_JACOBIAN_VALUES
from . import parts, snippets
from .browser import Form
from .session import Session
from .views.view import Shown
from .widgets import Control, button, html

_FORMS = {
    "svg": "The plots, as one figure",
    "png": "The same, in pixels",
    "html": "A report that stands alone",
    "csv": "Every plotted number",
    "json": "The service's reply",
    "npz": "Arrays for NumPy",
}
_NOT_ARRAYS = ("audit", "rollout", "fixed")
_OF_A_STUDY = ("summary", "notes", "fields", "spectra")


class Exports:
    def __init__(self, session: Session, guarded: bool) -> None:
        self._session, self._guarded, self.origin = session, guarded, ""
        self.buttons, self.calls = Form(margin=0, sizing_mode=None), Form(margin=(16, 0))
        self._offered: Shown | None = None
        self._preparing: list[str] = []

    def offer(self, shown: Shown | None) -> None:
        session, calls, self._offered = self._session, shown.calls if shown else [], shown
        scripts = {
            "curl": snippets.curl(calls, self.origin, guarded=self._guarded),
            "Python": (shown and shown.script) or snippets.python(calls, session.catalog),
        }
        # A saved result has no call that repeats it, and so no Jacobians for an NPZ.
        possible = {"npz": bool(calls), "html": bool(shown and document_of(shown))}
        items = [
            {"label": form.upper(), "about": about, "value": form}
            | {"disabled": not possible.get(form, shown)}
            for form, about in _FORMS.items()
        ]
        items += [
            {"label": f"Copy {name}", "about": "The call that repeats it", "copies": text}
            | {"disabled": not calls}
            for name, text in scripts.items()
        ]
        is_dark = session.selection.look.theme == "dark"
        self.buttons.write(
            Control(
                "menu",
                "export",
                "Export",
                None,
                partial(self._download, shown),
                "",
                {"items": items},
            ),
            button(
                "Light theme" if is_dark else "Dark theme",
                lambda _: session.change(theme=None if is_dark else "dark"),
                name="theme",
            ),
            html(parts.busy(f"Preparing the {self._preparing[0].upper()}…"), "floating")
            if self._preparing
            else None,
        )
        code = parts.folded("The same numbers from a script", *map(parts.code, scripts.values()))
        self.calls.write(code if calls else None)

    async def _download(self, shown: Shown | None, form: str) -> None:
        if form in self._preparing or form not in _FORMS or not shown:
            return
        self._preparing.append(form)
        self._offer_again()
        try:
            content = await self._content(form, shown)
            with pn.io.hold():
                self.buttons.download(f"tangentscope.{form}", content)
        except TangentscopeError as error:
            self._session.complain(str(error))
        finally:
            self._preparing.remove(form)
            self._offer_again()

    def _offer_again(self) -> None:
        if not self._session.closed:
            with pn.io.hold():
                self.offer(self._offered)

    async def _content(self, form: str, shown: Shown) -> bytes:
        if form in ("png", "svg"):
            return await asyncio.to_thread(_picture, shown, form)
        if form == "html" and (document := document_of(shown)):
            return (await asyncio.to_thread(document)).encode()
        if form == "csv":
            table = shown.reply if isinstance(shown.reply, Table) else shown.sheet.table()
            titled: Table = Table.of(row | {"settings": shown.sheet.title} for row in table.rows)
            return titled.to_csv().encode()
        return to_json(shown.reply) if form == "json" else await self._arrays(shown)

    async def _arrays(self, shown: Shown) -> bytes:
        replies = shown.reply if isinstance(shown.reply, list) else [shown.reply]
        trees = {}
        for position, reply, call in zip(
            ("first", "second", "third"), replies, shown.calls, strict=False
        ):
            tree = to_jsonable_python(reply)
            if isinstance(reply, StudyResult):
                position, own = reply.study, {name: tree[name] for name in _OF_A_STUDY}
                tree = _columns(reply.rows) | own | {"request": to_json(call.fields).decode()}
            elif isinstance(reply, Assessment):
                tree = {k: v for k, v in tree.items() if k not in _NOT_ARRAYS}
                tree["runs"] = reply.runs and _columns(reply.runs.rows)
                tree["request"] = to_json(call.fields).decode()
            else:
                fields = {k: v for k, v in call.fields.items() if k != "direction"}
                tree["request"] = to_json(tree.get("request", fields)).decode()
                sides = tree.get("base") or tree["direction"], tree.get("prediction", tree)["true"]
                if max(map(np.size, sides)) <= MAX_JACOBIAN_VALUES:
                    fields |= {"varied": tree["varied"]} if tree.get("varied") else {}
                    fields |= {"shown": tree["shown_state"]} if tree.get("per_state") else {}
                    tree["jacobian"] = (await self._session.api.jacobians(fields)).to_dict()
                    tree["request"] = to_json(tree["jacobian"].pop("request")).decode()
            trees[position] = tree
        return await asyncio.to_thread(_archive, trees if isinstance(shown.reply, list) else tree)


def document_of(shown: Shown) -> Callable[[], str] | None:
    """What writes the HTML report of the one result that is shown, if there is one."""
    if not isinstance(result := shown.reply, Assessment | Report | StudyResult):
        return None

    def write() -> str:
        from ..plots import card_document, documents  # Matplotlib would slow the service's start

        if isinstance(result, Assessment):
            return card_document.card_page(result, data=shown.data_name, made=shown.made)
        if isinstance(result, Report):
            return documents.audit_html(result)
        return documents.study_html(result)

    return write


def _archive(tree: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **dict(_flattened(tree)))
    return file.getvalue()


def _picture(shown: Shown, form: Any) -> bytes:
    from ..plots import static  # Matplotlib would slow the service's start

    return static.encode(static.draw(shown.sheet), form)


def _columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def _flattened(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Numbers and text as arrays that need no pickle, named like map_model."""
    if name.endswith("axes") and tree:  # they may differ in length
        tree = dict(zip("xyz", tree, strict=False))
    elif name.endswith("per_state") and tree:
        tree = _columns(tree)
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _flattened(value, f"{name}_{key}".lstrip("_"))
    elif tree is not None and name.split("_")[-1] != "findings":
        array = np.array(tree)
        yield name, array.astype(float) if array.dtype == object else array
