"""The sidebar: the controls of the audit's fields, made anew from the selection at each change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from markupsafe import Markup

from ..models.architectures import MAX_DEMOS
from ..models.prompts import CorruptionKind
from ..solvers.equation import Parameter
from ..solvers.registry import equations
from . import parts
from .fields import select, slider, switch, typed
from .inputs import input_controls
from .labels import as_text
from .session import PROMPT_FIELDS, Session
from .widgets import Control, button, html

_OWN_SOLVER = "truth:"
_RANDOM_STATES = (10, 100)
_LEVELS = [0.0, 0.001, 0.002, 0.005, *(step / 100 for step in range(1, 101))]
_POWERS_OF_TEN = [0.0, *(float(f"1e{power}") for power in range(-12, 5))]
_PAST_THE_ENDS = np.linspace(-0.25, 1.25, 151)
_SIZES = range(2, 17, 2)


def sidebar(session: Session, unused: frozenset[str], takes_prompt: bool) -> list[Control]:
    """The controls, in their groups. `unused` names those that the open view has no use for."""
    if not takes_prompt:
        unused |= PROMPT_FIELDS
    groups = {
        "Model and equation": [*_setup(session), *(() if "eta" in unused else _eta(session))],
        "State": [*_states(session)],
        "Prompt": [*_prompt(session)],
        "The model's options": [*_options(session)],
        "Plots": [*_plots(session)],
    }
    controls = []
    for title, members in groups.items():
        if used := [control for control in members if control.name not in unused]:
            controls += [html(parts.group_title(title), name=title), *used]
    return controls


def _link(session: Session, label: str, view: str) -> Control:
    return button(label, lambda _: session.change(view=view), "plain link")


def _plots(session: Session) -> Iterator[Control]:
    if session.basis != "identity":
        yield slider(session, "modes", range(1, session.highest_mode + 1))
    for name in ("magnify", "linear", "log_gains"):
        yield switch(session, name)


def _note(name: str, text: str) -> Control:
    return replace(html(parts.hint(text) if text else Markup()), name=name)


def _setup(session: Session) -> Iterator[Control]:
    def chosen(name: str) -> None:
        if name.startswith(_OWN_SOLVER):
            session.change(equation=None, truth=name.removeprefix(_OWN_SOLVER))
        else:
            session.change(equation=name)

    equation, metadata, value = session.equation, session.metadata, session.value
    titles = {each.title or each.name: each.name for each in equations()}
    titles |= {f"Your solver: {name}": _OWN_SOLVER + name for name in session.truths}
    shown = value("equation") or _OWN_SOLVER + value("truth")
    yield select(session, "equation", titles, value=shown, act=chosen)
    if equation:
        horizon = (metadata and metadata.horizon) or value("horizon") or equation.horizon
        until = f", until t = {horizon:g}" if horizon else ""
        yield _note("formula", equation.formula + until)
    yield select(session, "model", session.models())
    yield _link(session, "Your model…", "model")
    # A mesh, a sphere and a few numbers have no length to set.
    for name in ("horizon", "length") if "fourier" in session.bases else ("horizon",):
        if metadata and getattr(metadata, name) is None and (not equation or equation.horizon):
            assumed = session.resolved and as_text(getattr(session.resolved, name))
            yield typed(session, name, assumed or "", look="half")


def _eta(session: Session) -> Iterator[Control]:
    if not session.equation:
        named, has_state = session.selection.fields.get("inputs", {}), not session.has_no_state
        models = filter(None, (session.metadata, session.truth))
        if any(metadata.receives_eta(named, has_state=has_state) for metadata in models):
            yield replace(typed(session, "eta", label=session.labels["eta"]), name="exact")
        return
    parameter, eta = session.equation.parameter, session.value("eta")
    if parameter.is_vector:
        yield from _components(session, parameter, np.ravel(eta).tolist())
    elif isinstance(eta, float):
        trained = session.metadata.trained_range if session.metadata else None
        is_usable = trained and parameter.accepted[0] <= trained[0]
        low, high = trained if trained and is_usable else parameter.trained
        digits = 3 if parameter.logarithmic else 6
        reach = (float(f"{at:.{digits}g}") for at in parameter.around(low, high, _PAST_THE_ENDS))
        label = f"{parameter.meaning[:1].upper()}{parameter.meaning[1:]} {parameter.name}"
        control = slider(session, "eta", sorted({*reach, low, high}), label=label)
        yield replace(control, more=control.more | {"marked": trained and [low, high]})
        note = (
            f"Trained from {low:g} to {high:g} (green)."
            if trained
            else "No trained range is known."
        )
        yield _note("range", note)
    look = "wide" if parameter.is_vector else "wide inline"
    yield replace(typed(session, "eta", label=session.labels["eta"], look=look), name="exact")


def _components(session: Session, parameter: Parameter, z: list[float]) -> Iterator[Control]:
    def resize(size: str) -> None:
        session.change(eta=(*z, *[0.0] * int(size))[: int(size)])

    steps = np.linspace(*parameter.trained, 41).round(6).tolist()
    for index, value in enumerate(z[: max(_SIZES)]):

        def move(to: float, index: int = index) -> None:
            session.change(eta=(*z[:index], to, *z[index + 1 :]))

        name = f"{parameter.name}{index + 1}"
        yield slider(session, name, steps, label=name, value=value, act=move, look="half")
    yield select(session, "size", map(str, _SIZES), label="Components", value=len(z), act=resize)


def _states(session: Session) -> Iterator[Control]:
    named = (*(session.equation.base_states if session.equation else ()), "random")
    bases = {name.replace("_", " "): name for name in named}
    if session.implied.get("base", "") is None:  # a study goes through them all
        bases = {"every named state": ""} | bases
    base = session.value("base")
    if session.first_input:
        bases, base = {"a smooth positive field": ""} | bases, ""
    stacks = {"none": ""}
    count = session.value("states")
    for size in (*_RANDOM_STATES, count) if isinstance(count, int) else _RANDOM_STATES:
        stacks[f"{size} random states"] = str(size)
    for state in session.stored.values():
        if session.fits(state.shape) and not state.runs:
            (stacks if state.count else bases)[f"{state.name} · {state.id[:6]}"] = state.id
    if not (count or session.has_no_state):
        yield select(session, "base", bases, value=base)
    if not session.has_no_state:
        yield select(session, "states", stacks)
    yield from input_controls(session)
    yield _link(session, "Your state…", "state")
    if count or session.has_no_state:
        yield typed(session, "shown", "the worst")
    if (channels := session.grid.channels or 1) > 1:
        shown = min(session.value("channel"), channels - 1)
        yield select(session, "channel", map(str, range(channels)), value=shown)
    if not session.equation:
        yield select(session, "basis", session.bases, value=session.basis)


def _prompt(session: Session) -> Iterator[Control]:
    most = session.metadata.max_demos if session.metadata else MAX_DEMOS
    yield slider(session, "demos", range(1, most + 1))
    yield slider(session, "corruption", _LEVELS)
    yield select(session, "corruption_kind", get_args(CorruptionKind), look="wide inline")
    for name in ("seed", "contexts", "bandwidth"):
        yield typed(session, name, look="wide inline")


def _options(session: Session) -> Iterator[Control]:
    """The controls of a model's own options, made from their schema."""
    schemas: dict[str, Any] = session.option_schemas
    for name, schema in schemas.items():
        if "enum" in schema:
            yield select(session, name, schema["enum"], label=schema["title"])
        else:
            is_real = schema["type"] == "number"
            steps = _POWERS_OF_TEN if is_real else range(schema["minimum"], schema["maximum"] + 1)
            yield slider(session, name, steps, label=schema["title"])
