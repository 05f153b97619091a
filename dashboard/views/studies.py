"""Studies: sweeps that run as jobs, with progress and a way to stop them."""

import asyncio
from collections.abc import Callable
from typing import Any

import panel as pn
import panel_material_ui as pmui

from ...diagnostics.request import MAX_CONTEXTS
from ...diagnostics.studies.registry import STUDIES, SWEEPS
from ...diagnostics.studies.request import StudyResult
from ...errors import TangentscopeError
from ...plots.study_charts import study_sheet
from .. import parts
from ..client import ApiError, Fields
from ..fields import COMPACT, Field, select
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from .compare import OtherModel, pair
from .view import Call, Shown, View

_POLL_SECONDS = 0.25


class Studies(View):
    title = "Studies"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._study = Field.of(session, "study", select("Study"))
        self._study.widget.param.update(sizing_mode="fixed", width=270)
        prompts = pmui.IntInput(label="Prompts", start=1, end=MAX_CONTEXTS, value=5, **COMPACT)
        prompts.param.update(sizing_mode="fixed", width=110)
        self._prompts, self._other = Field.of(session, "prompts", prompts), OtherModel(session)
        self._run = pmui.Button(label="Run", on_click=self._start, margin=8)
        self._cancel = pmui.Button(
            label="Cancel", on_click=self._stop, variant="outlined", visible=False, margin=8
        )
        self._status = parts.html(parts.hint("A study takes its other settings from the sidebar."))
        self._heading, self._plots = parts.html(), PlotGrid()
        self._followed: str | None = None
        self._finished: dict[str, Any] | None = None
        self.layout = parts.column(
            parts.row(self._study.widget, self._other.widget, prompts, self._run, self._cancel),
            self._status,
            self._heading,
            self._plots.layout,
        )

    def show_controls(self) -> None:
        look, card = self.session.selection.look, self.session.card
        decodes = card and card.has_decoder
        offered = [name for name, study in SWEEPS.items() if decodes or not study.needs_decoder]
        self._study.choose(
            look.study, {STUDIES[name].title: name for name in (*offered, look.study)}
        )
        self._prompts.show(look.prompts)
        self._other.refresh(look.study == "models")

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        if (job := selection.look.job) and job != self._followed:
            self._followed = job
            pn.state.execute(self._follow)
        return self._draw

    async def _start(self, _: Any) -> None:
        session = self.session
        look = session.selection.look
        request: Fields = session.selection.fields | {"study": look.study, "contexts": look.prompts}
        try:
            if look.study == "models":
                request = request | {"models": pair(session)}
                request.pop("model", None)
            job = await session.api.call("POST", "/jobs", json=request)
        except TangentscopeError as error:
            self._end(parts.problem(str(error)))
            return
        with pn.io.hold():
            session.change(job=job["id"])

    async def _stop(self, _: Any) -> None:
        try:
            await self.session.api.call("DELETE", f"/jobs/{self._followed}")
        except ApiError as error:
            with pn.io.hold():
                parts.write(self._status, parts.problem(str(error)))

    async def _follow(self) -> None:
        job_id = self._followed
        while job_id == self._followed and not self.session.closed:
            try:
                job = await self.session.api.call("GET", f"/jobs/{job_id}")
            except ApiError as error:
                self._end(parts.problem(str(error)))
                if error.status != 503:
                    return
            else:
                with pn.io.hold():
                    if not self._show_progress(job):
                        return
            await asyncio.sleep(_POLL_SECONDS)

    def _show_progress(self, job: dict[str, Any]) -> bool:
        """Whether the job is still to end."""
        going = job["status"] in ("queued", "running")
        self._show_buttons(going=going)
        text = f"{job['status'].capitalize()}: {job['steps_done']} of {job['steps']} steps."
        detail = [parts.problem(job["detail"])] if job["detail"] else []
        parts.write(self._status, parts.progress(job["progress"]), parts.hint(text), *detail)
        if job["result"]:
            self._finished = job
            self.session.announce()  # the page then draws it
        return going

    def _show_buttons(self, *, going: bool) -> None:
        """Hidden and not disabled: a link to a running study changes them while they mount."""
        self._run.visible, self._cancel.visible = not going, going

    def _draw(self) -> None:
        if not (job := self._finished):
            return
        result = StudyResult.model_validate(job["result"])
        sheet = study_sheet(result, log_gains=self.session.selection.look.log_gains)
        parts.write(self._heading, parts.heading(sheet.title))
        self._plots.show([chart for charts in sheet.charts for chart in charts])
        self.shown = Shown(sheet, [Call("jobs", job["request"])], result)

    def _end(self, message: Any) -> None:
        with pn.io.hold():
            self._show_buttons(going=False)
            parts.write(self._status, message)
