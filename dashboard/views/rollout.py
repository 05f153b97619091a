"""Rollout: the model and the truth over many steps, drawn as the jobs get on."""

import re
from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from ...diagnostics.studies.result import StudyResult
from ...errors import RequestError
from ...plots import rollout_charts
from ...plots.audit_charts import titled
from ...plots.charts import Chart, Sheet, in_rows
from ...plots.study_charts import curves, study_title
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import slider, typed
from ..labels import counted
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from .jobs import Job, Jobs, is_going, status_of
from .view import MAP_LOOKS, Call, Shown, View

_NAMES = {"rollout": "rollout", "adjoint": "adjoint", "lyapunov": "Lyapunov run"}


def requests_for(selection: Selection, dimensions: int) -> list[Fields]:
    """The three jobs, the quick ones first. A plane costs far more for each step than a line."""
    steps = selection.look.steps or (50 if dimensions == 1 else 20)
    own: dict[str, Fields] = {
        "rollout": {"steps": steps},
        "adjoint": {"steps": min(steps, 50 if dimensions == 1 else 4)},
        "lyapunov": {"steps": max(steps, 300)}
        if dimensions == 1
        else {"steps": steps, "exponents": 4},
    }
    shared = {name: value for name, value in selection.fields.items() if name != "modes"}
    return [shared | {"study": name} | fields for name, fields in own.items()]


def _cost(session: Session) -> int:
    """The cost of a step, as a number of dimensions. A mesh costs as much as a plane."""
    return 2 if session.basis == "laplacian" else session.grid.dimensions


def result_of(job: Job) -> StudyResult | None:
    """A job's result. An unfinished one says so in its notes and summary, and so in exports."""
    if job["result"] or not job["partial"]:
        return job["result"] and StudyResult(**job["result"])
    result = StudyResult(**job["partial"])
    first, *others = result.notes or [""]
    so_far = re.sub(r"\ball (?=\d)", "the first ", first)
    notes = [f"Partial result, {_how_far(job, result)}. {so_far}".strip(), *others]
    return result.model_copy(update={"notes": notes, "summary": result.summary | {"partial": 1}})


def _how_far(job: Job, result: StudyResult) -> str:
    state = "still running" if is_going(job) else status_of(job)
    if result.study == "rollout":
        return f"{state} at step {len(result.rows):,} of {job['request']['steps']:,}"
    return f"{state} at about {job['progress']:.0%} of the {_NAMES[result.study]}"


class Rollout(View):
    title = "Rollout"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._verdict, self._controls, self._frame, self._notes = (Form() for _ in range(4))
        self._runs, self._curves = PlotGrid(), PlotGrid(narrowest=parts.ROOM_FOR_CURVES)
        self._jobs = Jobs(
            session, "rollout", lambda: requests_for(session.selection, _cost(session))
        )
        plots = self._runs.layout, self._curves.layout
        self.layout = parts.column(self._verdict, self._controls, self._frame, *plots, self._notes)

    def unused(self) -> frozenset[str]:
        return MAP_LOOKS | {"log_gains", "modes"}

    def implied(self) -> Fields:
        return {"shown": 0}

    def show_controls(self) -> None:
        session, jobs = self.session, self._jobs.all
        steps = requests_for(session.selection, _cost(session))[0]["steps"]
        states = "; ".join(
            f"{_NAMES[job['request']['study']]} of {counted(job['request']['steps'], 'step')}: "
            + status_of(job)
            for job in jobs
        )
        self._controls.write(
            typed(session, "steps", value=steps, look="narrow"),
            *self._jobs.controls(states and f"The {states}."),
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        self.session.check_inputs()
        if not self.session.steps_in_time:
            raise RequestError("this is a steady problem, so there are no steps to roll out")
        await self._jobs.start()
        return partial(self._draw, selection)

    def _draw(self, selection: Selection) -> None:
        session, look = self.session, selection.look
        found = [(job, result) for job in self._jobs.all if (result := result_of(job))]
        results = [result for _, result in found]
        self.show_controls()
        if not (results and (frames := (rollout := results[0]).fields)):
            text = "Running…" if any(map(is_going, self._jobs.all)) else "No result."
            self._verdict.write(parts.verdict("info", text, ""))
            self._notes.write()
            self._frame.write()
            self._runs.show([])
            self._curves.show([])
            self.shown = None
            return
        title = session.named(study_title(rollout))
        if rollout.fixed.get("states"):
            title += f" (pictures show state {rollout.fixed.get('shown') or 0})"
        if unfinished := [_how_far(job, result) for job, result in found if not job["result"]]:
            title += f" (partial: {'; '.join(unfinished)})"
        _, *notes = (session.in_screen_words(note) for each in results for note in each.notes)
        self._verdict.write(_verdict(rollout) + parts.hint(f"{title}."))
        self._notes.write(*map(parts.paragraph, dict.fromkeys(notes)))
        last = len(frames.step) - 1
        frame = min(
            rollout_charts.last_valid_frame(rollout) if look.frame is None else look.frame, last
        )
        position = slider(session, "frame", range(last + 1), value=frame, drawn=selection)
        self._frame.write(position if rollout_charts.shows_one_frame(rollout) else None)
        runs = _marked(rollout, rollout_charts.runs(rollout, look.channel, frame))
        charts = [chart for result in results for chart in _marked(result, curves(result))]
        self._runs.show(runs)
        self._curves.show(charts)
        calls = [Call("jobs", job["request"]) for job, _ in found]
        self.shown = Shown(Sheet(title, [runs, *in_rows(charts)]), calls, results)


def _marked(result: StudyResult, charts: list[Chart]) -> list[Chart]:
    return titled(charts, "partial") if result.summary.get("partial") else charts


def _verdict(rollout: StudyResult) -> Markup:
    """How long the run holds, in steps and in time."""
    summary, details = rollout.summary, rollout.notes[0]
    valid, horizon = round(summary["valid_steps"] or 0), rollout.fixed["horizon"]
    if valid:
        details += f" That is until t = {valid * horizon:g}, since a step takes {horizon:g}."
    if summary.get("partial"):
        return parts.verdict("warning", "This run is not complete.", details)
    if summary["blew_up_at"]:
        return parts.verdict("error", "The model's run blows up.", details)
    if valid == len(rollout.rows):
        return parts.verdict("info", "The model follows the truth to the end.", details)
    if not valid:
        return parts.verdict("error", "The model is off from its first step.", details)
    sentence = f"The model leaves the truth after {counted(valid, 'step')}."
    return parts.verdict("warning", sentence, details)
