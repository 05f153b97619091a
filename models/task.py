"""What a model was made for."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..core.grid import MAX_CHANNELS, Grid
from ..solvers.equation import LARGEST, Equation
from ..solvers.fourier import highest_mode

MIN_POINTS = 4
MAX_VALUES = 2**22


def comma_separated(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        return value.strip().strip("[]()").split(",")
    return value


def one_or_each(values: Any) -> Any:
    """A single number where there is one axis."""
    return values[0] if isinstance(values, tuple) and len(values) == 1 else values


def _points(n: int | tuple[int, ...]) -> Any:
    shape = n if isinstance(n, tuple) else (n,)
    if not 1 <= len(shape) <= 3 or min(shape) < MIN_POINTS or math.prod(shape) > MAX_VALUES:
        raise ValueError(
            f"a grid has one to three axes of {MIN_POINTS} or more points, and up to "
            f"{MAX_VALUES:,} points in all"
        )
    return one_or_each(n)


def _lengths(length: float | tuple[float, ...]) -> Any:
    lengths = length if isinstance(length, tuple) else (length,)
    if not (lengths and all(1 / LARGEST <= each <= LARGEST for each in lengths)):
        raise ValueError("a length must be positive")
    return one_or_each(length)


Points = Annotated[int | tuple[int, ...], BeforeValidator(comma_separated), AfterValidator(_points)]
Lengths = Annotated[
    float | tuple[float, ...], BeforeValidator(comma_separated), AfterValidator(_lengths)
]
Channels = Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
Horizon = Annotated[float, Field(ge=0, le=LARGEST)]


class Task(BaseModel):
    """The equation, grid, step and data of a model. A field is None where it is left open."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    equation: str | None = None
    n: Points | None = None
    length: Lengths | None = None
    channels: Channels | None = None
    horizon: Horizon | None = None
    trained_range: tuple[float, float] | None = None
    bandwidth: int | None = Field(None, ge=1)

    def task_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Task.model_fields}


class TrainedTask(Task):
    """The task of a checkpoint, which leaves nothing open."""

    equation: str
    n: Points
    length: Lengths = 1.0  # version 1 of the format knew no other
    horizon: Horizon
    trained_range: tuple[float, float]
    bandwidth: int = Field(ge=1)

    @model_validator(mode="after")
    def _bandwidth_fits(self) -> Self:
        if self.bandwidth > (highest := highest_mode(min(self.grid.shape))):
            raise ValueError(f"bandwidth must be from 1 to {highest}, got {self.bandwidth}")
        return self

    @property
    def grid(self) -> Grid:
        return Grid(self.n, self.length)

    @classmethod
    def standard(cls, equation: Equation[Any], **changes: Any) -> Self:
        """The equation's own grid, horizon, range and bandwidth, with each change not None."""
        standard = {
            "equation": equation.name,
            "n": equation.default_grid.shape,
            "length": equation.default_grid.length,
            "horizon": equation.horizon,
            "trained_range": equation.parameter.trained,
            "bandwidth": equation.default_bandwidth,
        }
        return cls.model_validate(standard | {k: v for k, v in changes.items() if v is not None})
