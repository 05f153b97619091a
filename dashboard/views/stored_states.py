"""The list of stored states, each with a thumbnail, a name that can be changed, and a date."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...formats.store import StoredState
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..labels import as_text, counted
from ..lists import Deleting, Pager
from ..session import Session
from ..widgets import Control, button, html

_ROWS_ON_A_PAGE = 20
_THUMBNAIL_POINTS = 32


class StoredStates:
    def __init__(self, session: Session) -> None:
        self._session, self.form = session, Form()
        self._thumbnails: dict[str, list[list[float]]] = {}
        self._pager = Pager(_ROWS_ON_A_PAGE, lambda: session.announce())
        self._deleting = Deleting(self.show)

    @property
    def _listed(self) -> Sequence[StoredState]:
        states = self._session.stored.values()
        return self._pager.page(sorted(states, key=lambda state: str(state.saved), reverse=True))

    async def fetch(self) -> None:
        for state in self._listed:
            if state.id not in self._thumbnails:
                with suppress(ApiError):  # it is listed all the same, so that it can be deleted
                    preview = await self._session.api.call("GET", f"/states/{state.id}")
                    self._thumbnails[state.id] = _thumbnail(np.array(preview["values"], float))

    def show(self) -> None:
        rows = [control for state in self._listed for control in self._row(state)]
        pages = self._pager.controls(len(self._session.stored))
        self.form.write(
            parts.heading("Stored states, the newest first"),
            *([*pages, html(parts.hint(""))] if pages else []),
            *(rows or [html(parts.hint("There are none yet."))]),
        )

    def _row(self, state: StoredState) -> Iterator[Control]:
        if rows := self._thumbnails.get(state.id):
            yield Control("thumbnail", f"picture {state.id}", state.name, rows, None, "")
        about = size_of(state.shape, state.count, state.runs)
        about += f", domain length {as_text(state.length)}" if state.length else ""
        label = f"Name ({about}, stored {str(state.saved)[:16].replace('T', ' ')} UTC)"
        yield Control("text", state.id, label, state.name, partial(self._rename, state), "grow")
        if state.runs or self._session.fits(state.shape):
            verb, use = "Assess" if state.runs else "Audit", choice_of(vars(state))
            named: dict[str, Any] = {"name": f"audit {state.id}", "spoken": f"{verb} {state.name}"}
            yield button(verb, lambda _: self._session.change(**use), **named)
        yield from self._deleting.controls(state.id, state.name, partial(self._delete, state))
        yield html(parts.hint(""))

    async def _rename(self, state: StoredState, name: str) -> None:
        await self._edit("PATCH", state, json={"name": name})

    async def _delete(self, state: StoredState, _: Any) -> None:
        if state.id in self._session.selection.fields.values():
            self._session.change(base=None)
        if state.id == self._session.selection.look.runs:
            self._session.change(runs=None)
        await self._edit("DELETE", state)

    async def _edit(self, method: str, state: StoredState, **request: Any) -> None:
        try:
            await self._session.api.call(method, f"/states/{state.id}", **request)
            await self._session.read_catalog()
            self._session.announce()
        except ApiError as error:
            self._session.complain(str(error))


def choice_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """The change of selection that puts a stored state to use."""
    if state["runs"]:
        return {"view": "assess", "runs": state["id"]}
    return {"view": "explore", "states" if state["count"] else "base": state["id"]}


def size_of(shape: Sequence[int], count: int | None, runs: bool) -> str:
    points = " × ".join(f"{n:,}" for n in (shape[1:] if runs else shape)) + " points"
    if runs and count:
        return f"{counted(count, 'run')} of {shape[0]:,} frames of {points}"
    return f"a test set, {counted(count, 'state')} of {points}" if count else points


def _thumbnail(values: np.ndarray) -> list[list[float]]:
    """Rows between −1 and 1: a line alone, or the first plane of a field."""
    values = np.nan_to_num(values)
    while values.ndim > 2 or (values.ndim == 2 and len(values) < 4):
        values = values[0]
    thinned = values[tuple(slice(None, None, -(-n // _THUMBNAIL_POINTS)) for n in values.shape)]
    return list(np.atleast_2d(thinned / (np.abs(values).max() or 1)).round(2).tolist())
