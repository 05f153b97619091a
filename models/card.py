"""What is known of a model, or of a user's solver, without running it."""

from typing import Any, Literal

from .architectures import ARCHITECTURES, MAX_DEMOS, Options, get_architecture
from .header import Header
from .task import Task


class ModelCard(Task):
    name: str
    sha256: str
    architecture: str
    source: Literal["bundled", "user", "code"]
    dtype: str
    max_demos: int = MAX_DEMOS
    uses_prompt: bool = True
    takes_eta: bool = False
    history: int | None = None
    training: dict[str, Any] = {}

    @property
    def options(self) -> type[Options]:
        """The request fields that this model adds."""
        known = ARCHITECTURES.get(self.architecture)
        return known.options if known else Options

    @property
    def has_decoder(self) -> bool:
        """Whether it recovers the equation first, and then solves it."""
        known = ARCHITECTURES.get(self.architecture)
        return known is not None and "decoder" in known.sections

    @classmethod
    def of_checkpoint(
        cls, name: str, sha256: str, source: Literal["bundled", "user"], header: Header
    ) -> "ModelCard":
        architecture = get_architecture(header.architecture)
        return cls(
            name=name,
            sha256=sha256,
            architecture=header.architecture,
            source=source,
            dtype=architecture.dtype,
            max_demos=architecture.max_demos,
            training=header.training,
            **header.task.task_fields(),
        )
