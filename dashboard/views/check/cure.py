"""One click for `stabilize`: the cards before and after, and the cured file."""

import re
from functools import partial
from typing import Any

from markupsafe import Markup

from ....diagnostics.assessment.card import Assessment
from ....plots.markup import cards_side_by_side
from ....rest.checks import Cured
from ... import parts
from ...browser import Form
from ...client import Fields
from ...session import Session
from ...widgets import Control, button, html
from ..jobs import Job, Jobs, is_going, status_of
from .sources import choose

_ABOUT = (
    "`stabilize` puts a correction after each step that damps what the model lets grow. It needs "
    "no training, and it changes nothing if that would harm a grade."
)


class Cure:
    def __init__(self, session: Session) -> None:
        self._session, self.form = session, Form()
        # The check that the button was pressed for.
        self._asked: Fields | None = None
        self._jobs = Jobs(session, "check", self._wanted, "/checks/stabilize")
        self._parsed: tuple[Job, Cured] | None = None

    def _wanted(self) -> list[Fields]:
        is_current = self._asked == self._session.selection.check_fields
        return [self._asked] if self._asked and is_current else []

    async def start(self) -> None:
        """Start the job if it was asked for, and stop one that is about another check."""
        if not self._wanted():
            self._asked = None
        await self._jobs.start()

    def clear(self) -> None:
        self.form.write()

    def show(self, card: Assessment) -> None:
        if self._session.selection.check.predictions or "stability" not in card.uses:
            self.clear()
            return
        heading = parts.heading("Can it be kept stable?")
        if not (job := next(iter(self._jobs.all), None)):
            look = "main" if card.grades["stability"] in ("fair", "poor") else ""
            start = button("Stabilize", self._ask, look, name="run")
            self.form.write(heading, start, html(parts.hint(_ABOUT), "grow"))
        elif job["result"]:
            self.form.write(heading, *self._outcome(job))
        else:
            status = "Stabilizing…" if is_going(job) else f"Stabilizing has {status_of(job)}."
            self.form.write(heading, *self._jobs.controls(status))

    def _ask(self, _: Any) -> None:
        self._asked = self._session.selection.check_fields
        self._session.announce()

    def _outcome(self, job: Job) -> list[Control | Markup]:
        if not self._parsed or self._parsed[0] is not job:
            self._parsed = job, Cured(**job["result"])
        cured = self._parsed[1]
        details = _as_prose(cured.notes)
        if not cured.changed:
            return [parts.verdict("info", "The model was left as it is.", details)]
        grades = cured.before.grades["stability"], cured.after.grades["stability"]
        sentence = "The model has a correction."
        if grades[0] != grades[1] and all(grades):
            sentence = "Its stability went from {} to {}.".format(*grades)
        shown: list[Control | Markup] = [parts.verdict("info", sentence, details)]
        if file := cured.file:
            shown += [
                button(f"Download {file.name}", None, "main", href=f"uploads/{file.id}"),
                button("Check the cured file", partial(self._check_file, file.id)),
            ]
        cards = {"Before": cured.before, "After": cured.after}
        about = "Both cards are of the runs that did not choose the correction, numbered from 0."
        return [*shown, cards_side_by_side(cards, self._session.in_screen_words), parts.hint(about)]

    async def _check_file(self, upload_id: str, _: Any) -> None:
        await self._session.read_catalog()
        choose(self._session, onnx=upload_id, model=None)


def _as_prose(notes: list[str]) -> str:
    """The printed notes without their table, which the cards below show in full."""
    actions = [line.removeprefix("  - ") for line in notes if line.startswith("  - ")]
    first, *others = [line for line in notes if not re.match(r"  |.*\S {3,}\S", line)]
    opening = f"{first} {'; it '.join(actions)}." if actions else first
    return " ".join([opening, *others])
