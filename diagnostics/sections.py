"""The parts of a report, in JSON's own types."""

import math
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..core.basis import BasisName
from ..core.operator import Method

T = TypeVar("T")

Number: TypeAlias = float | None
Curve: TypeAlias = list[float | None]
Rows: TypeAlias = list[list[float | None]]
# Lists nested like the axes of a state, or of a stack of states.
Values: TypeAlias = list[Any]
Severity: TypeAlias = Literal["info", "warning", "error"]


def plain(value: Any) -> Any:
    """NumPy data, also inside dicts, as JSON's own types, with None for what is undefined."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def to_dict(self) -> dict[str, Any]:
        """The result in JSON's own types, exactly as the service replies it."""
        return self.model_dump(mode="json")


class Both(Section, Generic[T]):
    model: T
    true: T


# pickle finds a class of this kind only if it was first named at the top of a module.
_PAIRS = Both[Number], Both[Curve], Both[Values]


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
    data: Curve | None = Field(None, description="The data's amplitude, over its largest")


class Maps(Section):
    """Rows are outputs and columns inputs, both in the order of the report's `columns`."""

    model: Rows
    true: Rows
    error: Rows = Field(description="|model − true| over the true map's Frobenius norm")


class Phase(Section):
    k: list[int]
    error: Curve = Field(description="Radians, model minus true")
    block_error: Curve


class Metrics(Section):
    tangent_error: Number = Field(
        description="The tangent's error, weighted by the data's spectrum"
    )
    excess_growth: Number = Field(description="ρ(model) / max(ρ(true), 1) − 1, at the worst state")
    compounded_error: Number = Field(description="A linear forecast of the error after 20 steps")
    prediction_error: Number
    gain_error: Number
    map_error: Number
    phase_error: Number
    block_error: Number
    trusted_modes: int | None
    off_diagonal: Both[Number]
    off_block: Both[Number]
    anomaly_error: Number = Field(None, description="The output's error over its centred norm")
    tangent_error_along_data: Number = Field(
        None, description="The tangent error along differences between the states"
    )

    def flat(self) -> dict[str, Number]:
        """The metrics by name, with off_block_model and the like in place of the nested pairs."""
        flat: dict[str, Number] = {}
        for name, value in self:
            sides = dict(value) if isinstance(value, Both) else {"": value}
            flat |= {f"{name}_{side}".rstrip("_"): number for side, number in sides.items()}
        return flat


METRIC_NAMES = [
    f"{name}{ending}"
    for name in Metrics.model_fields
    for ending in (("_model", "_true") if name.startswith("off_") else ("",))
]


class MetricsSpread(Metrics):
    trusted_modes: Number  # type: ignore[assignment]


class Spread(Section):
    """Sample standard deviations over the states and prompts."""

    metrics: MetricsSpread
    gains: Gains


class Uncertainty(Section):
    """How unsure two metrics are, where a large grid or finite differences make them estimates."""

    tangent_error: Number = Field(description="The standard error over the random directions")
    excess_growth: Number = Field(description="The residuals of Arnoldi's eigenpairs")
    finite_differences: Number = Field(None, description="What they add to the tangent error")
    excess_growth_range: Curve = Field([], description="The lowest and highest that it can be")


class Causes(Section):
    """The parts of the tangent error, each on that error's own scale. They may overlap."""

    gain: Number
    phase: Number
    coupling: Number
    mean: Number = Field(description="Where the truth conserves the mean")


class ByChannel(Section):
    """One entry for each channel of the output."""

    tangent_error: Curve
    anomaly_error: Curve
    compounded_error: Curve


class Cut(Section):
    """The plane through a solid mesh on which it is drawn."""

    z: float
    tetrahedra: list[list[int]] = Field(description="Those that reach the plane")


class Geometry(Section):
    """A space, as far as plots need it."""

    kind: Literal["grid", "mesh", "sphere", "numbers"]
    shape: list[int]
    channels: int | None
    is_complex: bool = Field(description="Each field is then two channels, its real part first")
    basis: BasisName
    centre: Curve = Field(description="Each channel's mean over the test set")
    scale: Curve = Field(description="Its standard deviation; null for a constant channel")
    axes: Rows | None = Field(description="A grid's positions, or latitudes and longitudes")
    points: list[list[float]] | None = Field(description="A mesh's nodes")
    triangles: list[list[int]] | None = Field(description="Its cells, unless they are tetrahedra")
    cut: Cut | None = None
    lon_first: bool = Field(False, description="On a sphere: the first axis is the longitude")
    names: list[str] | None = Field(None, description="Each channel's name, if they have names")

    def channel_label(self, channel: int) -> str:
        """What a sentence calls a channel: its name, or else `channel 2`."""
        return self.names[channel] if self.names else f"channel {channel}"


class Spaces(Section):
    input: Geometry
    output: Geometry


class SetupMismatch(Section):
    """The truth agrees with the model if the horizon and the length are multiplied by these."""

    time_factor: float
    length_factor: float
    tangent_error: float


class MapColumns(Section):
    """One entry for each column of the maps."""

    wave: list[list[int]]
    channel: list[int]
    is_sine: list[bool]
    gain: Both[Curve]
    error: Curve = Field(description="The norm of the difference of the two responses")
    phase_error: Curve
    weight: Curve = Field(description="The data's amplitude in its shell, over the largest")


class ChannelBlocks(Section):
    """Rows are output channels and columns input channels, each in units of its scale."""

    rms: Curve = Field(description="Each output channel's RMS about its centre")
    model: Rows = Field(description="The RMS gain from one channel to another")
    true: Rows
    error: Rows = Field(description="The block's error over the true map's norm")


class Finding(Section):
    code: str
    severity: Severity
    text: str


class Response(Section):
    """A perturbation, both responses to it, and their distance over the true one's norm."""

    direction: Values
    model: Values
    true: Values
    error: Number


class MeanResponse(Section):
    gain: Both[Number] = Field(description="Mean of the response to the constant 1")
    leak: Both[Number] = Field(description="Largest mean from a zero-mean perturbation of RMS 1")


class Stability(Section):
    """What grows. On a large grid only `spectral_radius` and `worst_in_map` are defined."""

    singular_values: Both[Curve]
    spectral_radius: Both[Number]
    false_growth: Number = Field(description="The model's largest gain where the truth's is ≤ 1")
    worst: Response | None = Field(description="The perturbation of RMS 1 with the largest error")
    worst_in_map: Response = Field(description="The same among the projected map's modes")
    mean: MeanResponse


class Differentiation(Section):
    method: Method
    dtype: str
    repeat_error: Number
    check_error: Number
    check_uncertainty: Number


class PromptPairs(Section):
    u: Values
    v: Values


class Encoder(Section):
    z_true: Curve
    z_estimate: Curve
    z_error: Number = Field(description="‖ẑ − z‖")
    x: Curve = Field(description="The midpoints, where a is given")
    a_true: Curve
    a_estimate: Curve
    a_by_demos: Rows = Field(description="The estimate from the first 1, 2, … demos")
    spectrum: Curve = Field(description="Eigenvalues of GᵀG; one under the ridge is not seen")
    leverage: Curve = Field(description="Each row's weight in the fit")
    condition: Number
    effective_dimension: Number = Field(description="The sum of the leverages")
    bias: Curve = Field(description="The part of ẑ − z that comes from the ridge")
    variance: Curve = Field(description="The part that comes from noise")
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
