"""One browser tab: what it has chosen, and what there is to choose from."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from ..core.grid import Grid
from ..diagnostics.problem.defaults import defaults
from ..diagnostics.problem.modes import MODE_FIELDS, highest_of
from ..diagnostics.problem.request import AuditRequest, ResolvedRequest
from ..diagnostics.report import Report
from ..diagnostics.sections import Finding
from ..errors import RequestError, TangentscopeError
from ..formats.store import StoredState, is_id
from ..models.architectures import Options
from ..models.metadata import ModelMetadata
from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode
from ..solvers.registry import get_equation
from .client import Api, Fields
from .connection import Connection
from .labels import LABELS, in_screen_words
from .selection import INPUT, Look, Selection

_OF_THE_EQUATION = ("model", "eta", "other", "bandwidth", "n", "horizon", "length")
_OF_A_RESULT = ("shown_demos", "values")
_OF_THE_GRID = (
    "modes",
    "max_mode",
    "basis",
    "channels",
    "channel",
    "probe",
    "steps",
    "frame",
    "runs",
)
# Further eigenvectors of a large mesh would take minutes.
_MOST_EIGENVECTORS = 256
# These decide what the other fields mean.
_DECIDING = ("equation", "truth", "model", "study")
PROMPT_FIELDS = frozenset(
    {"corruption", "corruption_kind", "demos", "contexts", "bandwidth", "seed"}
)


class Session:
    def __init__(self, api: Api) -> None:
        self.api, self.selection = api, Selection.of({})
        # What went wrong with the user's last action, or what else there is to say of it.
        self.notice, self.notice_is_news = "", False
        # What the open view runs with, where nothing is chosen, in place of an audit's defaults.
        self.implied: Fields = {}
        self.cards: dict[str, ModelMetadata] = {}
        self.truths: dict[str, ModelMetadata] = {}
        self.stored: dict[str, StoredState] = {}
        self.announce: Callable[[], None] = lambda: None
        self._reports: list[tuple[Fields, Report]] = []
        self.connection = Connection()
        self._resolution: tuple[Any, ResolvedRequest | None] = None, None

    async def read_catalog(self) -> bool:
        """Whether the models, the users' solvers or the stored states have changed."""
        cards, truths = [
            {card["name"]: ModelMetadata(**card) for card in await self.api.call("GET", path)}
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
        self.check_inputs()
        for known, report in self._reports:
            if known == fields:
                return report
        report = await self.api.audit(fields)
        self._reports = [*self._reports[-1:], (fields, report)]
        return report

    @property
    def closed(self) -> bool:
        return self.connection.is_closed

    @property
    def equation(self) -> Equation[Any] | None:
        """None where the truth is a user's solver."""
        name = self.selection.fields.get("equation")
        return get_equation(name) if name else None

    @property
    def metadata(self) -> ModelMetadata | None:
        fields = self.selection.fields
        return self.cards.get(fields.get("model") or fields.get("equation") or "")

    @property
    def truth(self) -> ModelMetadata | None:
        return self.truths.get(self.selection.fields.get("truth", ""))

    @property
    def resolved(self) -> ResolvedRequest | None:
        """The audit with the default numbers of modes; None while the choices do not fit."""
        asked = fields, card, truth = self.selection.fields, self.metadata, self.truth
        if self._resolution[0] != asked:
            sized = {name: value for name, value in fields.items() if name not in MODE_FIELDS}
            resolved = None
            with suppress(TangentscopeError):
                resolved = AuditRequest.parse(None, sized).resolve(card, truth) if card else None
            self._resolution = asked, resolved
        return self._resolution[1]

    @property
    def grid(self) -> Grid:
        """That of the audit, or the nearest guess while the choices do not fit together."""
        if resolved := self.resolved:
            return resolved.grid
        card, usual = self.metadata, (self.equation or Equation).default_grid
        return Grid((card and card.n) or usual.shape, channels=card.channels if card else None)

    @property
    def is_map(self) -> bool:
        """Whether a user's model is no step in time."""
        declared = (card.horizon for card in (self.metadata, self.truth) if card)
        return not self.equation and 0 in (self.selection.fields.get("horizon"), *declared)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The arguments of a user's model that go by name. A step's state is not among them."""
        if self.equation or not (card := self.metadata) or card.uses_prompt:
            return ()
        if card.arguments[1:] in ((), ("eta",)):
            return ()
        return card.arguments[not self.is_map :]

    @property
    def has_no_state(self) -> bool:
        return self.is_map and bool(self.input_names)

    @property
    def missing_inputs(self) -> list[str]:
        """A step's second argument may be given as η instead."""
        given = self.selection.fields.get("inputs", {})
        is_eta = not self.is_map and "eta" in self.selection.fields
        return [name for name in self.input_names[is_eta:] if name not in given]

    def check_inputs(self) -> None:
        if missing := self.missing_inputs:
            raise RequestError(
                f"choose a stored stack or type numbers for {' and '.join(missing)} in the "
                "sidebar; upload a stack in /states"
            )

    @property
    def bases(self) -> tuple[str, ...]:
        declared = next(
            (card.bases for card in (self.metadata, self.truth) if card and card.bases), ()
        )
        if self.resolved and self.resolved.n is None:
            return declared or ("identity", "pod")
        return declared or self.grid.basis_names

    @property
    def basis(self) -> str:
        if resolved := self.resolved:
            return resolved.basis
        return str(self.selection.fields.get("basis", self.bases[0]))

    @property
    def highest_mode(self) -> int:
        if self.basis in ("laplacian", "harmonic", "identity"):
            return min(highest_of(self.grid, self.basis, 1), _MOST_EIGENVECTORS)
        return highest_mode(min(self.grid.shape))

    @property
    def chosen_state(self) -> str | None:
        """The id of the stored state or test set that is audited, if one is."""
        source = str(self.selection.fields.get("states") or self.selection.fields.get("base"))
        return source if is_id(source) else None

    @property
    def lost_state(self) -> bool:
        return self.chosen_state not in (None, *self.stored)

    @property
    def options(self) -> type[Options]:
        return self.metadata.options if self.metadata else Options

    @property
    def option_schemas(self) -> dict[str, Any]:
        return _schemas(self.options)

    @property
    def labels(self) -> dict[str, str]:
        name = self.equation.parameter.name if self.equation else None
        label = f"Exact {name}" if name else "Second argument η"
        return LABELS | dict.fromkeys(["eta", name or "eta"], label)

    def in_screen_words(self, message: str) -> str:
        return self.named(in_screen_words(message, self.labels))

    def named(self, text: str) -> str:
        """With the names of stored states in place of their ids."""

        def name(found: re.Match[str]) -> str:
            return f"“{self.stored[found[0]].name}”" if found[0] in self.stored else found[0]

        return re.sub(r"\b[0-9a-f]{24}\b", name, text)

    def title(self, report: Report) -> str:
        stack = report.request.states
        title = report.title() + f", test set {stack}" * isinstance(stack, str)
        for name, value in (report.request.inputs or {}).items():
            title += f", {name} from {value}" * isinstance(value, str)
        return self.named(title + f"; the plots are about {report.varied}" * bool(report.varied))

    def findings(self, report: Report) -> list[Finding]:
        return [
            each.model_copy(update={"text": self.in_screen_words(each.text)})
            for each in report.findings
        ]

    def models(self) -> list[str]:
        own = self.selection.fields.get("equation")
        return [card.name for card in self.cards.values() if card.equation in (None, own)]

    def fits(self, shape: Sequence[int]) -> bool:
        """A user's solver may be for any grid."""
        return not self.equation or len(shape) == len(self.equation.default_grid.state_shape)

    def value(self, name: str) -> Any:
        """What a control shows: the choice, or else the default."""
        fields = self.selection.fields
        if name in Look.model_fields or name in fields:
            return fields[name] if name in fields else getattr(self.selection.look, name)
        values = dict(AuditRequest(model=fields.get("equation"))) | dict(self.options())
        usual = defaults(self.equation, self.metadata, self.grid)
        if resolved := self.resolved:
            usual = {field: getattr(resolved, field) for field in usual}
        return (values | usual | self.implied)[name]

    def change(self, **changes: Any) -> None:
        """Another equation or model also drops the choices that cannot hold for it."""
        values = self.selection.values()
        if "equation" in changes:
            values = self._for_another(values, changes["equation"])
        if self.has_no_state and (stored := changes.pop("states", changes.pop("base", None))):
            changes[INPUT + (self.missing_inputs or self.input_names)[0]] = stored
        if any(name.startswith(INPUT) for name in changes):
            values.pop("shown", None)
        if changes.keys() & {"base", "states"}:
            values |= dict.fromkeys(("base", "states", "shown"))
        if "equation" in changes:
            values.pop("lesson", None)
        if "study" in changes:
            values.pop("values", None)
        try:
            self.selection = Selection.of(values | changes)
        except RequestError as error:
            self.complain(str(error))
            return
        if changes.keys() & {"equation", "model", "horizon"}:
            self._fit_to_model()
        self.complain("")

    def complain(self, notice: str) -> None:
        self.notice, self.notice_is_news = notice, False
        self.announce()

    def tell(self, news: str) -> None:
        self.notice, self.notice_is_news = news, True
        self.announce()

    def open_link(self, query: str) -> None:
        self.go_to(dict(parse_qsl(query.removeprefix("?"))))

    def go_to(self, values: dict[str, Any]) -> None:
        """Start anew from these values. One that cannot be used is named, and the rest are kept."""
        kept: dict[str, Any] = {}
        self.selection, left_out = Selection.of({}), []
        for name in sorted(values, key=lambda name: name not in _DECIDING):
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
        dropped = ("truth", *_OF_THE_EQUATION, *_OF_A_RESULT, *(() if same_axes else _OF_THE_GRID))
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
        if not self.metadata and self.models():
            self.selection = Selection.of(values := values | {"model": self.models()[0]})
        if not (card := self.metadata):
            return
        limits = {"demos": card.max_demos}
        limits |= dict.fromkeys(MODE_FIELDS, highest := self.highest_mode)
        if wave := re.fullmatch(r"(cos|sin) (\d+)", values.get("probe", "")):
            values["probe"] = f"{wave[1]} {min(int(wave[2]), highest)}"
        values |= {name: min(values[name], limits[name]) for name in limits.keys() & values}
        values |= dict.fromkeys(self._foreign_fields())
        values |= dict.fromkeys(self._left_over_from_another_model(values))
        if not card.uses_prompt:
            values |= dict.fromkeys(PROMPT_FIELDS)
        self.selection = Selection.of(values)

    def _left_over_from_another_model(self, values: dict[str, Any]) -> list[str]:
        own = [INPUT + name for name in self.input_names]
        names = [name for name in values if name.startswith(INPUT) and name not in own]
        if not (self.has_no_state and values.get("varied") in self.input_names):
            names.append("varied")
        names += ["basis"] * (values.get("basis") not in self.bases)
        return names + ["base", "states", "eta"] * self.has_no_state

    def _check_options(self) -> None:
        """A link's options arrive as text, and may not be this model's at all."""
        if not self.metadata:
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
