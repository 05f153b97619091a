"""The controls of η: one slider past both ends of the trained range, or one for each component."""

from typing import Any

import numpy as np
import panel_material_ui as pmui

from ..solvers.equation import Parameter
from . import parts
from .fields import COMPACT, SLIM, Field, select, stepped_slider
from .session import Session

_PAST_THE_ENDS = np.linspace(-0.25, 1.25, 151)
_SIZES = range(2, 17, 2)


class EtaControls:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._slider = Field.of(session, "eta", stepped_slider("η"))
        self._range = parts.html(margin=(0, 8))
        self._typed = Field(pmui.TextInput(label="Exact value", **COMPACT), self._type)
        self._size = Field(select("Components"), self._resize)
        self._components: list[Field] = []
        self._vector = parts.column()
        self._scalar = parts.column(self._slider.widget, self._range)
        self.layout = parts.column(self._scalar, self._vector, self._typed.widget)

    def show(self) -> None:
        session = self._session
        eta, trained = session.value("eta"), session.card.trained_range if session.card else None
        text = "" if eta is None else ", ".join(f"{value:.12g}" for value in np.ravel(eta))
        told = any(card and card.takes_eta for card in (session.card, session.truth))
        self.layout.visible = bool(session.equation or told)
        if not session.equation:
            self._typed.show(text, label="Second argument η")
            self._scalar.visible = self._vector.visible = False
            return
        parameter = session.equation.parameter
        self._typed.show(text, label=f"Exact {parameter.name}")
        self._scalar.visible, self._vector.visible = not parameter.is_vector, parameter.is_vector
        if parameter.is_vector:
            self._show_vector(parameter, np.ravel(eta).tolist())
        elif isinstance(eta, float):
            self._show_scalar(parameter, eta, trained)

    def _show_scalar(
        self, parameter: Parameter, eta: float, trained: tuple[float, float] | None
    ) -> None:
        low, high = (
            trained if trained and parameter.accepted[0] <= trained[0] else parameter.trained
        )
        reach = parameter.around(low, high, _PAST_THE_ENDS)
        digits = 3 if parameter.logarithmic else 6
        rounded = (float(f"{value:.{digits}g}") for value in reach)
        steps = self._slider.steps_with(eta, {*rounded, low, high})
        marks = [{"value": steps.index(end), "label": f"{end:g}"} for end in (low, high)]
        self._slider.slide(
            eta,
            steps,
            label=f"{parameter.meaning.capitalize()} {parameter.name}",
            marks=marks if trained else False,
            track=False,
            sx=_coloured(*(steps.index(end) / (len(steps) - 1) for end in (low, high)))
            if trained
            else {},
        )
        note = "The blue stretch is the trained range." if trained else "No trained range is known."
        parts.write(self._range, parts.hint(note))

    def _show_vector(self, parameter: Parameter, z: list[float]) -> None:
        self._size.choose(str(len(z)), map(str, _SIZES))
        z = z[: max(_SIZES)]
        del self._components[len(z) :]
        for index in range(len(self._components), len(z)):
            self._components.append(self._component(parameter, index))
        for field, value in zip(self._components, z, strict=True):
            low, high = parameter.trained
            field.show(value, start=min(low, value), end=max(high, value))
        if len(self._vector) != len(z) + 1:
            self._vector[:] = [*(field.widget for field in self._components), self._size.widget]

    def _component(self, parameter: Parameter, index: int) -> Field:
        def changed(value: float) -> None:
            z = np.ravel(self._session.value("eta")).tolist()
            self._session.change(eta=(*z[:index], round(value, 6), *z[index + 1 :]))

        label = f"{parameter.name}{index + 1}"
        slider = pmui.FloatSlider(label=label, start=-1, end=1, value=0, step=0.05, **SLIM)
        return Field(slider, changed)

    def _resize(self, size: str) -> None:
        z = np.ravel(self._session.value("eta")).tolist()
        self._session.change(eta=(*z, *[0.0] * int(size))[: int(size)])

    def _type(self, text: str) -> None:
        self._session.change(eta=text or None)


def _coloured(start: float, end: float) -> dict[str, Any]:
    stops = f"#8885 {start:.1%}, currentColor {start:.1%} {end:.1%}, #8885 {end:.1%}"
    rail = {"opacity": 1, "height": 5, "background": f"linear-gradient(90deg, {stops})"}
    return {"& .MuiSlider-rail": rail}
