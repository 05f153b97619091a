"""One browser tab: what it has chosen, and what there is to choose from."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import panel as pn

from ..diagnostics.request import MODE_FIELDS, AuditRequest, defaults
from ..errors import RequestError
from ..formats import store
from ..models.card import ModelCard, NoOptions
from ..models.task import PAPER_POINTS
from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode
from ..solvers.registry import get_equation
from .client import Api
from .selection import Selection

_OF_THE_EQUATION = ("model", "eta", "other", "bandwidth", "n", "horizon", "shown_demos")


class Session:
    def __init__(self, api: Api, selection: Selection) -> None:
        self.api, self.selection = api, selection
        self.cards: dict[str, ModelCard] = {}
        self.state_names: dict[str, str] = {}
        self.announce: Callable[[], None] = lambda: None
        self.on_problem: Callable[[str], None] = lambda text: None
        self._document = pn.state.curdoc

    async def read_catalog(self) -> bool:
        """Whether the models or the stored states have changed."""
        cards = {m["name"]: ModelCard(**m) for m in await self.api.call("GET", "/models")}
        names = {state["id"]: state["name"] for state in await self.api.call("GET", "/states")}
        changed = (cards, names) != (self.cards, self.state_names)
        self.cards, self.state_names = cards, names
        return changed

    @property
    def closed(self) -> bool:
        """The tab has gone, and Bokeh has emptied its figures."""
        context = self._document.session_context if self._document else None
        return context is None or context.destroyed

    @property
    def equation(self) -> Equation[Any]:
        return get_equation(self.selection.fields["equation"])

    @property
    def card(self) -> ModelCard | None:
        return self.cards.get(self.selection.fields.get("model", self.equation.name))

    @property
    def points(self) -> int:
        return (self.card and self.card.n) or self.selection.fields.get("n", PAPER_POINTS)

    @property
    def options(self) -> type[NoOptions]:
        return self.card.options if self.card else NoOptions

    def models(self) -> list[str]:
        return [c.name for c in self.cards.values() if c.equation in (None, self.equation.name)]

    def value(self, name: str) -> Any:
        """What a control shows: the choice, or else the default."""
        equation = self.equation
        values = dict(AuditRequest(equation=equation.name, model=equation.name))
        values |= dict(self.options()) | defaults(equation, self.card, self.points)
        return (values | self.selection.fields | dict(self.selection.look))[name]

    def change(self, **changes: Any) -> None:
        """Another equation or model also drops the choices that cannot hold for it."""
        values = self.selection.values()
        if "equation" in changes:
            values = {k: v for k, v in values.items() if k not in _OF_THE_EQUATION}
            if not (store.is_id(base := str(values.get("base"))) or base == "random"):
                values.pop("base", None)
        if changes.keys() & {"equation", "model", "base"}:
            values.pop("lesson", None)
        try:
            self.selection = Selection.of(values | changes)
        except RequestError as error:
            self.on_problem(str(error))
            return
        if changes.keys() & {"equation", "model"}:
            self.fit_to_model()
        self.announce()

    def fit_to_model(self) -> None:
        values = self.selection.values()
        if not self.card and self.models():
            self.selection = Selection.of(values := values | {"model": self.models()[0]})
        if not (card := self.card):
            return
        limits = {"demos": card.max_demos}
        limits |= dict.fromkeys(MODE_FIELDS, highest_mode(self.points))
        values |= {name: min(values[name], limits[name]) for name in limits.keys() & values}
        values |= dict.fromkeys(self._foreign_fields())
        if "noise_on" in card.options.model_fields and not values.get("corruption"):
            values["corruption_kind"] = "noise"  # the kind that its error budget is about
        self.selection = Selection.of(values)

    def check_options(self) -> None:
        """A link's options arrive as text, and may not be this model's at all."""
        if not self.card:
            return
        values = self.selection.values()
        own = {name: values[name] for name in self.options.model_fields.keys() & values}
        foreign = self._foreign_fields()
        values |= dict.fromkeys([*foreign, *own])
        with suppress(ValueError):
            values |= self.options(**own).model_dump(exclude_unset=True)
            own = {}
        self.selection = Selection.of(values)
        if left_out := [*foreign, *own]:
            raise RequestError(f"this model cannot take {', '.join(left_out)} as given")

    def _foreign_fields(self) -> list[str]:
        known = AuditRequest.model_fields | self.options.model_fields
        return [name for name in self.selection.fields if name not in known]
