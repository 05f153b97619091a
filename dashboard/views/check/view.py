"""The view that puts the parts of a check together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....diagnostics.assessment.card import Assessment
from ....plots.assessment_charts import assessment_sheet, explaining
from ....rest.checks import SCRIPT, CheckRequest, DataSummary, Uploads
from ... import parts, snippets
from ...browser import Form
from ...client import ApiError, Fields
from ...selection import Selection
from ...session import Session
from ...widgets import Control, button, html
from ..card_panel import CardPanel
from ..jobs import Job, Jobs, is_going, status_of
from ..view import Call, Shown, View
from .answers import Answer
from .cure import Cure
from .frame_audit import FrameAudit
from .player import Player
from .reading import Reading
from .sources import Sources, choose

_LEAD = "Give your test data and your model, and see what the model is good for."


class Check(View):
    title = "Check a model"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._summary = Answer(session, DataSummary.model_validate)
        self._jobs = Jobs(session, "check", self._wanted, "/checks")
        self._drawn_job: Job | None = None
        # The files that there were when the data was last found missing.
        self._was_lost: Uploads | None = None
        self._sources = sources = Sources(session)
        self._reading, self._panel = Reading(session, sources), CardPanel(session, _without_the_run)
        self._player, self._audit, self._cure = Player(session), FrameAudit(session), Cure(session)
        self._status = Form()
        lead = Form(html(parts.paragraph(_LEAD), "lead"), button("Try a sample", self._try_sample))
        self.layout = parts.column(
            lead,
            sources.layout,
            sources.advice,
            self._reading.layout,
            self._status,
            self._panel.top,
            self._cure.form,
            self._player.top,
            self._audit.layout,
            self._player.table,
            self._panel.bottom,
            sources.files,
        )

    def sidebar(self) -> list[Control]:
        return []

    async def _try_sample(self, _: Any) -> None:
        session = self.session
        try:
            data, model = await session.api.call("POST", "/uploads/sample")
            await session.read_catalog()
        except ApiError as error:
            session.complain(str(error))
            return
        fields = dict.fromkeys(CheckRequest.model_fields)
        choose(session, **fields | {"data": data["id"], "onnx": model["id"]})

    def _wanted(self) -> list[Fields]:
        """The card's job, once there is a model and the data could be read."""
        selection = self.session.selection
        is_read = selection.check.data == SCRIPT or self._summary.value is not None
        return [selection.check_fields] if is_read and selection.check.has_model else []

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        check = selection.check
        if check.data and check.data != SCRIPT:
            error = self._summary.error
            if error and error.status == 404 and self._was_lost != self.session.uploads:
                self._was_lost = self.session.uploads  # the file may be back
                self._summary.forget()
            options = check.data_options.model_dump(exclude_none=True)
            self._summary.ask("GET", f"/uploads/{check.data}/data", params=options)
        else:
            self._summary.forget()
        await self._jobs.start()
        await self._cure.start()
        return self._draw

    def show_controls(self) -> None:
        check, summary, script = (
            self.session.selection.check,
            self._summary,
            self.session.uploads.script,
        )
        status = summary.value.text if summary.value else ""
        if summary.is_awaited:
            status = "Reading…"
        elif check.data == SCRIPT and script:
            status = f"{script.data}."
        self._sources.show(check, summary.value, status)
        if self._drawn_job and self._jobs.requests != self._wanted():
            self._clear_card()  # it is about other data, or another model

    def _draw(self) -> None:
        check, summary = self.session.selection.check, self._summary
        self.show_controls()
        is_unfolded = self._sources.shows_reading or not check.has_model or summary.error
        if check.data and check.data != SCRIPT and is_unfolded:
            self._reading.show(summary.value, summary.error)
        else:
            self._reading.hide()
        job = next(iter(self._jobs.all), None)
        if job and job["result"]:
            self._status.write()
            self._draw_card(job)
            return
        self._clear_card()
        if job:
            status = "Checking the model…" if is_going(job) else f"The check has {status_of(job)}."
            self._status.write(*self._jobs.controls(status))
        else:
            self._status.write()

    def _clear_card(self) -> None:
        self.shown = self._drawn_job = None
        for part in (self._panel, self._player, self._audit, self._cure):
            part.clear()

    def _script(self, request: Fields) -> str:
        check = CheckRequest(**request)
        if read := self._summary.value:
            cases = read.options.cases if (read.options.cases or 0) < read.count else None
            check = check.model_copy(update={"kind": read.options.kind, "cases": cases})
        return snippets.python_of_a_check(check, self.session.uploads)

    def _draw_card(self, job: Job) -> None:
        request = {name: value for name, value in job["request"].items() if name != "study"}
        if job is not self._drawn_job or not self.shown:
            card = Assessment(**job["result"])
            sheet = assessment_sheet(card)
            if card.data_file:
                sheet = replace(sheet, title=f"{sheet.title} of {card.data_file}")
            calls, script = [Call("checks", request)], self._script(request)
            self._drawn_job = job
            self.shown = Shown(sheet, calls, card, card.data_file, job["asked"], script)
        card, summary = self.shown.reply, self._summary.value
        is_steady = "stability" not in card.uses
        self._panel.show(self.shown)
        self._cure.show(card)
        audit = self._audit.button(lambda: self._player.place, is_steady=is_steady)
        buttons = [] if "predictions" in request else [audit]
        self._player.show(card, request, summary.channel_names if summary else [], *buttons)
        self._audit.show(request, card.axis_names, is_steady=is_steady)


def _without_the_run(card: Assessment) -> Any:
    """The charts of each use, but for the worst run's fields, which the player shows."""
    return explaining(card.model_copy(update={"shown": None, "worst_output": None}))
