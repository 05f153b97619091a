"""What an audit finds: one report for REST, Python, the command line and the dashboard."""

import math
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..models.subject import Method
from .request import ResolvedRequest

T = TypeVar("T")

Number: TypeAlias = float | None
Curve: TypeAlias = list[float | None]
Grid: TypeAlias = list[list[float | None]]


def plain(value: Any) -> Any:
    """NumPy data, also inside dicts, as JSON's own types, with None for what is undefined."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def to_dict(self) -> dict[str, Any]:
        """Exactly what REST replies."""
        return self.model_dump(mode="json")


class Both(Section, Generic[T]):
    model: T
    true: T


class ModelSummary(Section):
    name: str
    sha256: str
    architecture: str
    trained_range: tuple[float, float] | None
    bandwidth: int | None


class CosSin(Section):
    cos: Curve
    sin: Curve


class Gains(Section):
    k: list[int]
    model: CosSin
    true: CosSin
    error: CosSin = Field(description="Accumulated over modes 1 to k")


class Maps(Section):
    """Rows are outputs and columns inputs, both ordered cos 1, sin 1, cos 2, …"""

    model: Grid
    true: Grid
    error: Grid = Field(description="|model − true| over the true map's Frobenius norm")


class Phase(Section):
    k: list[int]
    error: Curve = Field(description="Radians, model minus true")
    block_error: Curve


class Metrics(Section):
    prediction_error: Number
    gain_error: Number
    map_error: Number
    phase_error: Number
    block_error: Number
    trusted_modes: int
    off_diagonal: Both[Number]
    off_block: Both[Number]

    def flat(self) -> dict[str, Number]:
        """With off_block_model and the like in place of the nested pairs."""
        flat: dict[str, Number] = {}
        for name, value in self:
            sides = dict(value) if isinstance(value, Both) else {"": value}
            flat |= {f"{name}_{side}".rstrip("_"): number for side, number in sides.items()}
        return flat


METRIC_NAMES = [
    f"{name}{side}"
    for name in Metrics.model_fields
    for side in (("_model", "_true") if name.startswith("off_") else ("",))
]


class MetricsSpread(Metrics):
    trusted_modes: float  # type: ignore[assignment]


class Spread(Section):
    """Sample standard deviations over the prompts."""

    metrics: MetricsSpread
    gains: Gains


class Finding(Section):
    code: str
    severity: Literal["info", "warning", "error"]
    text: str


class Response(Section):
    """A perturbation, both responses to it, and their distance over the true one's norm."""

    direction: Curve
    model: Curve
    true: Curve
    error: Number


class MeanResponse(Section):
    gain: Both[Number] = Field(description="Mean of the response to the constant 1")
    leak: Both[Number] = Field(description="Largest mean from a zero-mean perturbation of RMS 1")


class Stability(Section):
    singular_values: Both[Curve]
    spectral_radius: Both[Number]
    false_growth: Number = Field(description="The model's largest gain where the truth's is ≤ 1")
    worst: Response = Field(description="The perturbation of RMS 1 with the largest error")
    worst_in_map: Response = Field(description="The same among the projected map's modes")
    mean: MeanResponse


class Differentiation(Section):
    method: Method
    dtype: str
    repeat_error: Number
    check_error: Number
    check_uncertainty: Number


class PromptPairs(Section):
    u: Grid
    v: Grid


class Encoder(Section):
    z_true: Curve
    z_estimate: Curve
    z_error: Number = Field(description="‖ẑ − z‖")
    x: Curve = Field(description="The midpoints, where a is given")
    a_true: Curve
    a_estimate: Curve
    a_by_demos: Grid = Field(description="The estimate from the first 1, 2, … demos")
    spectrum: Curve = Field(description="Eigenvalues of GᵀG")
    leverage: Curve
    condition: Number
    effective_dimension: Number
    bias: Curve
    variance: Curve
    remainder: Curve = Field(description="ẑ − z − bias − variance")


class Convergence(Section):
    errors: Curve = Field(description="Distance from the encoded solution after each layer")
    totals: Curve = Field(description="Distance from the true solution after each layer")
    contraction: Number = Field(description="Spectral radius of I − P A(ẑ)")


class Decoder(Convergence):
    preconditioners: dict[str, Convergence]


class Budget(Section):
    """Norms relative to the true solution's; the parts add up to prediction minus truth."""

    encoder: Number
    decoder: Number
    total: Number
    encoded_floor: Number
    encoder_part: Curve
    decoder_part: Curve


class Report(Section):
    """With several contexts, errors and gains are means; arrays in space are the first prompt's."""

    request: ResolvedRequest
    model: ModelSummary
    x: Curve
    base: Curve
    prediction: Both[Curve]
    gains: Gains
    map: Maps
    phase: Phase
    metrics: Metrics
    spread: Spread | None = None
    findings: list[Finding]
    stability: Stability
    differentiation: Differentiation
    truth_error: Number = Field(description="Estimated relative error of the reference solver")
    prompt: PromptPairs | None = Field(description="null for a model that takes no prompt")
    encoder: Encoder | None = None
    decoder: Decoder | None = None
    budget: Budget | None = None

    def base_name(self) -> str:
        return self.request.base if isinstance(self.request.base, str) else "given values"

    def title(self) -> str:
        request = self.request
        eta = ", ".join(f"{value:g}" for value in np.ravel(request.eta))
        return f"Model {self.model.name} on {request.equation}, η = {eta}, base {self.base_name()}"

    def __repr__(self) -> str:
        return "\n".join([self.title(), *(f"  {f.severity}: {f.text}" for f in self.findings)])

    __str__ = __repr__


class Jacobians(Section):
    """Both n × n Jacobians on the grid: row = output point, column = input point."""

    request: ResolvedRequest
    model: list[list[float]]
    true: list[list[float]]
