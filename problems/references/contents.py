"""What a reference is asked to hold."""

from pydantic import BaseModel, ConfigDict, Field

from ...core.stepping import Framing

MAX_HISTORY = 32

MAX_TIME_STEPS, MAX_STEPS = 100_000, 2000


class Contents(BaseModel):
    """The arguments of `reference` that say what it holds."""

    model_config = ConfigDict(frozen=True)

    steps: int = Field(ge=1, le=MAX_TIME_STEPS)
    gradients: bool
    tangents: bool
    adjoint_steps: int = Field(ge=0, le=MAX_STEPS)
    history: int | None = Field(ge=1, le=MAX_HISTORY)
    predicts: int | None = Field(ge=1, le=MAX_HISTORY)

    @property
    def framing(self) -> Framing:
        return Framing(self.history, self.predicts)

    @property
    def frames(self) -> int:
        """Of each run, after its first."""
        return self.steps + self.framing.reads - 1
