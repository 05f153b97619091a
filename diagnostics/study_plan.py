"""Studies as lists of single-prompt audits, and the table that their readings make."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import RequestError
from ..models.card import ModelCard
from ..solvers.equation import Equation
from ..solvers.registry import get_equation
from .request import DEFAULT_DEMOS, MAX_CONTEXTS, AuditRequest, ResolvedRequest
from .spectral import deviation
from .table import Row, Table

MAX_POINTS = 200
MAX_STEPS = 5000
DECODER_STUDIES = ("preconditioners", "diversity")
SLIGHT_NOISE = {"corruption": 0.01, "corruption_kind": "noise"}

StudyName: TypeAlias = Literal[
    "eta", "gains", "corruption", "demos", "models", "preconditioners", "diversity"
]
CardOf: TypeAlias = Callable[[str | None], ModelCard]
Points: TypeAlias = Iterator[tuple[Row, dict[str, Any]]]
Names = Annotated[list[str], Field(min_length=1, max_length=16)]


class StudyRequest(BaseModel):
    """Any further field is an audit's, and holds for every step."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    study: StudyName
    equation: str
    values: Annotated[list[float], Field(min_length=1, max_length=MAX_POINTS)] | None = Field(
        None, description="The sweep: values of η, corruption levels, demo counts or K"
    )
    contexts: int = Field(5, ge=1, le=MAX_CONTEXTS, description="Prompts at each point")
    bases: Names | None = Field(None, description="For `gains`; every named state by default")
    models: Names | None = Field(None, description="For `models`")
    bandwidths: Annotated[list[int], Field(min_length=1, max_length=16)] | None = Field(
        None, description="For `diversity`"
    )

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        given = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in fields.items()}
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            raise RequestError.of(error) from None


class Step(BaseModel):
    study: StudyName
    point: dict[str, int | float | str]
    request: ResolvedRequest


class StudyResult(Table):
    """Each measured column is a mean over the prompts; `…_std` is its standard deviation."""

    study: StudyName
    equation: str
    parameter: str
    logarithmic: bool
    trained_range: tuple[float, float] | None
    bandwidth: int | None
    contexts: int
    fixed: dict[str, Any] = Field(description="The resolved audit fields that every step shares")
    models: dict[str, str] = Field(description="Each model's sha256")


@dataclass
class Plan:
    """Everything about a study that can be checked without computing."""

    request: StudyRequest
    card_of: CardOf

    def __post_init__(self) -> None:
        request = self.request
        self.equation: Equation[Any] = get_equation(request.equation)
        self.fixed = AuditRequest.parse(self.equation.name, request.model_extra or {})
        takes = {"gains": "bases", "models": "models", "diversity": "bandwidths"}
        for study, field in takes.items():
            if getattr(request, field) and request.study != study:
                raise RequestError(f"only the {study} study takes {field}")
        names: Sequence[str | None] = [*(request.models or ())] or [self.fixed.model]
        self.cards = [self.card_of(name) for name in names]
        self._points = {tuple(point.items()): fields for point, fields in self._sweep()}
        if (count := len(self._points) * request.contexts) > MAX_STEPS:
            raise RequestError(
                f"this study has {count} steps (points × contexts); the limit is {MAX_STEPS}"
            )
        self.steps = [step for point in self._points for step in self._steps(point)]

    def result(self, readings: list[list[Row]]) -> StudyResult:
        """`readings` holds each step's rows. A row's `at` says where in the step it was taken."""
        groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for step, rows in zip(self.steps, readings, strict=True):
            for row in rows:
                measured = {name: value for name, value in row.items() if name != "at"}
                groups[(*step.point.items(), *row.get("at", {}).items())].append(measured)
        card, parameter = self.cards[0], self.equation.parameter
        result: StudyResult = StudyResult.of(
            (dict(point) | averaged(rows) for point, rows in groups.items()),
            study=self.request.study,
            equation=self.equation.name,
            parameter=f"largest of {parameter.name}" if parameter.is_vector else parameter.name,
            logarithmic=parameter.logarithmic,
            trained_range=card.trained_range,
            bandwidth=card.bandwidth,
            contexts=self.request.contexts,
            fixed={
                name: value
                for name, value in self.steps[0].request
                if all(getattr(step.request, name, None) == value for step in self.steps)
            },
            models={card.name: card.sha256 for card in self.cards},
        )
        return result

    def _steps(self, point: tuple[tuple[str, Any], ...]) -> Iterator[Step]:
        changes = dict(self._points[point])
        card = changes.pop("card", self.cards[0])
        fields = dict(self.fixed) | changes
        first = AuditRequest.parse(self.equation.name, fields).resolve(card)
        for seed in range(first.seed, first.seed + self.request.contexts):
            request = first.model_copy(update={"seed": seed})
            yield Step(study=self.request.study, point=dict(point), request=request)

    def _sweep(self) -> Points:
        request, card = self.request, self.cards[0]
        values: list[Any] | None = request.values
        if request.study in DECODER_STUDIES and not card.has_decoder:
            raise RequestError(f"the {request.study} study needs an encoder–decoder model")
        match request.study:
            case "eta":
                yield from self._etas(np.linspace(-0.25, 1.25, 13))
            case "gains":
                own = [] if self.fixed.base is None else [self.fixed.base]
                for base in request.bases or own or self.equation.base_states:
                    label = {"base": base if isinstance(base, str) else "given"}
                    for point, fields in self._etas(np.linspace(0, 1, 5)):
                        yield label | point, fields | {"base": base}
            case "corruption":
                for level in values or [step / 5 for step in range(6)]:
                    yield {"corruption": level}, {"corruption": level}
            case "demos":
                counts = [d for d in (1, 2, 3, 4, 5, 8, 16, 32, 64) if d <= card.max_demos]
                for count in values or counts:
                    yield {"demos": int(count)}, {"demos": count}
            case "models":
                yield from self._models()
            case "preconditioners":
                if values:
                    raise RequestError("the preconditioners study takes layers, and no values")
                yield {}, {}
            case "diversity":
                yield from self._diversity(values or [2, 4, 8, 12, 16])

    def _etas(self, fractions: np.ndarray) -> Points:
        """A vector η keeps its direction, and the sweep sets its largest component."""
        parameter = self.equation.parameter
        low, high = self.cards[0].trained_range or parameter.trained
        if parameter.is_vector:
            fractions = np.clip(fractions, -0.1, 1.1)
        default = np.clip(parameter.between(low, high, fractions), *parameter.accepted)
        own = np.asarray(parameter.default if self.fixed.eta is None else self.fixed.eta)
        for value in self.request.values or [float(f"{value:.3g}") for value in default]:
            if parameter.is_vector and own.any():
                yield {"eta": value}, {"eta": value * (own / own.flat[np.abs(own).argmax()])}
            else:
                yield {"eta": value}, {"eta": value}

    def _models(self) -> Points:
        cards = self.cards
        if len({card.name for card in cards}) < max(len(cards), 2):
            raise RequestError("the models study needs `models`: two or more different names")
        shared = same_prompts(cards, dict(self.fixed))
        for card in cards:
            for point, fields in self._etas(np.linspace(-0.25, 1.25, 7)):
                yield {"model": card.name} | point, fields | shared | {"card": card}

    def _diversity(self, sizes: list[float]) -> Points:
        """Without noise every K is recovered exactly, so the default corruption is 1% of it."""
        given = self.fixed.model_fields_set
        noise = {name: value for name, value in SLIGHT_NOISE.items() if name not in given}
        for bandwidth in self.request.bandwidths or [1, 4, 16]:
            for size in sizes:
                if size not in range(1, 65):
                    raise RequestError(f"the diversity study's values are sizes K, got {size:g}")
                z = np.random.default_rng(self.fixed.seed).uniform(-1, 1, int(size))
                point = {"bandwidth": bandwidth, "components": int(size)}
                yield point, noise | {"bandwidth": bandwidth, "eta": z}


def same_prompts(cards: Sequence[ModelCard], given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields to add to `given` so that these models all get one prompt."""
    shared: dict[str, Any] = {"demos": min(DEFAULT_DEMOS, *(card.max_demos for card in cards))}
    shared["bandwidth"] = max(card.bandwidth or 0 for card in cards) or None
    for field in ("n", "horizon"):
        shared[field] = next((v for card in cards if (v := getattr(card, field))), None)
    usual = get_equation(given["equation"]).parameter.trained
    ranges = {card.trained_range or usual for card in cards if card.uses_prompt}
    if given.get("corruption") and given.get("corruption_kind") != "noise" and len(ranges) > 1:
        raise RequestError(
            "this corruption depends on the trained range, which differs between these models; "
            "use corruption_kind noise"
        )
    return {field: value for field, value in shared.items() if given.get(field) is None}


def averaged(rows: list[Row]) -> Row:
    """Each column's mean, and its standard deviation as `…_std`."""
    summary: Row = {}
    for name in rows[0]:
        values = np.array([row[name] for row in rows], dtype=float)
        summary[name] = values.mean()
        summary[f"{name}_std"] = deviation(values) if len(values) > 1 else None
    return summary
