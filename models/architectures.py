"""One record for each architecture. None of this loads torch, so the API process can read it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..errors import CheckpointError

if TYPE_CHECKING:
    from .networks.network import Network

MAX_DEMOS = 64
PAPER_PAIRS = 6


class _Closed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Options(_Closed):
    """The request fields that an architecture adds. Most add none."""

    @property
    def noise_on_inputs(self) -> bool:
        return False


class CompactConfig(_Closed):
    tokens: int = Field(10, ge=2, description="along each axis")
    width: int = Field(96, ge=2)
    heads: int = Field(4, ge=1)
    hidden: int = Field(192, ge=1)
    blocks: int = Field(4, ge=1, le=256)
    keeps_zero: bool = Field(False, description="its answer to the zero state is subtracted")
    keeps_mean: bool = Field(False, description="its answer is given the mean of the query")


class PaperConfig(_Closed):
    width: int = Field(256, ge=1)
    heads: int = Field(8, ge=1)
    head: int = Field(32, ge=1)
    hidden: int = Field(1024, ge=1)
    blocks: int = Field(6, ge=1, le=256)
    pairs: int = Field(PAPER_PAIRS, ge=2)


class RichardsonConfig(_Closed):
    hidden: int = Field(32, ge=1)
    channels: int = Field(3, ge=1)
    filter_modes: int = Field(4, ge=1)


class RichardsonOptions(Options):
    layers: int = Field(8, ge=1, le=64, description="Richardson steps of the decoder")
    preconditioner: Literal["learned", "mean", "jacobi"] = Field(
        "learned", description="What the decoder applies to each residual"
    )
    ridge: float = Field(1e-10, ge=0, le=1e12, description="λ of the encoder's least squares")
    tests: int = Field(16, ge=1, le=98, description="Fourier test functions for each demo")
    noise_on: Literal["source", "solution"] = Field(
        "source", description="Which side of each demo the `noise` corruption is added to"
    )

    @property
    def noise_on_inputs(self) -> bool:
        return self.noise_on == "source"


@dataclass(frozen=True)
class Architecture:
    # The network's module in `networks`, and its class.
    source: tuple[str, str]
    config: type[BaseModel]
    options: type[Options] = Options
    # The sections of the report that the network's `report_sections` fills in.
    sections: tuple[str, ...] = ()
    max_demos: int = MAX_DEMOS
    dtype: str = "float32"
    is_icon: bool = True

    @property
    def network(self) -> type["Network"]:
        module, name = self.source
        network: type[Network] = getattr(import_module(f".networks.{module}", __package__), name)
        return network


ARCHITECTURES = {
    "compact": Architecture(("compact", "CompactIcon"), CompactConfig),
    "paper": Architecture(("paper", "PaperIcon"), PaperConfig, max_demos=PAPER_PAIRS - 1),
    "richardson": Architecture(
        ("richardson", "RichardsonModel"),
        RichardsonConfig,
        RichardsonOptions,
        sections=("encoder", "decoder", "budget"),
        dtype="float64",
        is_icon=False,
    ),
}


def get_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise CheckpointError(f"unknown architecture {name!r}; known: {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]
