"""The sidebar: one control for each field of the audit."""

from functools import partial
from typing import Any, get_args

import numpy as np
import panel_material_ui as pmui

from ..core.basis import BasisName
from ..diagnostics.request import MAX_CONTEXTS
from ..models.architectures import MAX_DEMOS
from ..models.prompts import CorruptionKind
from ..solvers.fourier import highest_mode
from ..solvers.registry import equations
from . import parts
from .eta_controls import EtaControls
from .fields import COMPACT, SLIM, Field, select, stepped_slider
from .session import Session

_OWN_SOLVER = "truth:"
_RANDOM_STATES = (10, 100)
_LEVELS = [0.0, 0.001, 0.002, 0.005, *(step / 100 for step in range(1, 101))]
_POWERS_OF_TEN = [0.0, *(float(f"1e{power}") for power in range(-12, 5))]


class Controls:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._eta = EtaControls(session)
        self._formula = parts.html(margin=(0, 10))
        self._options: dict[str, Field] = {}
        self._option_box = parts.column()
        widgets = {
            "equation": select("Equation"),
            "model": select("Model"),
            "base": select("Base state"),
            "states": select("Test set"),
            "channel": select("Channel"),
            "basis": select("Basis"),
            "horizon": pmui.TextInput(label="Time of one step", **COMPACT),
            "length": pmui.TextInput(label="Domain length", **COMPACT),
            "corruption": stepped_slider("Corruption level"),
            "corruption_kind": select("Corruption kind"),
            "demos": pmui.IntSlider(label="Demos", start=1, end=MAX_DEMOS, value=1, **SLIM),
            "modes": pmui.IntSlider(label="Modes in the map", start=1, end=2, value=1, **SLIM),
            "seed": pmui.IntInput(label="Prompt seed", start=0, value=0, **COMPACT),
            "contexts": pmui.IntInput(
                label="Prompts", start=1, end=MAX_CONTEXTS, value=1, **COMPACT
            ),
            "bandwidth": pmui.IntInput(label="Modes in the demos", start=1, value=1, **COMPACT),
            "magnify": pmui.Switch(label="Magnify the error map", **SLIM),
            "log_gains": pmui.Switch(label="Logarithmic gains", **SLIM),
        }
        self._fields = {
            name: Field(each, partial(self._chosen, name)) for name, each in widgets.items()
        }
        self.layout = parts.column(
            widgets["equation"],
            self._formula,
            widgets["model"],
            parts.grid(widgets["horizon"], widgets["length"], columns=2),
            self._eta.layout,
            *(widgets[name] for name in ("base", "states", "channel", "basis")),
            *(widgets[name] for name in ("corruption", "corruption_kind", "demos")),
            self._option_box,
            widgets["modes"],
            parts.grid(widgets["seed"], widgets["contexts"], columns=2),
            widgets["bandwidth"],
            widgets["magnify"],
            widgets["log_gains"],
            margin=(8, 0),
        )

    def _chosen(self, name: str, value: Any) -> None:
        if name == "equation" and value.startswith(_OWN_SOLVER):
            self._session.change(equation=None, truth=value.removeprefix(_OWN_SOLVER))
        else:
            self._session.change(**{name: None if value == "" else value})

    def _show_setup(self) -> None:
        session, fields, value = self._session, self._fields, self._session.value
        equation, card = session.equation, session.card
        titles = {each.title or each.name: each.name for each in equations()}
        titles |= {f"Your solver: {name}": _OWN_SOLVER + name for name in session.truths}
        fields["equation"].choose(value("equation") or _OWN_SOLVER + value("truth"), titles)
        if equation and equation.horizon:
            horizon = (card and card.horizon) or value("horizon") or equation.horizon
            parts.write(self._formula, parts.hint(f"{equation.formula}, until t = {horizon:g}"))
        else:
            parts.write(self._formula, parts.hint(equation.formula if equation else ""))
        fields["model"].choose(value("model") or "", session.models())
        for name in ("horizon", "length"):
            is_open = card and getattr(card, name) is None and (not equation or equation.horizon)
            text = (
                "" if value(name) is None else ",".join(f"{v:.12g}" for v in np.ravel(value(name)))
            )
            fields[name].show(text, visible=bool(is_open))

    def _show_states(self) -> None:
        session, fields, value = self._session, self._fields, self._session.value
        named = (*(session.equation.base_states if session.equation else ()), "random")
        bases = {name.replace("_", " "): name for name in named}
        stacks = {"none: the base state alone": ""}
        stacks |= {f"{count} random states": str(count) for count in _RANDOM_STATES}
        for state in filter(session.fits, session.stored.values()):
            (stacks if state.count else bases)[f"{state.name} · {state.id[:6]}"] = state.id
        if isinstance(count := value("states"), int):
            stacks[f"{count} random states"] = str(count)
        fields["base"].choose(value("base"), bases, visible=not value("states"))
        fields["states"].choose(str(value("states") or ""), stacks)
        channels = session.grid.channels or 1
        shown = str(min(value("channel"), channels - 1))
        fields["channel"].choose(shown, map(str, range(channels)), visible=channels > 1)
        fields["basis"].choose(value("basis"), get_args(BasisName), visible=not session.equation)

    def show(self) -> None:
        session, fields, value, card = (
            self._session,
            self._fields,
            self._session.value,
            self._session.card,
        )
        self._show_setup()
        self._eta.show()
        self._show_states()
        prompt = {"disabled": bool(card and not card.uses_prompt)}
        noise = value("corruption_kind") == "noise"
        label = "Corruption level (noise)" if noise else "Corruption level"
        fields["corruption"].slide(value("corruption"), _LEVELS, label=label, **prompt)
        fields["corruption_kind"].choose(
            value("corruption_kind"), get_args(CorruptionKind), **prompt
        )
        for name, most in {
            "demos": card.max_demos if card else MAX_DEMOS,
            "modes": highest_mode(min(session.grid.shape)),
            "bandwidth": highest_mode(min(session.grid.shape)),
        }.items():
            fields[name].show(value(name), end=max(most, value(name), 2))
        for name in ("seed", "contexts", "magnify", "log_gains"):
            fields[name].show(value(name))
        self._show_options()

    def _show_options(self) -> None:
        """A model's own options get their controls from their schema."""
        session = self._session
        schemas = session.options.model_json_schema()["properties"]
        if schemas.keys() != self._options.keys():
            self._options = {k: Field.of(session, k, _widget(v)) for k, v in schemas.items()}
            self._option_box[:] = [field.widget for field in self._options.values()]
        for name, field in self._options.items():
            if "enum" in schemas[name]:
                field.choose(session.value(name), schemas[name]["enum"])
            elif schemas[name]["type"] == "number":
                field.slide(session.value(name), _POWERS_OF_TEN)
            else:
                field.show(session.value(name))


def _widget(schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        return select(schema["title"])
    if schema["type"] == "number":
        return stepped_slider(schema["title"])
    ends = {"start": schema["minimum"], "end": schema["maximum"]}
    return pmui.IntSlider(label=schema["title"], value=schema["default"], **ends, **SLIM)
