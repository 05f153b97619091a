"""Studies: sweeps that run as jobs, with a list of those that this tab has started or opened."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
from markupsafe import Markup
from pydantic_core import to_jsonable_python

from ...diagnostics.studies.registry import STUDIES
from ...diagnostics.studies.result import StudyResult
from ...errors import RequestError, TangentscopeError
from ...plots.sheets import reworded
from ...plots.study_charts import study_sheet
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select, typed
from ..labels import as_text
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html
from .compare import metadata_of_pair, other_model
from .jobs import Job, cancel, is_going, refresh
from .study_choice import StudyChoice
from .view import MAP_LOOKS, Call, Shown, View

_POLL_SECONDS = 0.25


class Studies(View):
    title = "Studies"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._controls, self._list, self._heading = Form(), Form(), Form()
        self._plots = PlotGrid(narrowest=parts.ROOM_FOR_CURVES)
        self._jobs: dict[str, Job] = {}
        self._last_choice: StudyChoice | None = None
        self._starting = asyncio.Lock()
        self.layout = parts.column(self._controls, self._heading, self._plots.layout, self._list)

    @property
    def _choice(self) -> StudyChoice:
        if not (self._last_choice and self._last_choice.is_current):
            self._last_choice = StudyChoice(self.session)
        return self._last_choice

    def unused(self) -> frozenset[str]:
        study = self._choice.study
        unused = {"contexts", "shown", *MAP_LOOKS, "modes" if study == "gains" else "log_gains"}
        return frozenset(unused | self._choice.swept(study))

    def implied(self) -> Fields:
        return self._choice.implied()

    def takes_prompt(self) -> bool:
        if self._choice.study == "models":
            return any(metadata.uses_prompt for metadata in metadata_of_pair(self.session))
        return super().takes_prompt()

    def show_controls(self) -> None:
        choice = self._choice
        self._controls.write(*self._chooser(choice), self._not_offered(choice))
        rows = [each for job in reversed(self._jobs.values()) for each in self._row(job)]
        self._list.write(parts.heading("Your studies") if rows else None, *rows)

    def _chooser(self, choice: StudyChoice) -> list[Control | Markup | None]:
        session, study, plan = self.session, choice.study, choice.plan
        if not study:
            return [parts.box("info", "No study can run with this model and this solver.", "note")]
        titles = {session.named(STUDIES[name].title): name for name in choice.offered}
        sweeps = "values" in STUDIES[study].takes
        usual = session.named("the one η") if study == "parameter_sensitivity" else "the usual ones"
        problem = session.in_screen_words(plan) if isinstance(plan, str) else ""
        return [
            select(session, "study", titles, value=study, look="medium"),
            other_model(session) if study == "models" else None,
            typed(session, "values", usual, look="medium") if sweeps else None,
            typed(session, "prompts", look="medium") if self.takes_prompt() else None,
            button("Run", self._start, "main"),
            parts.problem(problem) if problem else None,
        ]

    def _not_offered(self, choice: StudyChoice) -> Markup:
        """Why some studies are not offered. Those of another architecture go without saying."""
        titles = defaultdict(list)
        for name, why in choice.refused.items():
            if not STUDIES[name].needs_decoder:
                titles[self.session.in_screen_words(why)].append(
                    f"“{self.session.named(STUDIES[name].title)}”"
                )
        return Markup().join(
            parts.hint(f"Not offered, {', '.join(names)}: {why}.") for why, names in titles.items()
        )

    def _row(self, job: Job) -> list[Control]:
        request = dict(job["request"])
        title = self.session.named(STUDIES[request.pop("study")].title)
        labels = self.session.labels | {"eta": "η", "contexts": "Prompts", "models": "Models"}
        about = " · ".join(
            f"{labels.get(name, name.replace('_', ' ').capitalize())}: {as_text(value)}"
            for name, value in request.items()
        )
        text = parts.paragraph(f"{title}: {job['status']}") + parts.hint(self.session.named(about))
        label, act = ("Cancel", self._cancel) if is_going(job) else ("Show", self._open)
        return [
            html(text, "most"),
            button(label, partial(act, job), name=job["id"], spoken=f"{label} {title}"),
        ]

    def _is_as_chosen(self, job: Job) -> bool:
        try:
            return bool(to_jsonable_python(self._choice.request()) == job["request"])
        except TangentscopeError:
            return False

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        if (job_id := selection.look.job) and job_id not in self._jobs:
            self._draw()  # another job's result must not stand beside this one's error
            job = await self.session.api.call("GET", f"/jobs/{job_id}")
            if job["request"]["study"] not in STUDIES:
                raise RequestError(f"this job is no study; read it with `GET /jobs/{job_id}`")
            self._add(job)
        return self._draw

    async def _start(self, _: Any) -> None:
        # In either case the problem already stands beside its control.
        if isinstance(self._choice.plan, str) or self.session.refusals:
            return
        async with self._starting:
            same = (job for job in self._jobs.values() if is_going(job) and self._is_as_chosen(job))
            try:
                job = next(same, None) or await self.session.api.call(
                    "POST", "/jobs", json=self._choice.request()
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
        """Show a job, with its settings in the sidebar."""
        fields, look = dict(job["request"]), self.session.selection.look
        model, other = fields.pop("models", None) or (fields.get("model"), None)
        fields |= {"prompts": fields.pop("contexts", None), "model": model, "other": other}
        self.session.go_to(
            fields | {"view": look.view, "job": job["id"]} | self.session.selection.lasting()
        )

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
        above += (
            [parts.problem(self.session.in_screen_words(job["detail"]))] if job["detail"] else []
        )
        if not self._is_as_chosen(job):
            note = "This study was run with other settings than those that are chosen now."
            above += [html(parts.box("warning", note, "note"), "most")]
            above += [button("Show its settings", partial(self._open, job))]
        if job["result"]:
            result = StudyResult.model_validate(job["result"])
            sheet = study_sheet(result, log_gains=look.log_gains)
            sheet = reworded(sheet, self.session.named)
            above.append(parts.heading(sheet.title))
            above += [parts.paragraph(self.session.in_screen_words(note)) for note in result.notes]
            charts = [chart for row in sheet.charts for chart in row]
            self.shown = Shown(sheet, [Call("jobs", job["request"])], result)
        self._heading.write(*above)
        self._plots.show(charts)
