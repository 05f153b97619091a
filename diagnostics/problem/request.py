"""What to audit: one request for REST, Python, the command line and the dashboard."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ...core.arrays import State
from ...core.basis import BasisName
from ...core.grid import Grid
from ...core.space import Space
from ...errors import RequestError
from ...models.architectures import MAX_DEMOS
from ...models.metadata import ModelMetadata
from ...models.prompts import CorruptionKind
from ...models.task import Channels, Horizon, Lengths, Points, comma_separated
from ...solvers.registry import equations, get_equation
from .defaults import resolved_fields
from .fields import (
    ARRAY_FIELDS,
    Base,
    Data,
    Demos,
    NamedInputs,
    OneSpace,
    Outputs,
    Spaces,
    Stack,
    check_spaces_are_whole,
)
from .sources import Source, has_state, main_source
from .user_arrays import as_array

MAX_CONTEXTS = 100
# Over REST, where two such matrices are 40 MB of JSON.
MAX_JACOBIAN_VALUES = 1024


Seed = Annotated[int, Field(ge=0, lt=2**32 + MAX_CONTEXTS)]
Hidden = Annotated[float | tuple[float, ...], BeforeValidator(comma_separated)]


class AuditRequest(BaseModel):
    """The fields of an audit. One that is left out takes its default from the model and equation.

    Further fields are the model's own options, and η under the equation's name for it.

    Example:
        >>> AuditRequest.parse("burgers", {"c": 0.02, "states": 10}).eta
        0.02
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    equation: str | None = None
    eta: Hidden | None = Field(None, description="The hidden parameter")
    base: Base | None = Field(
        None, description="A named state, `random`, an uploaded state's id, or the values"
    )
    states: Stack | None = Field(
        None, description="In place of `base`: a count of random states, a stack, or a stack's id"
    )
    inputs: NamedInputs | None = Field(
        None,
        description="A map's inputs, or by name what a step is told besides its state: for each, "
        "a stack or a stack's id",
    )
    outputs: Outputs | None = Field(
        None, description="In place of `truth`: a steady map's true output for each of `inputs`"
    )
    data: Data | None = Field(
        None, description="In place of `truth`: runs of shape (runs, frames, …), or their id"
    )
    space: Spaces | None = Field(
        None,
        description='Where the states or inputs lie: {"kind": "mesh", "points": …, "cells": …}, '
        '{"kind": "sphere", "lat": …, "lon": …} or {"kind": "grid", "shape": …}, each with an '
        'optional "mask"; or one for each named input',
    )
    output_space: OneSpace | None = Field(None, description="Where a map's output lies")
    varied: str | None = Field(
        None, description="Which named input the result is about; a map's worst by default"
    )
    shown: int | None = Field(
        None, ge=0, description="Which of the states is plotted; the worst by default"
    )
    model: str | None = Field(None, description="A name from /models")
    truth: str | None = Field(None, description="A name from /truths, in place of our solver")
    prompt: Demos | None = Field(None, description="Your own demos: [inputs, outputs]")
    demos: int | None = Field(None, ge=1, le=MAX_DEMOS, description="Pairs in the prompt")
    seed: Seed = Field(0, description="Which prompt")
    contexts: int = Field(
        1, ge=1, le=MAX_CONTEXTS, description="Prompts to repeat over: seed, seed + 1, …"
    )
    base_seed: Seed | None = Field(None, description="Which random states; `seed` by default")
    bandwidth: int | None = Field(None, ge=1, description="Modes in the demos and random states")
    corruption: float = Field(0.0, ge=0, le=1, description="0 is the clean prompt")
    corruption_kind: CorruptionKind = Field("mismatch", description="How the prompt is corrupted")
    modes: int | None = Field(None, ge=1, description="The largest |k| in the projected map")
    max_mode: int | None = Field(None, ge=1, description="Last mode of the gain curves")
    basis: BasisName = Field(
        "fourier",
        description="sine or cosine for walls, or pod. A mesh, a mask and a sphere have their own",
    )
    n: Points | None = Field(None, description="Points, or one number for each axis")
    length: Lengths | None = Field(None, description="The domain's size, or one for each axis")
    channels: Channels | None = Field(None, description="Fields on the first axis of a state")
    horizon: Horizon | None = Field(None, description="The time that one step advances")
    endpoint: bool | None = Field(
        None, description="Whether the last point of given values repeats the first"
    )
    notes: tuple[str, ...] = Field((), description="What was decided in reading the states")
    assumed: tuple[str, ...] = Field((), description="The fields that were filled by a guess")

    @field_validator("*", mode="before")
    @classmethod
    def _plain_numbers(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and info.field_name != "endpoint":
            raise ValueError("true and false are not allowed")
        is_array = info.field_name in ARRAY_FIELDS
        return value.tolist() if hasattr(value, "tolist") and not is_array else value

    @classmethod
    def parse(
        cls, equation: str | None, fields: Mapping[str, Any], *, needs_truth: bool = True
    ) -> Self:
        """From a user's fields, in which η may go by the equation's name for it."""
        given = {name: value for name, value in fields.items() if value is not None}
        named = given.pop("equation", equation)
        alias = "eta"
        if equation := equation or named:
            chosen = get_equation(equation)
            if named not in (chosen.name, equation):
                raise RequestError(
                    f"the field equation is {named!r:.80}, but this is {chosen.name}"
                )
            given["equation"], alias = chosen.name, chosen.parameter.name
        elif needs_truth and not given.keys() & {"truth", "data", "outputs"}:
            raise RequestError(
                "name an equation, such as burgers, or give your solver as `truth`, or your runs "
                "as `data`, or a steady map's `outputs`"
            )
        if alias in cls.model_fields:  # a plugin's parameter with a field's name goes by `eta`
            alias = "eta"
        for other in given.keys() & {e.parameter.name for e in equations()} - {alias}:
            if other not in cls.model_fields:
                names = " or ".join(dict.fromkeys([alias, "eta"]))
                owner = given.get("equation", "the truth")
                raise RequestError(f"{owner} has no parameter {other}; give {names}")
        if alias != "eta" and alias in given:
            if "eta" in given:
                raise RequestError(f"{alias} and eta are two names for one parameter; give one")
            given["eta"] = given.pop(alias)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise _explained(error, alias if alias in fields else "eta") from None

    def changed(self, changes: Mapping[str, Any]) -> "AuditRequest":
        given = {
            name: value for name, value in {**dict(self), **changes}.items() if value is not None
        }
        try:
            return AuditRequest.model_validate(given)
        except ValidationError as error:
            raise _explained(error, "eta") from None

    def resolve(self, card: ModelMetadata, truth: ModelMetadata | None = None) -> "ResolvedRequest":
        """Fill every default for this model and truth, and refuse what cannot be audited."""
        check_spaces_are_whole(self.space, self.output_space)
        return ResolvedRequest.model_construct(
            **resolved_fields(vars(self), self.model_extra or {}, card, truth)
        )

    @property
    def source(self) -> Source:
        """How many states there are, and the shape of each if they are given."""
        return main_source(vars(self))

    @property
    def is_test_set(self) -> bool:
        return self.states is not None or self.data is not None or not has_state(vars(self))


class ResolvedRequest(AuditRequest):
    """A request with every default filled in. Sent again, it asks for the same audit."""

    model: str
    demos: int
    base_seed: int
    bandwidth: int
    modes: int
    max_mode: int
    n: Points | None
    length: Lengths
    horizon: float

    @property
    def grid(self) -> Grid:
        """A plain grid with the shape of a state, or of a map's main input."""
        if self.n is None:
            return Grid(self.channels or 1)
        is_complex = any(
            getattr(each, "is_complex", 0) for each in (self.base, self.states, self.data)
        )
        return Grid(self.n, self.length).with_channels(self.channels, is_complex=is_complex)

    @property
    def has_solver(self) -> bool:
        """Only a solver knows the true tangents."""
        return bool(self.truth or self.equation and self.data is None and self.outputs is None)

    @property
    def reference(self) -> str:
        """What the model is compared with."""
        return (self.has_solver and (self.truth or self.equation)) or "the data"


def check_direction(direction: Any, grid: Space) -> State:
    try:
        values = as_array(direction)
        if values.shape == grid.given_shape and (grid.is_complex or not np.iscomplexobj(values)):
            values = grid.from_given(values)
        values = np.array(np.nan if np.iscomplexobj(values) else values, dtype=float)
    except ValueError:
        values = np.array(np.nan)
    if values.shape != grid.state_shape or not np.all(np.abs(values) < 1e100):
        wanted, given = (" × ".join(map(str, shape)) for shape in (grid.state_shape, values.shape))
        got = f", got {given}" if given not in ("", wanted) else ""
        raise RequestError(f"direction must be a list of {wanted} finite numbers{got}")
    return values


def check_jacobian_size(*sizes: int) -> None:
    """For a reply over REST."""
    if (size := max(sizes)) > MAX_JACOBIAN_VALUES:
        raise RequestError(
            f"a reply holds the Jacobians of states of up to {MAX_JACOBIAN_VALUES:,} values, and "
            f"these have {size:,}; use /jvp, or `jacobians` in Python"
        )


def whole_json(record: BaseModel) -> str:
    """With every given array in it, however large."""
    return record.model_dump_json(context={"whole": True})


def _explained(error: ValidationError, eta_name: str) -> RequestError:
    """pydantic reports each member of a union, and would quote a whole array."""
    problem = error.errors()[0]
    field = problem["loc"][0] if problem["loc"] else ""
    if field == "eta":
        return RequestError(
            f"{eta_name} must be a finite number (a list of them for a vector), "
            f"got {problem['input']!r:.60}"
        )
    if field in ARRAY_FIELDS:
        return RequestError(f"{field}: {problem['msg'].removeprefix('Value error, ')}")
    return RequestError.of(error)
