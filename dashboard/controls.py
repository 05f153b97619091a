"""The sidebar: one control for each field of the audit."""

from typing import Any, get_args

import panel_material_ui as pmui

from ..diagnostics.request import MAX_CONTEXTS
from ..models.card import MAX_DEMOS
from ..models.prompts import CorruptionKind
from ..solvers.fourier import highest_mode
from ..solvers.registry import equations
from . import parts
from .eta_controls import EtaControls
from .fields import COMPACT, SLIM, Field, select, stepped_slider
from .session import Session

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
        self._fields = {name: Field.of(session, name, widget) for name, widget in widgets.items()}
        self.layout = parts.column(
            widgets["equation"],
            self._formula,
            widgets["model"],
            self._eta.layout,
            *(widgets[name] for name in ("base", "corruption", "corruption_kind", "demos")),
            self._option_box,
            widgets["modes"],
            parts.grid(widgets["seed"], widgets["contexts"], columns=2),
            widgets["bandwidth"],
            widgets["magnify"],
            widgets["log_gains"],
            margin=(8, 0),
        )

    def show(self) -> None:
        session, fields, value = self._session, self._fields, self._session.value
        equation, card = session.equation, session.card
        titles = {each.title or each.name: each.name for each in equations()}
        fields["equation"].choose(value("equation"), titles)
        horizon = (card and card.horizon) or session.selection.fields.get("horizon")
        until = f", until t = {horizon or equation.horizon:g}" if equation.horizon else ""
        parts.write(self._formula, parts.hint(equation.formula + until))
        fields["model"].choose(value("model"), session.models())
        self._eta.show()
        bases = {name.replace("_", " "): name for name in (*equation.base_states, "random")}
        bases |= {f"{name} · {id_[:6]}": id_ for id_, name in session.state_names.items()}
        fields["base"].choose(value("base"), bases)

        prompt = {"disabled": bool(card and not card.uses_prompt)}
        noise = value("corruption_kind") == "noise"
        label = "Corruption level (noise)" if noise else "Corruption level"
        fields["corruption"].slide(value("corruption"), _LEVELS, label=label, **prompt)
        fields["corruption_kind"].choose(
            value("corruption_kind"), get_args(CorruptionKind), **prompt
        )
        for name, most in {
            "demos": card.max_demos if card else MAX_DEMOS,
            "modes": highest_mode(session.points),
            "bandwidth": highest_mode(session.points),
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
