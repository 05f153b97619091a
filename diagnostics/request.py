"""What to audit: one request for REST, Python, the command line and the dashboard."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..errors import RequestError
from ..formats import store
from ..formats.resampling import seam_notes, to_grid
from ..formats.state import MAX_POINTS as MAX_STATE_POINTS
from ..formats.state import BaseState
from ..models.card import MAX_DEMOS, ModelCard
from ..models.prompts import CorruptionKind, PromptMaker
from ..models.task import MAX_POINTS, MIN_POINTS, PAPER_BANDWIDTH, PAPER_POINTS
from ..solvers import fourier
from ..solvers.arrays import State
from ..solvers.equation import MAX_PEAK, Equation
from ..solvers.registry import equations, get_equation

MAX_CONTEXTS = 100
MAX_HORIZON = 100.0
DEFAULT_DEMOS, DEFAULT_MODES, DEFAULT_MAX_MODE = 5, 16, 40
MODE_FIELDS = ("bandwidth", "modes", "max_mode")

Seed = Annotated[int, Field(ge=0, lt=2**32 + MAX_CONTEXTS)]
Values = Annotated[tuple[float, ...], Field(min_length=4, max_length=MAX_STATE_POINTS)]


class AuditRequest(BaseModel):
    """A field left out takes its default from the equation and the model.

    Further fields are the model's own options, and η under the equation's name for it.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    equation: str
    eta: float | tuple[float, ...] | None = Field(None, description="The hidden parameter")
    base: str | Values | None = Field(
        None, description="A named state, `random`, an uploaded state's id, or the values"
    )
    model: str | None = Field(None, description="A name from /models")
    demos: int | None = Field(None, ge=1, le=MAX_DEMOS, description="Pairs in the prompt")
    seed: Seed = Field(0, description="Which prompt")
    contexts: int = Field(
        1, ge=1, le=MAX_CONTEXTS, description="Prompts to repeat over: seed, seed + 1, …"
    )
    base_seed: Seed | None = Field(None, description="Which `random` base; `seed` by default")
    bandwidth: int | None = Field(None, ge=1, description="Modes in the demos and a `random` base")
    corruption: float = Field(0.0, ge=0, le=1, description="0 is the clean prompt")
    corruption_kind: CorruptionKind = Field("mismatch", description="How the prompt is corrupted")
    modes: int | None = Field(None, ge=1, description="Sine–cosine pairs in the projected map")
    max_mode: int | None = Field(None, ge=1, description="Last mode of the gain curves")
    n: int | None = Field(
        None, ge=MIN_POINTS, le=MAX_POINTS, description="Grid size, if the model leaves it open"
    )
    horizon: float | None = Field(
        None, ge=0, le=MAX_HORIZON, description="Final time, if the model leaves it open"
    )

    @field_validator("*", mode="before")
    @classmethod
    def _plain_numbers(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("true and false are not allowed")
        return value.tolist() if hasattr(value, "tolist") else value

    @field_validator("eta", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) and "," in value else value

    @classmethod
    def parse(cls, equation: str, fields: Mapping[str, Any]) -> Self:
        """From a user's fields, in which η may go by the equation's name for it."""
        chosen = get_equation(equation)
        given = {name: value for name, value in fields.items() if value is not None}
        if (named := given.pop("equation", chosen.name)) not in (chosen.name, equation):
            raise RequestError(f"the field equation is {named!r:.80}, but this is {chosen.name}")
        alias = chosen.parameter.name
        for other in given.keys() & {e.parameter.name for e in equations()} - {alias, "eta"}:
            names = " or ".join(dict.fromkeys([alias, "eta"]))
            raise RequestError(f"{chosen.name} has no parameter {other}; give {names}")
        if alias != "eta" and alias in given:
            if "eta" in given:
                raise RequestError(f"{alias} and eta are two names for one parameter; give one")
            given["eta"] = given.pop(alias)
        try:
            return cls.model_validate(given | {"equation": chosen.name})
        except ValidationError as error:
            raise _explained(error, alias if alias in fields else "eta") from None

    def resolve(self, card: ModelCard) -> "ResolvedRequest":
        """Fill every default for this model, and refuse what cannot be audited."""
        equation = get_equation(self.equation)
        if card.equation not in (None, equation.name):
            raise RequestError(
                f"model {card.name!r} is for {card.equation}, not {equation.name}; "
                f"choose a model of {equation.name}"
            )
        n = _fixed_by_model("n", self.n, card.n, PAPER_POINTS)
        fields = defaults(equation, card, n)
        fields["base_seed"] = self.seed
        fields |= {name: value for name, value in self.__dict__.items() if value is not None}
        equation.check(fields["eta"])
        horizon = _fixed_by_model("horizon", self.horizon, card.horizon, equation.horizon)
        if equation.horizon == 0 and horizon != 0:
            raise RequestError(f"{equation.name} is a steady problem and takes no horizon")
        if equation.horizon > 0 and horizon < 1e-6:
            raise RequestError(f"horizon must be from 1e-6 to {MAX_HORIZON:g}, got {horizon:g}")
        if (demos := fields["demos"]) > card.max_demos:
            raise RequestError(f"{card.name} holds up to {card.max_demos} demos, got {demos}")
        try:
            options = card.options.model_validate(self.model_extra)
        except ValidationError as error:
            known = [
                equation.parameter.name,
                *AuditRequest.model_fields,
                *card.options.model_fields,
            ]
            raise RequestError.of(error, dict.fromkeys(known)) from None
        for name in MODE_FIELDS:
            if fields[name] > (highest := fourier.highest_mode(n)):
                raise RequestError(
                    f"{name} must be from 1 to {highest} on {n} points, got {fields[name]}"
                )

        fields |= options.model_dump() | {"model": card.name, "n": n, "horizon": horizon}
        request = ResolvedRequest.model_construct(**fields)
        request.base_state(card)
        return request


class ResolvedRequest(AuditRequest):
    """A request with every default filled in. Sent again, it asks for the same audit."""

    eta: float | tuple[float, ...]
    base: str | Values
    model: str
    demos: int
    base_seed: int
    bandwidth: int
    modes: int
    max_mode: int
    n: int
    horizon: float

    def prompt_maker(self, card: ModelCard) -> PromptMaker:
        equation = get_equation(self.equation)
        return PromptMaker(
            equation=equation,
            n=self.n,
            horizon=self.horizon,
            bandwidth=self.bandwidth,
            trained_range=card.trained_range or equation.parameter.trained,
        )

    def base_state(self, card: ModelCard) -> BaseState:
        """The base on the model's grid."""
        equation = get_equation(self.equation)
        if not isinstance(self.base, str):
            given = np.array(self.base)
            state = _on_grid(given, self.n)
            return BaseState(state.values, (*state.notes, *seam_notes(given)))
        if self.base in equation.base_states:
            values = np.asarray(equation.base_states[self.base](fourier.grid(self.n)), dtype=float)
        elif self.base == "random":
            values = self.prompt_maker(card).queries(self.base_seed, 1)[0]
        elif store.is_id(self.base):
            return _stored_on_grid(store.describe(self.base).id, self.n)
        else:
            raise RequestError(f"unknown base {self.base[:80]!r}; {_bases_allowed(equation)}")
        return _on_grid(values, self.n)


def defaults(equation: Equation[Any], card: ModelCard | None, n: int) -> dict[str, Any]:
    """The defaults that depend on the equation, the model or the grid."""
    highest = fourier.highest_mode(n)
    return {
        "eta": equation.parameter.default,
        "base": next(iter(equation.base_states)),
        "demos": min(DEFAULT_DEMOS, card.max_demos) if card else DEFAULT_DEMOS,
        "bandwidth": min((card and card.bandwidth) or PAPER_BANDWIDTH, highest),
        "modes": min(DEFAULT_MODES, highest),
        "max_mode": min(DEFAULT_MAX_MODE, highest),
    }


def _on_grid(values: State, n: int) -> BaseState:
    if not (peak := np.abs(values).max()) <= MAX_PEAK:
        raise RequestError(
            f"the base state peaks at {peak:.4g}; the limit is {MAX_PEAK:g}, so rescale it"
        )
    return to_grid(values, n)


@lru_cache(maxsize=64)
def _stored_on_grid(state_id: str, n: int) -> BaseState:
    """An id is a hash of the values, so this cannot go stale."""
    return _on_grid(store.load(state_id), n)


def check_direction(direction: Any, n: int) -> State:
    """A perturbation as n finite numbers."""
    try:
        values = np.array(direction.tolist() if hasattr(direction, "tolist") else direction, float)
    except (TypeError, ValueError, OverflowError):
        values = np.array(np.nan)
    if values.shape != (n,) or not np.all(np.abs(values) < 1e100):
        got = f", got {len(values)}" if values.ndim == 1 and len(values) != n else ""
        raise RequestError(f"direction must be a list of {n} finite numbers{got}")
    return values


def _explained(error: ValidationError, eta_name: str) -> RequestError:
    """pydantic reports each member of a union; say what the field takes instead."""
    problem = error.errors()[0]
    if problem["loc"][:1] == ("eta",):
        return RequestError(
            f"{eta_name} must be a finite number (a list of them for a vector), "
            f"got {problem['input']!r:.60}"
        )
    if problem["loc"][:1] == ("base",):
        return RequestError(
            f"base must be a name, an id, or one flat list of 4 to {MAX_STATE_POINTS:,} finite "
            "numbers (no NaN)"
        )
    return RequestError.of(error)


def _fixed_by_model(field: str, asked: Any, fixed: Any, default: Any) -> Any:
    if asked is not None and fixed is not None and asked != fixed:
        raise RequestError(f"this model's {field} is {fixed:g}, got {asked:g}; leave {field} out")
    return next(value for value in (fixed, asked, default) if value is not None)


def _bases_allowed(equation: Equation[Any]) -> str:
    return f"choose from {', '.join(equation.base_states)}, random, or an uploaded state's id"
