"""What a study is asked, and what it answers."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...errors import RequestError
from ..drawn import Drawn
from ..problem.request import MAX_CONTEXTS, AuditRequest, ResolvedRequest
from ..sections import Both, Curve, Geometry, Rows, Section, Values, printable
from ..table import Table

MAX_POINTS = 200
MAX_TIME_STEPS = 100_000
MAX_EXPONENTS = 128
MAX_MEMBERS = 1024

StudyName: TypeAlias = Literal[
    "eta",
    "gains",
    "corruption",
    "demos",
    "models",
    "preconditioners",
    "diversity",
    "rollout",
    "lyapunov",
    "adjoint",
    "parameter_sensitivity",
    "assess",
]
Settings: TypeAlias = dict[str, Any]
Names = Annotated[list[str], Field(min_length=1, max_length=16)]
Bounds: TypeAlias = tuple[float | None, float | None]
Deviation = Annotated[float, Field(ge=0)]


def _by_text(given: object) -> object:
    """The keys of JSON are text, so a channel's number becomes text too."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = json.loads(given)
    return {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else given


def _checked_bounds(given: object) -> object:
    """The command line gives `0,` for a lower bound alone."""
    if isinstance(given := _by_text(given), dict):
        return {channel: _checked_bounds(pair) for channel, pair in given.items()}
    ends: Any = given.split(",") if isinstance(given, str) else given
    try:
        low, high = (None if end is None or end == "" else float(end) for end in ends)
    except (TypeError, ValueError):
        raise ValueError(
            f"expected (least, largest), with None for an open end, got {given!r:.60}"
        ) from None
    if low is not None and high is not None and low > high:
        raise ValueError(f"the least value comes first, got {low:g} and {high:g}")
    return None if low == -math.inf else low, None if high == math.inf else high


class StudyRequest(BaseModel):
    """Any further field is an audit's, and holds for every step."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    study: StudyName
    equation: str | None = None
    values: Annotated[list[float], Field(min_length=1, max_length=MAX_POINTS)] | None = Field(
        None, description="The sweep: values of η, corruption levels, demo counts or K"
    )
    contexts: int | None = Field(
        None, ge=1, le=MAX_CONTEXTS, description="Prompts at each point: 5 in a sweep, else 1"
    )
    bases: Names | None = Field(None, description="For `gains`; every named state by default")
    models: Names | None = Field(None, description="For `models`")
    bandwidths: Annotated[list[int], Field(min_length=1, max_length=16)] | None = Field(
        None, description="For `diversity`"
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=MAX_TIME_STEPS,
        description="For `assess`, `rollout`, `lyapunov` and `adjoint`",
    )
    exponents: int | None = Field(None, ge=1, le=MAX_EXPONENTS, description="For `lyapunov`")
    spin_up: int | None = Field(
        None, ge=0, le=MAX_TIME_STEPS, description="For `lyapunov`: steps before the averaging"
    )
    free_steps: int | None = Field(
        None, ge=1, le=MAX_TIME_STEPS, description="For `assess`: how long the model runs alone"
    )
    bounds: Annotated[Bounds | dict[str, Bounds], BeforeValidator(_checked_bounds)] | None = Field(
        None,
        description="For `assess`: the least and the largest value allowed, either of which may "
        "be null; or such a pair under each channel's number or name",
    )
    stationary: bool | None = Field(
        None, description="For `assess`: whether the true runs have settled; tested by default"
    )
    noise: Annotated[Deviation | dict[str, Deviation], BeforeValidator(_by_text)] | None = Field(
        None,
        description="For `assess`: the standard deviation of the data's noise, or one under each "
        "channel's number or name; estimated by default",
    )
    tangents: bool | None = Field(
        None, description="For `rollout`: whether perturbations are carried along, which is slow"
    )
    threshold: float | None = Field(
        None, gt=0, description="For `rollout`: the error at which `valid_steps` ends; 0.3"
    )
    members: int | None = Field(
        None,
        ge=1,
        le=MAX_MEMBERS,
        description="For `rollout`: a random model's runs from each state",
    )
    objective: Literal["norm", "misfit"] | None = Field(
        None, description="For `adjoint`: ½‖u‖², or the misfit to a true run"
    )

    @property
    def fixed(self) -> AuditRequest:
        """The audit fields. Only the exponents of a model can be measured with no truth at all."""
        needs_truth = self.study != "lyapunov"
        return AuditRequest.parse(self.equation, self.model_extra or {}, needs_truth=needs_truth)

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        given = {name: value for name, value in fields.items() if value is not None}
        for name in given.keys() & cls.model_fields:
            if isinstance(given[name], bool) and name not in ("tangents", "stationary"):
                raise RequestError(f"{name}: true and false are not allowed")
            given[name] = given[name].tolist() if hasattr(given[name], "tolist") else given[name]
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise RequestError.of(error) from None


class Step(BaseModel):
    """One point of a study under one prompt."""

    study: StudyName
    point: dict[str, int | float | str]
    request: ResolvedRequest
    settings: Settings = {}


class Frames(Section):
    """One state's two runs under the first prompt. Long runs and fine grids are thinned."""

    step: list[int]
    axes: Rows
    model: Values
    true: Values
    space: Geometry | None = Field(None, description="Its `axes` are those before any thinning")


class Spectra(Section):
    """Each shell's part of the mean square, averaged over time, states and prompts."""

    k: list[int]
    energy: Both[Curve]


class StudyResult(Table, Drawn):
    """The table of a study.

    Each measured column is a mean over the states and prompts, and `…_std` is its standard
    deviation.

    Example:
        >>> result = tangentscope.rollout("burgers", steps=50)
        >>> result.column("prediction_error"), result.summary["valid_steps"]
    """

    study: StudyName
    equation: str | None
    parameter: str
    logarithmic: bool
    trained_range: tuple[float, float] | None
    bandwidth: int | None
    contexts: int
    fixed: dict[str, Any] = Field(description="The resolved audit fields that every step shares")
    models: dict[str, str] = Field(description="Each model's sha256")
    settings: Settings = Field({}, description="The study's own fields, such as `steps`")
    summary: dict[str, int | float | None] = {}
    notes: list[str] = Field([], description="What the numbers say, and what was assumed")
    fields: Frames | None = Field(None, description="For `rollout`")
    spectra: Spectra | None = Field(None, description="For `rollout`")

    def __repr__(self) -> str:
        size = f"{len(self.rows)} rows of {', '.join(self.columns)}"
        return "\n".join([f"Study {self.study}: {size}", *(f"  {note}" for note in self.notes)])

    __str__ = printable
