"""Assess: what the model is good for, against the equation or against uploaded runs."""

from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from ...diagnostics.assessment.card import Assessment, Use
from ...formats.store import StoredState
from ...plots.assessment_charts import assessment_sheet, explaining
from .. import parts
from ..browser import Form
from ..client import Fields
from ..fields import select, typed
from ..live import PlotGrid
from ..selection import Selection
from ..session import Session
from ..widgets import button, html
from .jobs import Jobs, status_of
from .view import MAP_LOOKS, Call, Shown, View

_WORST_FIRST = ("poor", "fair", "good", None)
# Runs bring their own states, and stand in for the solver.
_OF_A_SOLVER = frozenset({"base", "states", "truth", "corruption", "corruption_kind", "bandwidth"})
_NEVER_USED = frozenset({"modes", "shown", "varied", "contexts"})


class Assess(View):
    title = "Assess"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._controls, self._card, self._heading, self._notes = (Form() for _ in range(4))
        self._plots, self._jobs = PlotGrid(2), Jobs(session, "assess")
        self.layout = parts.column(
            self._controls, self._card, self._heading, self._plots.layout, self._notes
        )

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
        return {"states": 8} if not fields.keys() & {"base", "states", "inputs"} else {}

    def _request(self, selection: Selection) -> Fields:
        look, card = selection.look, self.session.metadata
        fields = self.implied() | {
            k: v for k, v in selection.fields.items() if k not in _NEVER_USED
        }
        if look.runs and self._steps_in_time:
            dropped = self.unused() | ({"equation"} if card and card.source == "code" else set())
            fields = {k: v for k, v in fields.items() if k not in dropped} | {"data": look.runs}
            fields |= {"model": card.name} if card else {}
        own = {"steps": look.steps, "free_steps": look.free_steps} if self._steps_in_time else {}
        return fields | {"study": "assess"} | {k: v for k, v in own.items() if v}

    def _holds_runs(self, state: StoredState) -> bool:
        """Runs that were stored as a plain stack show by an axis more than a state has."""
        if state.runs:
            return self.session.fits(state.shape[1:])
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
            jobs.button(),
            html(parts.progress(jobs.progress) + parts.hint(state), "grow"),
            *jobs.problems(),
            parts.hint("To compare with runs of your own, upload them in the tab “Your state”.")
            if self._steps_in_time and not runs
            else None,
        )

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        if not selection.look.runs:
            self.session.check_inputs()
        await self._jobs.start([self._request(selection)])
        return partial(self._draw, selection)

    def _draw(self, selection: Selection) -> None:
        session, job = self.session, next(iter(self._jobs.all), None)
        self.show_controls()
        if not (job and job["result"]):
            for form in (self._card, self._heading, self._notes):
                form.write()
            self._plots.show([])
            self.shown = None
            return
        card = Assessment(**job["result"])
        charts = explaining(card)
        worst = min(card.uses, key=lambda name: _WORST_FIRST.index(card.uses[name].grade))
        chosen = selection.look.use if selection.look.use in card.uses else worst
        rows = [
            (
                html(self._described(name, use), "most"),
                button(
                    f"Plot the {name}",
                    partial(self._choose, name),
                    "main" if name == chosen else "",
                    disabled=not charts[name],
                ),
            )
            for name, use in card.uses.items()
        ]
        title = session.named(f"{card.title} {job['request'].get('data', '')}".strip())
        self._card.write(
            parts.hint(f"{title}. {card.opening}"),
            *(part for row in rows for part in row),
            parts.paragraph(" ".join(card.trust)) if card.trust else None,
        )
        self._heading.write(
            parts.heading(f"What explains the {chosen}") if charts[chosen] else None
        )
        self._plots.show(charts[chosen])
        self._notes.write(*(parts.paragraph(session.in_screen_words(note)) for note in card.notes))
        self.shown = Shown(assessment_sheet(card), [Call("jobs", job["request"])], card)

    def _choose(self, name: str, _: object) -> None:
        self.session.change(use=name)

    def _described(self, name: str, use: Use) -> Markup:
        in_words = self.session.in_screen_words
        text = " ".join(
            filter(None, [in_words(use.text), use.cause and f"Why: {in_words(use.cause)}"])
        )
        if step := use.next_step:
            text += f" Next, in Python: `{step}`" if "ts." in step else f" Next: {step}"
        return parts.graded(name, use.grade, text)
