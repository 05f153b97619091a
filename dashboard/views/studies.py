"""Studies: sweeps that run as jobs, with a list of those that this tab has started or opened."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
from pydantic_core import to_jsonable_python

from ...diagnostics.studies.registry import STUDIES, SWEEPS
from ...diagnostics.studies.request import StudyResult
from ...errors import TangentscopeError
from ...plots.study_charts import study_sheet
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select, typed
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html
from .compare import other_model, pair
from .jobs import Job, cancel, is_going, refresh
from .view import MAP_LOOKS, Call, Shown, View

_POLL_SECONDS = 0.25
# The fields that each study sets by itself.
_SWEPT = {
    "eta": {"eta"},
    "gains": {"eta"},
    "models": {"eta"},
    "parameter_sensitivity": {"eta"},
    "corruption": {"corruption"},
    "demos": {"demos"},
    "preconditioners": {"preconditioner"},
    "diversity": {"eta", "bandwidth"},
}
_OF_THE_PROMPT = ("corruption", "demos")


class Studies(View):
    title = "Studies"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._controls, self._list, self._heading = Form(), Form(), Form()
        self._plots = PlotGrid()
        self._jobs: dict[str, Job] = {}
        self._starting = asyncio.Lock()
        self.layout = parts.column(self._controls, self._heading, self._plots.layout, self._list)

    def unused(self) -> frozenset[str]:
        study, equation = self.session.selection.look.study, self.session.equation
        unused = {"contexts", *MAP_LOOKS, "modes" if study == "gains" else "log_gains"}
        unused |= _SWEPT.get(study, set())
        if equation and equation.parameter.is_vector and study != "diversity":
            unused.discard("eta")  # the sweep follows its direction
        return frozenset(unused)

    def show_controls(self) -> None:
        session, look, card = self.session, self.session.selection.look, self.session.card
        prompted = not card or card.uses_prompt
        offered = [
            name
            for name, study in SWEEPS.items()
            if (card and card.has_decoder) or not study.needs_decoder
            if prompted or name not in _OF_THE_PROMPT
        ]
        self._controls.write(
            select(
                session, "study", {STUDIES[name].title: name for name in offered}, look="medium"
            ),
            other_model(session) if look.study == "models" else None,
            typed(session, "prompts", look="medium") if prompted else None,
            button("Run", self._start, "main"),
        )
        rows = [each for job in reversed(self._jobs.values()) for each in self._row(job)]
        self._list.write(parts.heading("Your studies") if rows else None, *rows)

    def _row(self, job: Job) -> list[Control]:
        request = dict(job["request"])
        title = STUDIES[request.pop("study")].title
        about = ", ".join(f"{name} {value}" for name, value in request.items())
        text = parts.paragraph(f"{title}: {job['status']}") + parts.hint(about)
        label, act = ("Cancel", self._cancel) if is_going(job) else ("Show", self._open)
        return [
            html(text, "most"),
            button(label, partial(act, job), name=job["id"], spoken=f"{label} {title}"),
        ]

    def _request(self) -> Fields:
        session, look = self.session, self.session.selection.look
        unused = self.unused()
        request = {k: v for k, v in session.selection.fields.items() if k not in unused}
        if look.study == "models":
            request = request | {"models": pair(session)}
            request.pop("model", None)
        return request | {"study": look.study, "contexts": look.prompts}

    def _is_as_chosen(self, job: Job) -> bool:
        try:
            return bool(to_jsonable_python(self._request()) == job["request"])
        except TangentscopeError:
            return False

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        if (job_id := selection.look.job) and job_id not in self._jobs:
            self._draw()  # another job's result must not stand beside this one's error
            self._add(await self.session.api.call("GET", f"/jobs/{job_id}"))
        return self._draw

    async def _start(self, _: Any) -> None:
        async with self._starting:
            same = (job for job in self._jobs.values() if is_going(job) and self._is_as_chosen(job))
            try:
                job = next(same, None) or await self.session.api.call(
                    "POST", "/jobs", json=self._request()
                )
            except TangentscopeError as error:
                self.session.complain(str(error))
                return
            self._add(job)
        self.session.change(job=job["id"])

    def _add(self, job: Job) -> None:
        if job["id"] not in self._jobs:
            self._jobs[job["id"]] = job
            pn.state.execute(partial(self._follow, job))

    async def _open(self, job: Job, _: Any = None) -> None:
        """The sidebar takes the job's settings."""
        fields, look = dict(job["request"]), self.session.selection.look
        model, other = fields.pop("models", None) or (fields.get("model"), None)
        fields |= {"prompts": fields.pop("contexts", None), "model": model, "other": other}
        self.session.go_to(fields | {"view": look.view, "theme": look.theme, "job": job["id"]})

    async def _cancel(self, job: Job, _: Any) -> None:
        await cancel(self.session.api, job)

    async def _follow(self, job: Job) -> None:
        while is_going(job) and not self.session.closed:
            await asyncio.sleep(_POLL_SECONDS)
            if (
                await refresh(self.session.api, job)
                and self.session.selection.look.view == "studies"
            ):
                self.session.announce()

    def _draw(self) -> None:
        look = self.session.selection.look
        self.show_controls()
        self.shown, charts = None, []
        if not (job := self._jobs.get(look.job or "")):
            self._heading.write(parts.hint("A study takes its other settings from the sidebar."))
            self._plots.show([])
            return
        text = f"{job['status'].capitalize()}: {job['steps_done']} of {job['steps']} steps."
        above: list[Any] = [parts.progress(job["progress"]) + parts.hint(text)]
        above += [parts.problem(job["detail"])] if job["detail"] else []
        if not self._is_as_chosen(job):
            note = "This study was run with other settings than those that are chosen now."
            above += [html(parts.box("warning", note, "note"), "most")]
            above += [button("Show its settings", partial(self._open, job))]
        if job["result"]:
            result = StudyResult.model_validate(job["result"])
            sheet = study_sheet(result, log_gains=look.log_gains)
            above.append(parts.heading(sheet.title))
            charts = [chart for row in sheet.charts for chart in row]
            self.shown = Shown(sheet, [Call("jobs", job["request"])], result)
        self._heading.write(*above)
        self._plots.show(charts)
