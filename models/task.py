"""What a model was made for."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode

MIN_POINTS, MAX_POINTS = 16, 1024
PAPER_POINTS = 100
PAPER_BANDWIDTH = 16


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    equation: str
    n: int = Field(ge=MIN_POINTS, le=MAX_POINTS)
    horizon: float = Field(ge=0)
    trained_range: tuple[float, float]
    bandwidth: int = Field(ge=1)

    @model_validator(mode="after")
    def _bandwidth_fits(self) -> Self:
        if self.bandwidth > (highest := highest_mode(self.n)):
            raise ValueError(f"bandwidth must be from 1 to {highest}, got {self.bandwidth}")
        return self

    @classmethod
    def standard(cls, equation: Equation[Any], **changes: Any) -> "Task":
        """The equation's own horizon and range, on the paper's grid and bandwidth."""
        standard = {
            "equation": equation.name,
            "n": PAPER_POINTS,
            "horizon": equation.horizon,
            "trained_range": equation.parameter.trained,
            "bandwidth": PAPER_BANDWIDTH,
        }
        return cls.model_validate(standard | changes)
