"""Tour: settings that each teach one thing."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import parts
from ..browser import Form
from ..client import Fields
from ..selection import Selection
from ..session import Session
from ..widgets import Control, button, html
from .view import ALL_BUT_THE_SETUP, View


@dataclass(frozen=True)
class Lesson:
    title: str
    text: str
    fields: Fields


LESSONS = {
    "phase": Lesson(
        "Right gains, wrong operator",
        "Just below its trained speeds, the advection model keeps each wave's size but shifts it "
        "by the wrong distance. Set the gain error against the map error, and see the phase.",
        {"equation": "advection", "eta": 0.485},
    ),
    "bandwidth": Lesson(
        "A model that saw 8 modes",
        "It predicts a smooth state well, yet its map fades after mode 8: it never learned to move "
        "finer waves.",
        {"equation": "advection", "model": "advection-8modes"},
    ),
    "corrupted": Lesson(
        "A model trained on bad prompts",
        "Its demos never matched its queries, so it learned to ignore them. Drag the viscosity: "
        "the true map moves and the learned one stays.",
        {"equation": "burgers", "model": "burgers-corrupted", "eta": 0.04},
    ),
    "lying": Lesson(
        "A lying prompt",
        "The demos come from a far higher viscosity, and a good model believes them. Drag the "
        "corruption level back to 0, and the maps meet.",
        {"equation": "burgers", "eta": 0.008, "corruption": 1.0},
    ),
    "shock": Lesson(
        "Coupling near a shock",
        "At a sharp front one input wave excites many others, so the map fills far from its "
        "diagonal. Click a column to see that response in space.",
        {"equation": "burgers", "eta": 0.006, "base": "near_shock"},
    ),
    "growth": Lesson(
        "Growth near zero",
        "Allen–Cahn is unstable about u = 0: low modes have gains above 1, while diffusion damps "
        "the high ones. Switch the base state to interface, and the growth fades.",
        {"equation": "allen_cahn", "base": "near_zero"},
    ),
    "drift": Lesson(
        "One good step is not enough",
        "This model's single step matches, yet its run leaves the truth: the flow decays to "
        "sizes that it never saw, until nothing is left but the model's own small errors.",
        {"equation": "burgers", "view": "rollout"},
    ),
    "chaos": Lesson(
        "Right outputs, wrong operator",
        "This model follows a chaotic flow for dozens of steps. But the attractor never visits "
        "the directions that decay, so its last Lyapunov exponents and its adjoint are wrong.",
        {"equation": "kuramoto_sivashinsky", "view": "rollout", "steps": 150},
    ),
    "repair": Lesson(
        "Repair: training on the true tangents",
        "The same model, after more training that also shows it the solver's responses. Both "
        "predict well, but only the repaired one has the true map.",
        {"equation": "kuramoto_sivashinsky", "view": "compare"},
    ),
}


def lesson_note(session: Session) -> list[Control]:
    """The open lesson's text. It stays while its advice is followed, and offers a way back."""
    selection = session.selection
    name = selection.look.lesson or ""
    if name not in LESSONS or selection.look.view in ("tour", "check", "results"):
        return []
    lesson, own = LESSONS[name], Selection.of(LESSONS[name].fields)
    is_as_opened = own.fields == selection.fields and all(
        getattr(own.look, part) == getattr(selection.look, part)
        for part in ("view", "steps", "other")
    )
    text = parts.box("none", f"{lesson.title}. {lesson.text}", "lesson")
    back = partial(_open, session, name)
    return [
        # The button that opened the lesson is gone, so the keyboard goes on from here.
        html(text, "most", f"lesson {name}", takes_focus=True),
        button("Start over", back, "plain", disabled=is_as_opened),
        button("Leave the lesson", lambda _: session.change(lesson=None), "plain"),
    ]


def _open(session: Session, name: str, _: Any) -> None:
    session.go_to(LESSONS[name].fields | {"lesson": name} | session.selection.lasting())


class Tour(View):
    title = "Tour"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        lessons = [
            button(lesson.title, partial(_open, session, name), "choice", about=lesson.text)
            for name, lesson in LESSONS.items()
        ]
        self.layout = Form(
            parts.heading("What can go wrong with a learned operator?"),
            parts.hint("Each lesson sets the controls for one case, and opens it."),
            *lessons,
        )

    def unused(self) -> frozenset[str]:
        return ALL_BUT_THE_SETUP
