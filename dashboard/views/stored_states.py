"""The list of stored states, each with a thumbnail, a name that can be changed, and a date."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...formats.store import StoredState
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..session import Session
from ..widgets import Control, button, html

_MOST_LISTED = 50
_THUMBNAIL_POINTS = 32


class StoredStates:
    def __init__(self, session: Session) -> None:
        self._session, self.form = session, Form()
        self._thumbnails: dict[str, list[list[float]]] = {}
        # The state whose deletion waits for a second click.
        self._doomed = ""

    @property
    def _listed(self) -> list[StoredState]:
        states = self._session.stored.values()
        return sorted(states, key=lambda state: str(state.saved), reverse=True)[:_MOST_LISTED]

    async def fetch(self) -> None:
        for state in self._listed:
            if state.id not in self._thumbnails:
                with suppress(ApiError):  # it is listed all the same, so that it can be deleted
                    preview = await self._session.api.call("GET", f"/states/{state.id}")
                    self._thumbnails[state.id] = _thumbnail(np.array(preview["values"]))

    def show(self) -> None:
        rows = [control for state in self._listed for control in self._row(state)]
        self.form.write(parts.heading("Stored states, the newest first") if rows else None, *rows)

    def _row(self, state: StoredState) -> Iterator[Control]:
        def action(label: str, act: Any) -> Control:
            return button(label, act, name=f"{label} {state.id}", spoken=f"{label} {state.name}")

        if rows := self._thumbnails.get(state.id):
            yield Control("thumbnail", f"picture {state.id}", state.name, rows, None, "")
        size = f"{state.count} × " * bool(state.count) + " × ".join(map(str, state.shape))
        label = f"Name ({size} points, stored {str(state.saved)[:16].replace('T', ' ')} UTC)"
        yield Control("text", state.id, label, state.name, partial(self._rename, state), "grow")
        if self._session.fits(state):
            use = partial(self._session.change, **{"states" if state.count else "base": state.id})
            yield action("Audit", lambda _: use(view="explore"))
        if state.id == self._doomed:
            yield action("Delete for good", partial(self._delete, state))
            yield action("Keep", lambda _: self._doom(""))
        else:
            yield action("Delete", lambda _: self._doom(state.id))
        yield html(parts.hint(""))

    def _doom(self, state_id: str) -> None:
        self._doomed = state_id
        self.show()

    async def _rename(self, state: StoredState, name: str) -> None:
        await self._edit("PATCH", state, json={"name": name})

    async def _delete(self, state: StoredState, _: Any) -> None:
        if state.id in self._session.selection.fields.values():
            self._session.change(base=None)
        await self._edit("DELETE", state)

    async def _edit(self, method: str, state: StoredState, **request: Any) -> None:
        try:
            await self._session.api.call(method, f"/states/{state.id}", **request)
            await self._session.read_catalog()
            self._session.announce()
        except ApiError as error:
            self._session.complain(str(error))


def _thumbnail(values: np.ndarray) -> list[list[float]]:
    """Rows between −1 and 1: a line alone, or the first plane of a field."""
    while values.ndim > 2 or (values.ndim == 2 and len(values) < 4):
        values = values[0]
    thinned = values[tuple(slice(None, None, -(-n // _THUMBNAIL_POINTS)) for n in values.shape)]
    return list(np.atleast_2d(thinned / (np.abs(values).max() or 1)).round(2).tolist())
