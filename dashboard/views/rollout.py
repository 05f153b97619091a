"""Rollout: the model and the truth over many steps, drawn as the jobs get on."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import panel as pn
import panel_material_ui as pmui

from ...diagnostics.studies.request import StudyResult
from ...errors import TangentscopeError
from ...plots import rollout_charts
from ...plots.charts import Sheet, in_rows
from ...plots.study_charts import curves, study_title
from .. import parts
from ..client import ApiError, Fields
from ..fields import COMPACT, Field
from ..live import PlotGrid
from ..selection import MAX_STEPS, Selection
from ..session import Session
from .tour import lesson_hint
from .view import Call, Shown, View

_POLL_SECONDS = 0.4
_GOING = ("queued", "running")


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
        steps = pmui.IntInput(label="Steps", start=1, end=MAX_STEPS, value=50, **COMPACT)
        steps.param.update(sizing_mode="fixed", width=120)
        self._steps = Field.of(session, "steps", steps)
        time = pmui.IntSlider(label="Frame", start=0, end=1, value=0, visible=False, **COMPACT)
        self._frame = Field.of(session, "frame", time)
        self._cancel = pmui.Button(label="Stop", on_click=self._stop, variant="outlined", margin=8)
        self._verdict, self._status, self._notes = (parts.html() for _ in range(3))
        self._runs, self._curves = PlotGrid(3), PlotGrid(3)
        self._requests: list[Fields] = []
        self._jobs: list[dict[str, Any]] = []
        self.layout = parts.column(
            self._verdict,
            parts.row(steps, self._cancel, self._status),
            time,
            self._runs.layout,
            self._curves.layout,
            self._notes,
        )

    def show_controls(self) -> None:
        self._steps.show(
            requests_for(self.session.selection, self.session.grid.dimensions)[0]["steps"]
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        requests = requests_for(selection, self.session.grid.dimensions)
        if requests != self._requests:
            await self._stop()
            jobs = [await self.session.api.call("POST", "/jobs", json=each) for each in requests]
            self._requests, self._jobs = requests, jobs
            pn.state.execute(self._follow)
        return self._draw

    async def _stop(self, _: Any = None) -> None:
        for job in self._jobs:
            if job["status"] in _GOING:
                with suppress(TangentscopeError):
                    await self.session.api.call("DELETE", f"/jobs/{job['id']}")

    async def _follow(self) -> None:
        jobs = self._jobs
        while going := [job for job in jobs if job["status"] in _GOING]:
            await asyncio.sleep(_POLL_SECONDS)
            if jobs is not self._jobs:
                return
            if self.session.closed or self.session.selection.look.view != "rollout":
                self._requests = []  # nobody is looking; coming back starts them again
                await self._stop()
                return
            for job in going:
                try:
                    latest = await self.session.api.call("GET", f"/jobs/{job['id']}")
                    job |= latest | {"partial": latest["partial"] or job["partial"]}
                except ApiError as error:
                    job |= {"detail": str(error)} | (
                        {} if error.status == 503 else {"status": "failed"}
                    )
            self.session.announce()

    def _draw(self) -> None:
        look, jobs = self.session.selection.look, self._jobs
        results = [
            StudyResult(**found) for job in jobs if (found := job["result"] or job["partial"])
        ]
        self._cancel.visible = going = any(job["status"] in _GOING for job in jobs)
        states = ", ".join(f"{job['request']['study']} {job['status']}" for job in jobs)
        parts.write(
            self._status,
            parts.progress(sum(job["progress"] for job in jobs) / len(jobs)),
            parts.hint(f"{states.capitalize()}."),
            *(parts.problem(text) for text in {job["detail"] for job in jobs} if text),
        )
        if not (results and (frames := (rollout := results[0]).fields)):
            parts.write(
                self._verdict, parts.box("info", "Running…" if going else "No result.", "rollout")
            )
            parts.write(self._notes)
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
        parts.write(self._verdict, parts.box(severity, verdict, "rollout"), lesson_hint(look))
        parts.write(self._notes, *map(parts.paragraph, dict.fromkeys(notes)))
        last = len(frames.step) - 1
        frame = min(
            rollout_charts.last_valid_frame(rollout) if look.frame is None else look.frame, last
        )
        self._frame.show(frame, end=max(last, 1), visible=len(frames.axes) > 1)
        runs = rollout_charts.runs(rollout, look.channel, frame)
        charts = [chart for result in results for chart in curves(result)]
        self._runs.show(runs)
        self._curves.show(charts)
        sheet = Sheet(study_title(rollout), [runs, *in_rows(charts)])
        self.shown = Shown(sheet, [Call("jobs", fields) for fields in self._requests], results)
