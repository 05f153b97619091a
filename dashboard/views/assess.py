"""Assess: what the model is good for, against the equation or against uploaded runs."""

from collections.abc import Callable
from dataclasses import replace

from ...diagnostics.assessment.card import Assessment
from ...formats.store import StoredState
from ...plots.assessment_charts import assessment_sheet
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select, typed
from ..selection import Selection
from ..session import Session
from .card_panel import CardPanel
from .jobs import Job, Jobs, status_of
from .view import MAP_LOOKS, Call, Shown, View

# Runs bring their own states, and stand in for the solver.
_OF_A_SOLVER = frozenset({"base", "states", "truth", "corruption", "corruption_kind", "bandwidth"})
_NEVER_USED = frozenset({"modes", "shown", "varied", "contexts"})


class Assess(View):
    title = "Assess"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._controls, self._panel = Form(), CardPanel(session)
        self._jobs = Jobs(session, "assess", lambda: [self._request(session.selection)])
        self.layout = parts.column(self._controls, self._panel.top, self._panel.bottom)

    @property
    def _steps_in_time(self) -> bool:
        resolved = self.session.resolved
        return bool(not resolved or resolved.horizon)

    def unused(self) -> frozenset[str]:
        always = MAP_LOOKS | _NEVER_USED | {"log_gains", "channel"}
        if not self.session.selection.look.runs:
            return always
        return always | _OF_A_SOLVER | ({"eta"} if self._ignores_eta else set())

    @property
    def _ignores_eta(self) -> bool:
        return not (self.session.metadata and self.session.metadata.takes_eta)

    def implied(self) -> Fields:
        fields = self.session.selection.fields
        if fields.keys() & {"base", "states", "inputs"}:
            return {}
        return self.session.first_input or {"states": 8}

    def _request(self, selection: Selection) -> Fields:
        look, metadata = selection.look, self.session.metadata
        fields = self.implied() | {
            k: v for k, v in selection.fields.items() if k not in _NEVER_USED
        }
        if look.runs and self._steps_in_time:
            is_own = metadata and (metadata.source == "code" or not metadata.equation)
            dropped = self.unused() | ({"equation"} if is_own else set())
            fields = {k: v for k, v in fields.items() if k not in dropped} | {"data": look.runs}
            fields |= {"model": metadata.name} if metadata else {}
        own = {"steps": look.steps, "free_steps": look.free_steps} if self._steps_in_time else {}
        return fields | {"study": "assess"} | {k: v for k, v in own.items() if v}

    def _holds_runs(self, state: StoredState) -> bool:
        """Whether it holds runs. Those stored as a plain stack have an axis more than a state."""
        if state.runs:
            return True
        return bool(state.count) and len(state.shape) > len(self.session.grid.state_shape)

    def show_controls(self) -> None:
        session, jobs = self.session, self._jobs
        truth = "Your solver" if session.truth else "The equation"
        runs = {
            f"{state.name} ({state.id[:6]})": state.id
            for state in session.stored.values()
            if self._holds_runs(state)
        }
        state = "".join(f"The assessment is {status_of(job)}." for job in jobs.all)
        of_runs = [
            select(session, "runs", {truth: "", **runs}, look="medium"),
            typed(session, "steps", "50", look="narrow"),
            typed(session, "free_steps", "1000", look="narrow"),
        ]
        self._controls.write(
            *(of_runs if self._steps_in_time else ()),
            *jobs.controls(state),
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        if not selection.look.runs:
            self.session.check_inputs()
        await self._jobs.start()
        return self._draw

    def _draw(self) -> None:
        self.show_controls()
        job = next(iter(self._jobs.all), None)
        self.shown = self._shown_of(job) if job and job["result"] else None
        if self.shown:
            self._panel.show(self.shown)
        else:
            self._panel.clear()

    def _shown_of(self, job: Job) -> Shown:
        card, runs = (
            Assessment(**job["result"]),
            self.session.stored.get(job["request"].get("data")),
        )
        sheet = assessment_sheet(card)
        if runs:
            sheet = replace(
                sheet, title=sheet.title.replace(card.title, f"{card.title} “{runs.name}”")
            )
        calls = [Call("jobs", job["request"])]
        return Shown(sheet, calls, card, runs.name if runs else "", job["asked"])
