"""Rollout: the model and the truth over many steps, drawn as the jobs get on."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn

from ...diagnostics.studies.request import StudyResult
from ...plots import rollout_charts
from ...plots.charts import Sheet, in_rows
from ...plots.study_charts import curves, study_title
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import slider, typed
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import button, html
from .jobs import Job, cancel, is_going, refresh
from .view import MAP_LOOKS, Call, Shown, View

_POLL_SECONDS = 0.4


def requests_for(selection: Selection, dimensions: int) -> list[Fields]:
    """The quick ones first. A plane costs far more for each step than a line."""
    steps = selection.look.steps or (50 if dimensions == 1 else 20)
    own: dict[str, Fields] = {
        "rollout": {"steps": steps},
        "adjoint": {"steps": min(steps, 50 if dimensions == 1 else 4)},
        "lyapunov": {"steps": max(steps, 300)}
        if dimensions == 1
        else {"steps": steps, "exponents": 4},
    }
    return [selection.fields | {"study": name} | fields for name, fields in own.items()]


class Rollout(View):
    title = "Rollout"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._verdict, self._controls, self._frame, self._notes = (Form() for _ in range(4))
        self._runs, self._curves = PlotGrid(), PlotGrid()
        self._requests: list[Fields] = []
        self._jobs: list[Job] = []
        plots = self._runs.layout, self._curves.layout
        self.layout = parts.column(self._verdict, self._controls, self._frame, *plots, self._notes)

    def unused(self) -> frozenset[str]:
        return MAP_LOOKS | {"log_gains"}

    def show_controls(self) -> None:
        session, jobs = self.session, self._jobs
        steps = requests_for(session.selection, session.grid.dimensions)[0]["steps"]
        states = ", ".join(f"{job['request']['study']} {job['status']}" for job in jobs)
        done = sum(job["progress"] for job in jobs) / max(len(jobs), 1)
        self._controls.write(
            typed(session, "steps", value=steps, look="narrow"),
            button("Stop", self._stop, disabled=not any(map(is_going, jobs))),
            html(
                parts.progress(done) + parts.hint(f"{states.capitalize() or 'Starting'}."), "grow"
            ),
            *(parts.problem(text) for text in {job["detail"] for job in jobs} if text),
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        requests = requests_for(selection, self.session.grid.dimensions)
        if requests != self._requests:
            await self._stop()
            jobs = [await self.session.api.call("POST", "/jobs", json=each) for each in requests]
            self._requests, self._jobs = requests, jobs
            pn.state.execute(self._follow)
        return partial(self._draw, selection)

    async def _stop(self, _: Any = None) -> None:
        for job in self._jobs:
            await cancel(self.session.api, job)

    async def _follow(self) -> None:
        jobs = self._jobs
        while going := [job for job in jobs if is_going(job)]:
            await asyncio.sleep(_POLL_SECONDS)
            if jobs is not self._jobs:
                return
            if self.session.closed or self.session.selection.look.view != "rollout":
                self._requests = []  # nobody is looking; coming back starts them again
                await self._stop()
                return
            for job in going:
                await refresh(self.session.api, job)
            self.session.announce()

    def _draw(self, selection: Selection) -> None:
        look, jobs = selection.look, self._jobs
        results = [
            StudyResult(**found) for job in jobs if (found := job["result"] or job["partial"])
        ]
        self.show_controls()
        if not (results and (frames := (rollout := results[0]).fields)):
            text = "Running…" if any(map(is_going, jobs)) else "No result."
            self._verdict.write(parts.box("info verdict", text, "rollout"))
            self._notes.write()
            self._frame.write()
            self._runs.show([])
            self._curves.show([])
            self.shown = None
            return
        verdict, *notes = (note for result in results for note in result.notes)
        lasted = (
            rollout.summary["valid_steps"] == len(rollout.rows)
            and not rollout.summary["blew_up_at"]
        )
        severity = "info" if lasted else "warning"
        title = study_title(rollout)
        self._verdict.write(
            parts.box(f"{severity} verdict", verdict, "rollout") + parts.hint(f"{title}.")
        )
        self._notes.write(*map(parts.paragraph, dict.fromkeys(notes)))
        last = len(frames.step) - 1
        frame = min(
            rollout_charts.last_valid_frame(rollout) if look.frame is None else look.frame, last
        )
        position = slider(self.session, "frame", range(last + 1), value=frame, drawn=selection)
        self._frame.write(position if len(frames.axes) > 1 else None)
        runs = rollout_charts.runs(rollout, look.channel, frame)
        charts = [chart for result in results for chart in curves(result)]
        self._runs.show(runs)
        self._curves.show(charts)
        sheet = Sheet(title, [runs, *in_rows(charts)])
        self.shown = Shown(sheet, [Call("jobs", fields) for fields in self._requests], results)
