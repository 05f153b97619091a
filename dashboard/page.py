"""The page of one browser tab: its parts, and the loop that keeps them on the latest choice."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

import panel as pn
from markupsafe import Markup

from ..errors import TangentscopeError
from . import parts
from .browser import Form, Window, template
from .client import Api
from .controls import sidebar
from .exports import Exports
from .selection import Selection
from .session import Session
from .views.compare import Compare
from .views.explore import Explore
from .views.own_model import OwnModel
from .views.own_state import OwnState
from .views.probe import Probe
from .views.rollout import Rollout
from .views.studies import Studies
from .views.tour import Tour, lesson_note
from .views.view import View
from .widgets import Control

VIEWS: dict[str, type[View]] = {
    "explore": Explore,
    "rollout": Rollout,
    "probe": Probe,
    "compare": Compare,
    "studies": Studies,
    "tour": Tour,
    "state": OwnState,
    "model": OwnModel,
}
_PATIENCE_SECONDS = 0.4
# A request that is out of date gets this long, so that a drag on a slow model still shows results.
_OUTDATED_SECONDS = 2.0
_CATALOG_SECONDS = 4
# Building the plots blocks the server, so a new tab gets this long to fetch its scripts first.
_SCRIPTS_SECONDS = 0.15


class Page:
    def __init__(self, api: Api, *, guarded: bool) -> None:
        self._session = session = Session(api)
        self._views: dict[str, View] = {}
        self._changes, self._refreshing, self._unreachable = 0, False, False
        self._failure, self._busy = "", False
        self._tabs, self._sidebar = Form(margin=0), Form(margin=0)
        self._messages = Form(parts.paragraph("Loading…"), margin=0)
        self._exports, self._window = Exports(session, guarded), Window(session.open_link)
        self._stage = parts.column(self._window)
        self.layout = template(
            tabs=self._tabs,
            exports=self._exports.buttons,
            sidebar=self._sidebar,
            messages=self._messages,
            stage=parts.column(self._stage, self._exports.calls),
        )
        # The audit and its plots are made while the browser is still reading its scripts.
        query = urlencode({name: values[-1] for name, values in pn.state.session_args.items()})
        pn.state.execute(partial(self._open, query))
        pn.state.onload(self._connected)

    async def _open(self, query: str) -> None:
        try:
            await self._session.read_catalog()
        except TangentscopeError:
            self._unreachable = True
        await asyncio.sleep(_SCRIPTS_SECONDS)
        self._session.announce = self._changed
        self._session.open_link(query)

    async def _connected(self) -> None:
        location = pn.state.location
        assert location
        self._exports.origin = f"{location.protocol}//{location.hostname}:{location.port}".rstrip(
            ":"
        )
        with pn.io.hold():
            self._exports.offer(self._view.shown)
        await self._watch_catalog()

    @property
    def _view(self) -> View:
        """Built when it is first opened."""
        name = self._session.selection.look.view
        if name not in self._views:
            self._views[name] = VIEWS[name](self._session)
            self._stage.append(self._views[name].layout)
        return self._views[name]

    def _changed(self) -> None:
        if self._session.closed:
            return
        self._changes += 1
        with pn.io.hold():
            self._show_selection()
        pn.state.execute(self._refresh)

    def _show_selection(self) -> None:
        session, active = self._session, self._view
        look = session.selection.look
        self._window.param.update(query=session.selection.query(), theme=look.theme)
        titles = {"options": [[view.title, name] for name, view in VIEWS.items()], "linked": True}
        self._tabs.write(Control("tabs", "view", "", look.view, self._open_view, more=titles))
        self._sidebar.write(*sidebar(session, active.unused()))
        active.show_controls()
        for view in self._views.values():
            view.layout.visible = view is active
        self._show_state()

    def _open_view(self, name: str) -> None:
        self._session.change(view=name)

    def _show_state(self) -> None:
        session, shown = self._session, self._view.shown
        problems = [
            session.in_screen_words(text) for text in (session.notice, self._failure) if text
        ]
        self._messages.write(
            *map(parts.problem, problems),
            *lesson_note(session),
            Markup('<span role="status" class="busy">Computing…</span>') * self._busy,
        )
        self._window.stale = bool(shown and (self._busy or self._failure))
        self._exports.offer(shown)

    async def _refresh(self) -> None:
        """One request at a time; whatever changed meanwhile is asked for next."""
        if self._refreshing:
            return
        self._refreshing, seen = True, None
        try:
            while seen != self._changes and not self._session.closed:
                seen = self._changes
                await self._update(self._view, self._session.selection)
        except Exception as error:  # old plots must not pass for those of the new choice
            self._failure = f"the page could not draw this ({type(error).__name__}: {error})"
            raise
        finally:
            self._refreshing, self._busy = False, False
            if not self._session.closed:
                with pn.io.hold():
                    self._show_state()

    async def _update(self, view: View, selection: Selection) -> None:
        session, start = self._session, time.monotonic()
        fetching: asyncio.Future[Any] = asyncio.ensure_future(view.fetch(selection))
        while not (await asyncio.wait([fetching], timeout=_PATIENCE_SECONDS))[0]:
            is_late = time.monotonic() - start > _OUTDATED_SECONDS
            if session.closed or (is_late and session.selection != selection):
                fetching.cancel()
                return
            self._busy = True
            with pn.io.hold():
                self._show_state()
        try:
            draw = await fetching
        except TangentscopeError as error:
            self._unreachable = getattr(error, "status", None) in (429, 503)
            kept = " The plots below are the last good ones." if view.shown else ""
            self._failure = f"{str(error).rstrip('.')}.{kept}"
            return
        self._unreachable, self._failure = False, ""
        if not session.closed:
            with pn.io.hold():
                draw()
                self._show_state()

    async def _watch_catalog(self) -> None:
        """Imported models appear without a reload, and a service that was down is asked again."""
        while True:
            await asyncio.sleep(_CATALOG_SECONDS)
            if self._session.closed:
                return
            with suppress(TangentscopeError):
                if await self._session.read_catalog() or self._unreachable:
                    self._changed()
