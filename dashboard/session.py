"""One browser tab: what it has chosen, and what there is to choose from."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import panel as pn
from pydantic import ValidationError

from ..core.grid import Grid
from ..diagnostics.problem.defaults import defaults
from ..diagnostics.problem.modes import MODE_FIELDS
from ..diagnostics.problem.request import AuditRequest
from ..diagnostics.report import Report
from ..errors import RequestError, TangentscopeError
from ..formats.store import StoredState
from ..models.architectures import Options
from ..models.card import ModelCard
from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode
from ..solvers.registry import get_equation
from .client import Api, Fields
from .labels import in_screen_words
from .selection import Look, Selection

_OF_THE_EQUATION = ("model", "eta", "other", "bandwidth", "n", "horizon", "length", "shown_demos")
_OF_THE_GRID = ("modes", "max_mode", "basis", "channels", "channel", "probe", "steps", "frame")
PROMPT_FIELDS = frozenset(
    {"corruption", "corruption_kind", "demos", "contexts", "bandwidth", "seed"}
)


class Session:
    def __init__(self, api: Api) -> None:
        self.api, self.selection = api, Selection.of({})
        # What went wrong with the user's last action.
        self.notice = ""
        self.cards: dict[str, ModelCard] = {}
        self.truths: dict[str, ModelCard] = {}
        self.stored: dict[str, StoredState] = {}
        self.announce: Callable[[], None] = lambda: None
        self._reports: list[tuple[Fields, Report]] = []
        self._document = pn.state.curdoc
        self._grid: tuple[Any, Grid] | None = None

    async def read_catalog(self) -> bool:
        """Whether the models, the users' solvers or the stored states have changed."""
        cards, truths = [
            {card["name"]: ModelCard(**card) for card in await self.api.call("GET", path)}
            for path in ("/models", "/truths")
        ]
        stored = {
            state["id"]: StoredState(**state) for state in await self.api.call("GET", "/states")
        }
        changed = (cards, truths, stored) != (self.cards, self.truths, self.stored)
        self.cards, self.truths, self.stored = cards, truths, stored
        self._reports = [] if changed else self._reports
        return changed

    async def audit(self, fields: Fields) -> Report:
        """The last two are kept, since a change of look or of view needs no new numbers."""
        for known, report in self._reports:
            if known == fields:
                return report
        report = await self.api.audit(fields)
        self._reports = [*self._reports[-1:], (fields, report)]
        return report

    @property
    def closed(self) -> bool:
        """The tab has gone, and Bokeh has emptied its figures."""
        context = self._document.session_context if self._document else None
        return context is None or context.destroyed

    @property
    def equation(self) -> Equation[Any] | None:
        """None where the truth is a user's solver."""
        name = self.selection.fields.get("equation")
        return get_equation(name) if name else None

    @property
    def card(self) -> ModelCard | None:
        fields = self.selection.fields
        return self.cards.get(fields.get("model") or fields.get("equation") or "")

    @property
    def truth(self) -> ModelCard | None:
        return self.truths.get(self.selection.fields.get("truth", ""))

    @property
    def grid(self) -> Grid:
        """That of the audit, or the nearest guess while the choices do not fit together."""
        fields, card = self.selection.fields, self.card
        if not self._grid or self._grid[0] != (fields, card):
            usual = (self.equation or Equation).default_grid
            grid = Grid((card and card.n) or usual.shape, channels=card.channels if card else None)
            with suppress(TangentscopeError):
                sized = {name: value for name, value in fields.items() if name not in MODE_FIELDS}
                grid = (
                    AuditRequest.parse(None, sized).resolve(card, self.truth).grid if card else grid
                )
            self._grid = (fields, card), grid
        return self._grid[1]

    @property
    def options(self) -> type[Options]:
        return self.card.options if self.card else Options

    @property
    def option_schemas(self) -> dict[str, Any]:
        return _schemas(self.options)

    def in_screen_words(self, message: str) -> str:
        return in_screen_words(message, self.equation.parameter.name if self.equation else None)

    def models(self) -> list[str]:
        own = self.selection.fields.get("equation")
        return [card.name for card in self.cards.values() if card.equation in (None, own)]

    def fits(self, stored: StoredState) -> bool:
        """A user's solver may be for any grid."""
        return not self.equation or len(stored.shape) == len(self.equation.default_grid.state_shape)

    def value(self, name: str) -> Any:
        """What a control shows: the choice, or else the default."""
        fields = self.selection.fields
        if name in Look.model_fields or name in fields:
            return fields[name] if name in fields else getattr(self.selection.look, name)
        values = dict(AuditRequest(model=fields.get("equation"))) | dict(self.options())
        return (values | defaults(self.equation, self.card, self.grid))[name]

    def change(self, **changes: Any) -> None:
        """Another equation or model also drops the choices that cannot hold for it."""
        values = self.selection.values()
        if "equation" in changes:
            values = self._for_another(values, changes["equation"])
        if changes.keys() & {"base", "states"}:
            values |= dict.fromkeys(("base", "states", "shown"))
        if "equation" in changes:
            values.pop("lesson", None)
        try:
            self.selection = Selection.of(values | changes)
        except RequestError as error:
            self.complain(str(error))
            return
        if changes.keys() & {"equation", "model"}:
            self._fit_to_model()
        self.complain("")

    def complain(self, notice: str) -> None:
        self.notice = notice
        self.announce()

    def open_link(self, query: str) -> None:
        self.go_to(dict(parse_qsl(query.removeprefix("?"))))

    def go_to(self, values: dict[str, Any]) -> None:
        """Start anew from these values. One that cannot be used is named, and the rest are kept."""
        kept: dict[str, Any] = {}
        self.selection, left_out = Selection.of({}), []
        # The equation and the model decide what the other fields mean.
        for name in sorted(values, key=lambda name: name not in ("equation", "truth", "model")):
            before = self.selection
            try:
                self.selection = Selection.of(kept | {name: values[name]})
                self._check_options()
                kept[name] = values[name]
            except RequestError as error:
                self.selection = before
                left_out.append(self.in_screen_words(str(error)))
        self.complain(f"Not all of this link is used: {'; '.join(left_out)}" if left_out else "")

    def _for_another(self, values: dict[str, Any], name: str | None) -> dict[str, Any]:
        axes = len(get_equation(name).default_grid.state_shape) if name else None
        same_axes = self.equation and axes == len(self.grid.state_shape)
        dropped = ("truth", *_OF_THE_EQUATION, *(() if same_axes else _OF_THE_GRID))
        values = {field: value for field, value in values.items() if field not in dropped}
        for field in ("base", "states"):
            source = values.get(field)
            if not (
                source == "random"
                or isinstance(source, int)
                or (source in self.stored and same_axes)
            ):
                values |= {field: None, "shown": None}
        return values

    def _fit_to_model(self) -> None:
        values = self.selection.values()
        if not self.card and self.models():
            self.selection = Selection.of(values := values | {"model": self.models()[0]})
        if not (card := self.card):
            return
        limits = {"demos": card.max_demos}
        limits |= dict.fromkeys(MODE_FIELDS, highest_mode(min(self.grid.shape)))
        values |= {name: min(values[name], limits[name]) for name in limits.keys() & values}
        values |= dict.fromkeys(self._foreign_fields())
        if not card.uses_prompt:
            values |= dict.fromkeys(PROMPT_FIELDS)
            values |= {"study": None} if values.get("study") in ("demos", "corruption") else {}
        self.selection = Selection.of(values)

    def _check_options(self) -> None:
        """A link's options arrive as text, and may not be this model's at all."""
        if not self.card:
            return
        if foreign := self._foreign_fields():
            raise RequestError(f"this model has no option {foreign[0]}")
        values = self.selection.values()
        own = {name: values[name] for name in self.options.model_fields.keys() & values}
        try:
            self.selection = Selection.of(values | self.options(**own).model_dump(include={*own}))
        except ValidationError as error:
            raise RequestError.of(error) from None

    def _foreign_fields(self) -> list[str]:
        known = AuditRequest.model_fields | self.options.model_fields
        return [name for name in self.selection.fields if name not in known]


@cache
def _schemas(options: type[Options]) -> dict[str, Any]:
    return dict(options.model_json_schema()["properties"])
