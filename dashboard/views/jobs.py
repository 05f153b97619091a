"""Following the service's jobs, for the views that start them."""

import asyncio
from contextlib import suppress
from typing import Any, TypeAlias

import panel as pn
from markupsafe import Markup

from ...errors import TangentscopeError
from .. import parts
from ..client import Api, ApiError, Fields
from ..session import Session
from ..widgets import Control, button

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
    """Those of one view. They start when its choices change, and stop when it is left."""

    def __init__(self, session: Session, view: str) -> None:
        self._session, self._view = session, view
        self._requests: list[Fields] = []
        self.all: list[Job] = []

    @property
    def progress(self) -> float:
        return float(sum(job["progress"] for job in self.all) / max(len(self.all), 1))

    def button(self) -> Control:
        if any(map(is_going, self.all)):
            return button("Stop", self._stop, name="run")
        is_complete = all(job["status"] == "done" for job in self.all)
        return button("Run again", self._run_again, name="run", disabled=is_complete)

    def problems(self) -> list[Markup]:
        details = dict.fromkeys(job["detail"] for job in self.all if job["detail"])
        return [parts.problem(self._session.in_screen_words(text)) for text in details]

    async def start(self, requests: list[Fields]) -> None:
        """Unless they are the ones that it has."""
        if requests != self._requests:
            self._requests = []  # the old jobs stop, even if the new ones are refused
            await self._stop()
            jobs = [await self._session.api.call("POST", "/jobs", json=each) for each in requests]
            self._requests, self.all = requests, jobs
            pn.state.execute(self._follow)

    def _run_again(self, _: Any) -> None:
        self._requests = []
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
            if session.closed or session.selection.look.view != self._view:
                self._requests = []  # nobody is looking; coming back starts them again
                await self._stop()
                return
            for job in going:
                await refresh(session.api, job)
            session.announce()
