"""Following the service's jobs, for the views that start them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias

import panel as pn
from markupsafe import Markup

from ...errors import TangentscopeError
from .. import parts
from ..client import Api, ApiError, Fields
from ..session import Session
from ..widgets import Control, button, html

Job: TypeAlias = dict[str, Any]

_POLL_SECONDS = 0.4


def is_going(job: Job) -> bool:
    return job["status"] in ("queued", "running")


def status_of(job: Job) -> str:
    return "stopped" if job["status"] == "cancelled" else str(job["status"])


async def refresh(api: Api, job: Job) -> bool:
    """Bring a job up to date in place. Returns whether it has changed."""
    before = dict(job)
    try:
        latest = await api.call("GET", f"/jobs/{job['id']}")
        job |= latest | {"partial": latest["partial"] or job["partial"]}
    except ApiError as error:
        job |= {"detail": str(error)} | ({} if error.status == 503 else {"status": "failed"})
    return job != before


async def cancel(api: Api, job: Job) -> None:
    if is_going(job):
        with suppress(TangentscopeError):  # the next refresh says why
            await api.call("DELETE", f"/jobs/{job['id']}")


class Jobs:
    """The jobs of one view. They go on while another view is open, until their settings change.

    `wanted` gives the requests that the tab's present settings call for.
    """

    def __init__(
        self, session: Session, view: str, wanted: Callable[[], list[Fields]], route: str = "/jobs"
    ) -> None:
        self._route = route
        self._session, self._view, self._wanted = session, view, wanted
        self.requests: list[Fields] = []
        self.all: list[Job] = []

    @property
    def progress(self) -> float:
        return float(sum(job["progress"] for job in self.all) / max(len(self.all), 1))

    def _button(self) -> Control:
        if any(map(is_going, self.all)):
            return button("Stop", self._stop, name="run")
        is_complete = all(job["status"] == "done" for job in self.all)
        return button("Run again", self._run_again, name="run", disabled=is_complete)

    def controls(self, status: str) -> list[Control | Markup]:
        """A button to stop or repeat the jobs, their progress, and why any of them failed."""
        if self.all and all(job["status"] == "queued" for job in self.all):
            status += " Jobs run one at a time."
        bar = parts.progress(self.progress) if any(map(is_going, self.all)) else Markup()
        return [self._button(), html(bar + parts.hint(status), "grow low"), *self._problems()]

    def _problems(self) -> list[Markup]:
        details = dict.fromkeys(job["detail"] for job in self.all if job["detail"])
        return [parts.problem(self._session.in_screen_words(text)) for text in details]

    async def start(self) -> None:
        """Start the wanted jobs, unless they are the ones that it has."""
        requests = self._wanted()
        if requests != self.requests:
            self.requests = []  # the old jobs stop, even if the new ones are refused
            await self._stop()
            self.all = []
            jobs = [
                await self._session.api.call("POST", self._route, json=each) for each in requests
            ]
            self.requests = requests
            self.all = [job | {"asked": datetime.now(UTC)} for job in jobs]
            pn.state.execute(self._follow)

    def _run_again(self, _: Any) -> None:
        self.requests = []
        self._session.announce()

    async def _stop(self, _: Any = None) -> None:
        for job in self.all:
            await cancel(self._session.api, job)

    async def _follow(self) -> None:
        session, jobs = self._session, self.all
        while going := [job for job in jobs if is_going(job)]:
            await asyncio.sleep(_POLL_SECONDS)
            if jobs is not self.all:
                return
            is_seen = session.selection.look.view == self._view
            if session.closed or (not is_seen and self._wanted() != self.requests):
                self.requests = []
                await self._stop()
                return
            changes = [await refresh(session.api, job) for job in going]
            if any(changes) and session.selection.look.view == self._view:
                session.announce()
