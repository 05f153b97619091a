"""Saved results that are dropped on the page, or picked with its button."""

import asyncio
from functools import partial

import panel as pn

from ..formats.folder import MAX_DROPPED_BYTES
from ..formats.tscope import SUFFIX
from .client import ApiError
from .session import Session
from .widgets import Control, Upload


class Dropping:
    def __init__(self, session: Session) -> None:
        self._session, self._turn = session, asyncio.Lock()
        self._dropped, self._picked = (Upload(MAX_DROPPED_BYTES, self._arrived) for _ in range(2))
        # The service keeps no file that it refuses, so this tab remembers why it did.
        self.refusals: dict[str, str] = {}

    def area(self) -> Control:
        return self._dropped.control("", kind="drop")

    def button(self) -> Control:
        return self._picked.control("Add saved results", look="", multiple=True)

    def dismiss(self, _: object) -> None:
        self.refusals.clear()
        self._session.announce()

    def _arrived(self, name: str, content: bytes | None) -> None:
        session = self._session
        if session.selection.look.view == "results" or name.lower().endswith(SUFFIX):
            pn.state.execute(partial(self._send, name, content))
        else:
            session.complain(
                f"only a {SUFFIX} file can be dropped here; drop data and models on their boxes in "
                "“Check a model”"
            )

    async def _send(self, name: str, content: bytes | None) -> None:
        session, opened = self._session, {}
        async with self._turn:
            self.refusals.pop(name, None)
            if content is None:
                self.refusals[name] = (
                    f"{name} is too large: a dropped file may have {MAX_DROPPED_BYTES // 2**20} "
                    "MiB; open its folder with `tangentscope view`"
                )
            elif not (content or name.lower().endswith(SUFFIX)):
                self.refusals[name] = f"{name} is a folder, or empty; drop the {SUFFIX} files"
            else:
                try:
                    added = await session.api.call(
                        "POST", "/results", files={"file": (name, content)}
                    )
                    opened = {"result": added["file"]}
                except ApiError as error:
                    self.refusals[name] = str(error)
            session.change(view="results", **opened)
