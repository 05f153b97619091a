"""What is known of a model without running it."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..errors import CheckpointError
from .header import Header

MAX_DEMOS = 64
PAPER_PAIRS = 6


class NoOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RichardsonOptions(NoOptions):
    layers: int = Field(8, ge=1, le=64, description="Richardson steps of the decoder")
    preconditioner: Literal["learned", "mean", "jacobi"] = Field(
        "learned", description="What the decoder applies to each residual"
    )
    ridge: float = Field(1e-10, ge=0, le=1e12, description="λ of the encoder's least squares")
    tests: int = Field(16, ge=1, le=98, description="Fourier test functions for each demo")
    noise_on: Literal["source", "solution"] = Field(
        "source", description="Which side of each demo the `noise` corruption is added to"
    )


@dataclass(frozen=True)
class Architecture:
    max_demos: int = MAX_DEMOS
    dtype: str = "float32"
    options: type[NoOptions] = NoOptions


ARCHITECTURES = {
    "compact": Architecture(),
    "paper": Architecture(max_demos=PAPER_PAIRS - 1),
    "richardson": Architecture(dtype="float64", options=RichardsonOptions),
}


class ModelCard(BaseModel):
    """A field is None where the model leaves it open."""

    model_config = ConfigDict(frozen=True)

    name: str
    sha256: str
    architecture: str
    source: Literal["bundled", "user", "code"]
    equation: str | None = None
    n: int | None = None
    horizon: float | None = None
    trained_range: tuple[float, float] | None = None
    bandwidth: int | None = None
    dtype: str
    max_demos: int = MAX_DEMOS
    uses_prompt: bool = True
    training: dict[str, Any] = {}

    @property
    def options(self) -> type[NoOptions]:
        """The request fields that this model adds."""
        return ARCHITECTURES.get(self.architecture, Architecture()).options

    @property
    def has_decoder(self) -> bool:
        """Whether it recovers the equation first, and then solves it."""
        return self.architecture == "richardson"

    @classmethod
    def of_checkpoint(
        cls, name: str, sha256: str, source: Literal["bundled", "user"], header: Header
    ) -> "ModelCard":
        if header.architecture not in ARCHITECTURES:
            raise CheckpointError(
                f"{name} has the unknown architecture {header.architecture!r}; "
                f"known: {', '.join(ARCHITECTURES)}"
            )
        architecture = ARCHITECTURES[header.architecture]
        return cls(
            name=name,
            sha256=sha256,
            architecture=header.architecture,
            source=source,
            dtype=architecture.dtype,
            max_demos=architecture.max_demos,
            training=header.training,
            **header.task.model_dump(),
        )
