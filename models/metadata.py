"""What is known of a model, or of a user's solver, without running it."""

from collections.abc import Collection
from typing import Any, Literal

from ..core.basis import BasisName
from ..core.stepping import Framing
from ..errors import RequestError
from .architectures import ARCHITECTURES, MAX_DEMOS, Options, get_architecture
from .header import Header
from .task import Task


class ModelMetadata(Task):
    name: str
    sha256: str
    architecture: str
    source: Literal["bundled", "user", "code"]
    dtype: str
    max_demos: int = MAX_DEMOS
    uses_prompt: bool = True
    takes_eta: bool = False
    history: int | None = None
    predicts: int | None = None
    # Whether it carries a hidden state from step to step.
    hidden: bool = False
    # The names of its arguments that have no default.
    arguments: tuple[str, ...] = ()
    # The name of the argument after the state, which may be η.
    second_argument: str | None = None
    # The bases of the space that it was declared for, the most suitable first.
    bases: tuple[BasisName, ...] = ()
    training: dict[str, Any] = {}

    @property
    def framing(self) -> Framing:
        return Framing(self.history, self.predicts)

    def refuse_hidden(self, what: str) -> None:
        """Raise an error if it has a hidden state, which would be lost in making `what`."""
        if self.hidden:
            raise RequestError(
                f"{what} cannot be had for a model with a hidden state; `assess`, `audit`, "
                "`rollout`, `adjoint`, `monitor` and `stabilize` take it. If its memory is its "
                "last few frames, declare those as `history`"
            )

    def receives_eta(self, inputs: Collection[str], *, has_state: bool = True) -> bool:
        """Whether it is called with η. A second argument that is among `inputs` is not η."""
        return self.takes_eta and has_state and self.second_argument not in inputs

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
    ) -> "ModelMetadata":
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
