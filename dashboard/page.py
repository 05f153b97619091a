"""The page of one browser tab: its parts, and the loop that keeps them on the latest choice."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urlencode

import panel as pn

from ..errors import TangentscopeError
from . import parts
from .browser import Form, Window, template
from .client import Api
from .dropping import Dropping
from .exports import Exports
from .selection import Selection
from .session import Session
from .views.assess import Assess
from .views.check.view import Check
from .views.compare import Compare
from .views.explore import Explore
from .views.own_model import OwnModel
from .views.own_state import OwnState
from .views.probe import Probe
from .views.results import Results
from .views.rollout import Rollout
from .views.studies import Studies
from .views.tour import Tour, lesson_note
from .views.view import View
from .widgets import button, html, tabs

VIEWS: dict[str, type[View]] = {
    "explore": Explore,
    "assess": Assess,
    "rollout": Rollout,
    "probe": Probe,
    "compare": Compare,
    "studies": Studies,
    "tour": Tour,
    "state": OwnState,
    "model": OwnModel,
    "check": Check,
    "results": Results,
}
PLACES = {"explore": "Explore", "check": "Check a model", "results": "Results"}
# These have a link in the sidebar, and a tab only while they are open.
_SIDE_VIEWS = ("state", "model")
_PATIENCE_SECONDS = 0.4
# A request that is out of date gets this long, so that a drag on a slow model still shows results.
_OUTDATED_SECONDS = 2.0
# Building the plots blocks the server, so a new tab gets this long to fetch its scripts first.
_SCRIPTS_SECONDS = 0.15


class Page:
    _places: ClassVar[Collection[str]] = PLACES.keys()
    _session_kind: ClassVar[type[Session]] = Session
    _news_seconds: ClassVar[float] = 4

    def __init__(self, api: Api, *, guarded: bool) -> None:
        self._session = session = self._session_kind(api)
        self._dropping = Dropping(session)
        self._views: dict[str, View] = {}
        self._changes, self._refreshing, self._unreachable = 0, False, False
        self._failure, self._busy, self._missed_a_paint = "", False, False
        self._failed_view: View | None = None
        self._place_tabs, self._view_tabs, self._sidebar = (Form(margin=0) for _ in range(3))
        self._messages = Form(parts.paragraph("Loading…"), margin=0)
        self._exports = Exports(session, guarded)
        self._window = Window(session.open_link, self._served_at)
        self._stage = parts.column(self._window)
        self.layout = template(
            places=self._place_tabs,
            views=self._view_tabs,
            exports=self._exports.buttons,
            sidebar=self._sidebar,
            messages=self._messages,
            stage=parts.column(self._stage, self._exports.calls),
        )
        # After a restart Bokeh would join this page to another session's models; window.js reloads.
        assert pn.state.curdoc
        pn.state.curdoc.config.update(reconnect_session=False, notify_connection_status=False)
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
        self._session.connection.is_ready = True
        self._paint(partial(self._window.param.update, listening=True))
        if self._missed_a_paint:
            self._changed()
        await self._watch_catalog()

    def _served_at(self, origin: str) -> None:
        self._exports.origin = origin
        if self._changes:
            self._paint(self._show_state)

    def _paint(self, *draws: Callable[[], Any]) -> None:
        """Draw, or put that off: a change that is made while the browser loads would be lost."""
        connection = self._session.connection
        if connection.is_loading:
            self._missed_a_paint = True
        elif not connection.is_closed:
            with pn.io.hold():
                for draw in draws:
                    draw()

    @property
    def _view(self) -> View:
        """The open view, which is built when it is first opened."""
        name = self._session.selection.look.view
        if name not in self._views:
            kind, session = VIEWS[name], self._session
            self._views[name] = (
                Results(session, self._dropping) if kind is Results else kind(session)
            )
        return self._views[name]

    def _changed(self) -> None:
        if self._session.closed:
            return
        self._changes += 1
        self._paint(self._show_selection)
        pn.state.execute(self._refresh)

    def _show_tabs(self) -> None:
        session, opened = self._session, self._session.selection.look.view
        place = opened if opened in PLACES else "explore"
        places = {name: PLACES[name] for name in self._places}
        self._place_tabs.write(
            replace(
                tabs("place", "Places", places, place, self._open_view, linked="view"),
                look="wide places",
            ),
            self._dropping.area(),
        )
        hidden = {*PLACES.keys() - {"explore"}, *_SIDE_VIEWS}
        if not session.steps_in_time:
            hidden.add("rollout")
        views = {name: view.title for name, view in VIEWS.items() if name not in hidden - {opened}}
        row = tabs("view", "Views", views, opened, self._open_view, linked="view")
        self._view_tabs.write(row if place == "explore" else None)
        self._window.has_sidebar = place == "explore"

    def _show_selection(self) -> None:
        session, active = self._session, self._view
        look = session.selection.look
        self._window.param.update(query=session.selection.query(), theme=look.theme)
        self._show_tabs()
        if active is not self._failed_view:
            self._failure = ""
        session.implied = active.implied()
        self._sidebar.write(*active.sidebar())
        active.show_controls()
        if active.layout not in self._stage.objects:
            self._stage.append(active.layout)
        for view in self._views.values():
            view.layout.visible = view is active
        self._show_state()

    def _open_view(self, name: str) -> None:
        self._session.change(view=name)

    def _show_state(self) -> None:
        session, shown = self._session, self._view.shown
        notice = session.in_screen_words(session.notice)
        box = parts.box("info", notice, "note") if session.notice_is_news else parts.problem(notice)
        dismiss = button("Dismiss", lambda _: session.complain(""), "plain")
        to_the_list = button("Show the stored states", lambda _: self._open_view("state"))
        is_lost = session.lost_state and session.selection.look.view != "state"
        self._messages.write(
            *([html(box, "most"), dismiss] if notice else []),
            parts.problem(session.in_screen_words(self._failure)) if self._failure else None,
            to_the_list if self._failure and is_lost else None,
            *lesson_note(session),
            html(parts.busy("Computing…"), "floating") if self._busy else None,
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
            self._failed_view = self._view
            raise
        finally:
            self._refreshing, self._busy = False, False
            self._paint(self._show_state)

    async def _update(self, view: View, selection: Selection) -> None:
        session, start = self._session, time.monotonic()
        fetching: asyncio.Future[Any] = asyncio.ensure_future(view.fetch(selection))
        while not (await asyncio.wait([fetching], timeout=_PATIENCE_SECONDS))[0]:
            is_late = time.monotonic() - start > _OUTDATED_SECONDS
            if session.closed or (is_late and session.selection != selection):
                fetching.cancel()
                return
            self._busy = True
            self._paint(self._show_state)
        try:
            draw = await fetching
        except TangentscopeError as error:
            self._unreachable = getattr(error, "status", None) in (429, 503)
            kept = " The plots below are the last good ones." if view.shown else ""
            self._failure, self._failed_view = f"{str(error).rstrip('.')}.{kept}", view
            return
        self._unreachable, self._failure = False, ""
        self._paint(draw, self._show_state)

    async def _watch_catalog(self) -> None:
        """New models and results appear by themselves, and a lost service is asked again."""
        while True:
            await asyncio.sleep(self._news_seconds)
            if self._session.closed:
                return
            with suppress(TangentscopeError):
                is_new = await self._session.read_catalog() or await self._view.has_news()
                if is_new or self._unreachable:
                    self._changed()
