"""All that a view depends on, and its form in the URL."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..diagnostics.settings import MAX_POINTS
from ..diagnostics.studies.diversity import SLIGHT_NOISE
from ..errors import RequestError
from ..formats.store import is_id
from ..problems.definition import MAX_CONTEXTS
from ..rest.checks import CheckRequest
from ..rest.requests import AuditRequest, JobName
from .client import Fields

FIRST_EQUATION = "burgers"
MAX_STEPS = 2000
# In the URL and among the controls, each named input has a field of its own, as in `inputs.a`.
INPUT = "inputs."
# So has each field of a check, as in `check.data`.
CHECK = "check."
_NUMBER = r"-?\d{1,3}(\.\d{1,6})?"


def _listed(value: Any) -> Any:
    return value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value


def _numbers(value: Any) -> Any:
    try:
        return [*map(float, _listed(value))]
    except ValueError:
        raise ValueError("type numbers with commas between, such as 0.01, 0.03") from None


def _with_inputs(fields: Fields) -> Fields:
    """The fields with their named inputs gathered. A map's single input becomes a test set."""
    rest = {name: value for name, value in fields.items() if not name.startswith(INPUT)}
    if isinstance(given := rest.pop("inputs", None) or {}, str):
        return rest | {"states": given, "horizon": 0}
    given = given | {name.removeprefix(INPUT): fields[name] for name in fields if INPUT in name}
    inputs = {name: _input(name, value) for name, value in given.items() if value is not None}
    return rest | {"inputs": inputs or None}


def _input(name: str, value: Any) -> Any:
    try:
        is_typed = isinstance(value, str) and not is_id(value)
        return [*map(float, _listed(value))] if is_typed else value
    except ValueError:
        raise RequestError(f"the input {name:.40} takes a stored stack or numbers") from None


class Look(BaseModel):
    """What the page shows, beyond the fields of the audit."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    view: Literal[
        "explore",
        "assess",
        "rollout",
        "probe",
        "compare",
        "studies",
        "tour",
        "state",
        "model",
        "check",
        "results",
    ] = "explore"
    theme: Literal["default", "dark"] = "default"
    log_gains: bool = False
    magnify: bool = True
    linear: bool = False
    shown_demos: int | None = Field(None, ge=1)
    # A wave, or the values of a drawing.
    probe: str = Field(
        "sin 3", pattern=rf"^((cos|sin|column) [1-9]\d{{0,3}}|({_NUMBER},){{3,200}}{_NUMBER})$"
    )
    channel: int = Field(0, ge=0)
    steps: int | None = Field(None, ge=1, le=MAX_STEPS)
    free_steps: int | None = Field(None, ge=1, le=10 * MAX_STEPS)
    runs: str | None = Field(None, pattern=r"^[0-9a-f]{24}$")
    use: str | None = None
    frame: int | None = Field(None, ge=0)
    other: str | None = None
    study: JobName = "eta"
    values: Annotated[tuple[float, ...], BeforeValidator(_numbers)] | None = Field(
        None, min_length=1, max_length=MAX_POINTS
    )
    prompts: int = Field(5, ge=1, le=MAX_CONTEXTS)
    job: str | None = Field(None, pattern=r"^[0-9a-f]{32}$")
    lesson: str | None = None
    # In a check: the run and the frame in the player, and the run and frame that are audited.
    run: int | None = Field(None, ge=0)
    at: int | None = Field(None, ge=0)
    audited: str | None = Field(None, pattern=r"^\d{1,9},\d{1,9}$")
    # The files of the saved results that are open, and which rows and columns their table has.
    result: str | None = None
    beside: str | None = None
    find: str = ""
    latest: bool = False
    sort: str = ""
    descending: bool = False
    columns: str = ""


@dataclass(frozen=True)
class Selection:
    """All of a tab's settings. `fields` holds those of the audit that were chosen, and no more."""

    fields: Fields
    look: Look
    check: CheckRequest = field(default_factory=CheckRequest)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        of_check = {k.removeprefix(CHECK): v for k, v in values.items() if k.startswith(CHECK)}
        values = {k: v for k, v in values.items() if not k.startswith(CHECK)}
        fields = _with_inputs({k: v for k, v in values.items() if k not in Look.model_fields})
        usual = None if fields.get("truth") else FIRST_EQUATION
        request = AuditRequest.parse(fields.get("equation") or usual, fields)
        chosen = {k: v for k, v in values.items() if k in Look.model_fields and v is not None}
        try:
            look = Look(**chosen)
        except ValidationError as error:
            raise RequestError.of(error) from None
        fields = request.model_dump(exclude_defaults=True)
        if look.study == "diversity":  # it has other defaults, so here an audit's are a choice
            fields |= request.model_dump(include=request.model_fields_set & SLIGHT_NOISE.keys())
        return cls(
            fields, look, CheckRequest.of({k: v for k, v in of_check.items() if v is not None})
        )

    @property
    def check_fields(self) -> Fields:
        return self.check.model_dump(exclude_none=True)

    def lasting(self) -> dict[str, Any]:
        """The values that stay when a lesson or a study sets all the others."""
        of_check = {CHECK + name: value for name, value in self.check_fields.items()}
        return of_check | {"theme": self.look.theme}

    @property
    def problem(self) -> tuple[str | None, str | None]:
        return self.fields.get("equation"), self.fields.get("truth")

    def values(self) -> dict[str, Any]:
        fields = dict(self.fields)
        fields |= {INPUT + name: value for name, value in fields.pop("inputs", {}).items()}
        of_check = {CHECK + name: value for name, value in self.check_fields.items()}
        return fields | self.look.model_dump(exclude_defaults=True) | of_check

    def query(self) -> str:
        def text(value: Any) -> str:
            return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)

        values = self.values()
        if self.look.view == "check" and self.fields == {"equation": FIRST_EQUATION}:
            del values["equation"]
        return "?" + urlencode({k: text(v) for k, v in values.items()}, safe=",()")
