"""The page of one browser tab: its parts, and the loop that keeps them on the latest choice."""

import asyncio
from contextlib import suppress
from typing import Any

import panel as pn
import panel_material_ui as pmui
from markupsafe import Markup
from panel.util.parameters import edit_readonly
from panel_material_ui.template.base import Page as Template

from ..errors import TangentscopeError
from ..plots.charts import MODEL
from . import parts
from .browser import Address
from .client import Api
from .controls import Controls
from .exports import Exports
from .fields import Field
from .selection import Selection
from .session import Session
from .views.compare import Compare
from .views.explore import Explore
from .views.own_state import OwnState
from .views.probe import Probe
from .views.rollout import Rollout
from .views.studies import Studies
from .views.tour import Tour
from .views.view import View

VIEWS: dict[str, type[View]] = {
    "explore": Explore,
    "rollout": Rollout,
    "probe": Probe,
    "compare": Compare,
    "studies": Studies,
    "tour": Tour,
    "state": OwnState,
}
_PATIENCE_SECONDS = 0.4
_CATALOG_SECONDS = 4
_LIGHT_ICONS = {"&:not(.MuiIconButton-colorPrimary)": {"color": "#eee"}}
_THEME = {
    "light": {"palette": {"primary": {"main": MODEL}}},
    "dark": {
        "palette": {"primary": {"main": "#2187C2"}},
        "components": {"MuiIconButton": {"styleOverrides": {"root": _LIGHT_ICONS}}},
    },
}


class Page:
    def __init__(self, api: Api, *, guarded: bool) -> None:
        self._guarded = guarded
        self._views: dict[str, View] = {}
        self._changes, self._refreshing, self._unreachable = 0, False, False
        self._problem, self._link_problem = parts.html(margin=(0, 8)), parts.html(margin=(0, 8))
        self._body = parts.column(parts.html(parts.paragraph("Loading…")))
        self._busy = parts.html(sizing_mode="fixed", width=110, height=20, align="center", margin=0)
        self._sidebar, self._bar = parts.column(parts.html()), pn.Row(parts.html(), align="center")
        self.layout = Template(
            title="tangentscope",
            header=[self._busy, pn.HSpacer(), self._bar],
            sidebar=[self._sidebar],
            main=[self._body],
            sidebar_width=290,
            sidebar_variant="persistent",
            busy_indicator=None,
            theme_config=_THEME,
        )
        with edit_readonly(self.layout):  # its link to Panel's counter slows every event
            self.layout.busy = False
        self._session = Session(api, Selection.of({}))
        pn.state.onload(self._open)

    async def _open(self) -> None:
        session, location = self._session, pn.state.location
        assert location
        try:
            await session.read_catalog()
        except TangentscopeError:
            self._unreachable = True
        try:
            session.selection = Selection.from_query(location.search)
            session.check_options()
        except TangentscopeError as error:
            parts.write(self._link_problem, parts.problem(f"Not all of this link is used: {error}"))

        self._linked = session.selection
        self._controls = Controls(session)
        origin = f"{location.protocol}//{location.hostname}:{location.port}".rstrip(":")
        self._exports = Exports(session, origin, self._guarded, self._show_problem)
        menu = pmui.TabMenu(items=[view.title for view in VIEWS.values()], active=0, margin=0)
        self._tabs = Field(menu, lambda index: session.change(view=list(VIEWS)[index]), "active")
        self._theme = Field(
            self.layout, lambda dark: session.change(theme="dark" if dark else None), "dark_theme"
        )
        self._stage, self._address = parts.column(), Address(margin=0)
        session.announce, session.on_problem = self._changed, self._show_problem
        with pn.io.hold():
            self._show_selection()
            self._sidebar[:], self._bar[:] = [self._controls.layout], [self._exports.buttons]
            messages = [self._link_problem, self._problem]
            self._body[:] = [menu, *messages, self._stage, self._exports.calls, self._address]
        pn.state.execute(self._watch_catalog)
        await self._refresh()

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
            if self._session.selection != self._linked:
                parts.write(self._link_problem)
            self._show_selection()
        pn.state.execute(self._refresh)

    def _show_selection(self) -> None:
        selection, active = self._session.selection, self._view
        self._address.query = selection.query()
        self._tabs.show(list(VIEWS).index(selection.look.view))
        self._theme.show(selection.look.theme == "dark")
        self._controls.show()
        active.show_controls()
        for view in self._views.values():
            view.layout.visible = view is active
        self._exports.offer(active.shown)

    async def _refresh(self) -> None:
        """One request at a time; whatever changed meanwhile is asked for next."""
        if self._refreshing:
            return
        self._refreshing, seen = True, None
        try:
            while seen != self._changes:
                seen = self._changes
                await self._update(self._view)
        except Exception as error:  # old plots must not pass for those of the new choice
            with pn.io.hold():
                self._show_problem(
                    f"the page could not draw this ({type(error).__name__}: {error})"
                )
            raise
        finally:
            self._refreshing = False
            with pn.io.hold():
                parts.write(self._busy)

    async def _update(self, view: View) -> None:
        fetching = asyncio.ensure_future(view.fetch(self._session.selection))
        if not (await asyncio.wait([fetching], timeout=_PATIENCE_SECONDS))[0]:
            with pn.io.hold():
                parts.write(
                    self._busy, Markup('<span role="status" class="busy">Computing…</span>')
                )
        try:
            draw = await fetching
        except TangentscopeError as error:
            self._unreachable = getattr(error, "status", None) in (429, 503)
            kept = " The plots below are the last good ones." if view.shown else ""
            with pn.io.hold():
                self._show_problem(f"{str(error).rstrip('.')}.{kept}")
            return
        self._unreachable = False
        if self._session.closed:
            return
        with pn.io.hold():
            draw()
            parts.write(self._problem)
            self._exports.offer(self._view.shown)

    async def _watch_catalog(self) -> None:
        """Imported models appear without a reload, and a service that was down is asked again."""
        while True:
            await asyncio.sleep(_CATALOG_SECONDS)
            if self._session.closed:
                return
            with suppress(TangentscopeError):
                if await self._session.read_catalog() or self._unreachable:
                    self._session.check_options()
                    self._changed()

    def _show_problem(self, text: Any) -> None:
        parts.write(self._problem, parts.problem(text))
