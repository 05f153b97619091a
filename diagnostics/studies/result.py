"""The result of a study."""

from typing import Any, Literal, TypeAlias

from pydantic import Field

from ..drawn import Drawn
from ..sections import Both, Curve, Geometry, Rows, Section, Values
from ..table import Table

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
]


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
        >>> result = ts.rollout(net, data=runs, steps=5)
        >>> result.column("prediction_error").round(2).tolist()
        [0.01, 0.02, 0.03, 0.04, 0.05]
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
    settings: dict[str, Any] = Field({}, description="The study's own fields, such as `steps`")
    summary: dict[str, int | float | None] = {}
    notes: list[str] = Field([], description="What the numbers say, and what was assumed")
    fields: Frames | None = Field(None, description="For `rollout`")
    spectra: Spectra | None = Field(None, description="For `rollout`")

    def __repr__(self) -> str:
        size = f"{len(self.rows)} rows of {', '.join(self.columns)}"
        return "\n".join([f"Study {self.study}: {size}", *(f"  {note}" for note in self.notes)])
