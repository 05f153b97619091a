"""One browser tab: how its choices change, and what it has to say about that."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import ValidationError

from ..diagnostics.report import Report
from ..errors import RequestError
from ..formats.store import StoredState
from ..models.metadata import ModelMetadata
from ..problems.modes import MODE_FIELDS
from ..rest.checks import SCRIPT, Uploads
from ..rest.requests import AuditRequest
from ..solvers.registry import get_equation
from .choices import Choices, suits
from .client import Api, Fields
from .connection import Connection
from .selection import CHECK, INPUT, Selection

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
# These decide what the other fields mean.
_DECIDING = ("equation", "truth", "model", "study")
PROMPT_FIELDS = frozenset(
    {"corruption", "corruption_kind", "demos", "contexts", "bandwidth", "seed"}
)
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+(e-?\d+)?\s*")


class Refusal(NamedTuple):
    """What was typed into a box, and why it cannot be used."""

    text: str
    reason: str


class Session(Choices):
    """The state of one tab. Every change of it ends in `announce`."""

    def __init__(self, api: Api) -> None:
        super().__init__()
        self.api = api
        # What went wrong with the user's last action, or what else there is to say of it.
        self.notice, self.notice_is_news = "", False
        self.refusals: dict[str, Refusal] = {}
        self.announce: Callable[[], None] = lambda: None
        self._reports: list[tuple[Fields, Report]] = []
        self.connection = Connection()

    async def read_catalog(self) -> bool:
        """Whether the models, the solvers, the stored states or the uploads have changed."""
        models, truths = [
            {
                metadata["name"]: ModelMetadata(**metadata)
                for metadata in await self.api.call("GET", path)
            }
            for path in ("/models", "/truths")
        ]
        stored = {
            state["id"]: StoredState(**state) for state in await self.api.call("GET", "/states")
        }
        uploads = Uploads(**await self.api.call("GET", "/uploads"))
        changed = (models, truths, stored) != (self.catalog, self.truths, self.stored)
        has_new_files, self.uploads = uploads != self.uploads, uploads
        self.catalog, self.truths, self.stored = models, truths, stored
        self._reports = [] if changed else self._reports
        return changed or has_new_files

    async def audit(self, fields: Fields) -> Report:
        """The report for these fields. The last two are kept, for a change of look or view."""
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

    def change(self, **changes: Any) -> None:
        try:
            self._apply(changes)
        except RequestError as error:
            self.complain(str(error))
        else:
            self.complain("")

    def enter(self, name: str, text: str) -> None:
        """Use what was typed into a box. If that fails, the text stays there with the reason."""
        try:
            self._apply({name: self._with_decimal_point(name, text).strip() or None})
        except RequestError as error:
            self.refusals[name] = Refusal(text, self.in_screen_words(str(error)))
        self.complain("")

    def _with_decimal_point(self, name: str, text: str) -> str:
        """A comma parts the numbers of a list, and so is a decimal sign only in a single number."""
        is_vector = self.equation is not None and self.equation.parameter.is_vector
        is_single = {"horizon": True, "eta": not is_vector, "length": self.grid.dimensions == 1}
        if is_single.get(name) and _DECIMAL_COMMA.fullmatch(text):
            return text.replace(",", ".")
        if name != "find" and not name.startswith(CHECK) and re.search(r"\d,0\d", text):
            raise RequestError("write decimals with a point, as in 0.02; a comma parts two numbers")
        return text

    def _apply(self, changes: dict[str, Any]) -> None:
        """Make the changes. Another equation or model drops the choices that cannot hold for it."""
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
        if any(name.startswith(CHECK) for name in changes):
            values |= dict.fromkeys(("run", "at", "audited"))
        if "study" in changes:
            values.pop("values", None)
        self.selection = Selection.of(values | changes)
        if changes.keys() & {"equation", "model", "horizon"}:
            self._fit_to_model()
        if changes.keys() & {"view", CHECK + "data", *_DECIDING}:
            self.refusals.clear()
        for name in changes:
            self.refusals.pop(name, None)

    def complain(self, notice: str) -> None:
        self.notice, self.notice_is_news = notice, False
        self.announce()

    def tell(self, news: str) -> None:
        self.notice, self.notice_is_news = news, True
        self.announce()

    def open_link(self, query: str) -> None:
        """Go where an address leads. With `ts.explore`, a bare one leads to the script's model."""
        values: dict[str, Any] = dict(parse_qsl(query.removeprefix("?")))
        if not values and (script := self.uploads.script):
            values = {"view": "check", CHECK + "model": SCRIPT}
            values[CHECK + "data"] = SCRIPT if script.data else None
        self.go_to(values)

    def go_to(self, values: dict[str, Any]) -> None:
        """Start anew from these values. One that cannot be used is named, and the rest are kept."""
        kept: dict[str, Any] = {}
        self.selection, left_out = Selection.of({}), []
        self.refusals.clear()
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
        """The values that still hold for another equation, or for a user's solver."""
        axes = len(get_equation(name).default_grid.state_shape) if name else None
        same_axes = self.equation and axes == len(self.grid.state_shape)
        dropped = ("truth", *_OF_THE_EQUATION, *_OF_A_RESULT, *(() if same_axes else _OF_THE_GRID))
        values = {field: value for field, value in values.items() if field not in dropped}
        own = self.metadata if self.metadata and self.metadata.equation is None else None
        if own and (name is None or suits(own, get_equation(name))):
            values["model"] = own.name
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
            self.selection = Selection.of(values := values | {"model": self._likeliest_model()})
        if not (metadata := self.metadata):
            return
        limits = {"demos": metadata.max_demos}
        limits |= dict.fromkeys(MODE_FIELDS, highest := self.highest_mode)
        if wave := re.fullmatch(r"(cos|sin) (\d+)", values.get("probe", "")):
            values["probe"] = f"{wave[1]} {min(int(wave[2]), highest)}"
        values |= {name: min(values[name], limits[name]) for name in limits.keys() & values}
        values |= dict.fromkeys(self._foreign_fields())
        values |= dict.fromkeys(self._left_over_from_another_model(values))
        if not metadata.uses_prompt:
            values |= dict.fromkeys(PROMPT_FIELDS)
        self.selection = Selection.of(values)

    def _likeliest_model(self) -> str:
        """Of the models on offer, the first that is called like the chosen solver."""
        names, truth = self.models(), self.truth
        alike = [
            name for name in names if truth and self.catalog[name].arguments == truth.arguments
        ]
        return (alike or names)[0]

    def _left_over_from_another_model(self, values: dict[str, Any]) -> list[str]:
        own = [INPUT + name for name in self.input_names]
        names = [name for name in values if name.startswith(INPUT) and name not in own]
        if not (self.has_no_state and values.get("varied") in self.input_names):
            names.append("varied")
        if values.get("basis") not in self.bases:
            names.append("basis")
        if self.has_no_state:
            names += ["base", "states", "eta"]
        return names

    def _check_options(self) -> None:
        """Convert a link's options from text, and refuse those that the model does not have."""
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
