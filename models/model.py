"""A model as audits see it: its metadata, and an operator for each prompt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from ..core.arrays import Eta, State
from ..core.grid import Grid
from ..core.operator import Operator
from ..core.space import Space
from .architectures import Options
from .metadata import ModelMetadata
from .prompts import Prompt
from .signature import Signature


class Model(ABC):
    """Anything that gives an operator. A user's solver is a model too, with no prompt."""

    metadata: ModelMetadata
    # What a user's function was declared to take and to return.
    space: Space | Mapping[str, Space] | None = None
    output_space: Space | None = None
    channels_last: bool | None = None
    # Whether it is what `stabilize` returned.
    is_stabilized = False
    # The same for `symmetrize`.
    is_symmetrized = False
    # Whether it is a user's function that holds torch weights, which `repair` can train.
    has_torch_weights = False

    @abstractmethod
    def operator(self, grid: Grid, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        """The operator for one prompt. Only a FixedOperator that asks for `eta` gets its value."""

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> Operator:
        """The operator for any signature. Only a user's function has more than one."""
        return self.operator(cast(Grid, signature.domain), prompt, options, eta)

    def running(self) -> AbstractContextManager[None]:
        """A context for many calls, so that the model changes its mode once and not for each."""
        return nullcontext()

    def runs_on(self, grid: Grid, eta: Eta | None) -> bool:
        return True

    def report_sections(
        self, prompts: Sequence[Prompt], options: Options, eta: Any, state: State, true: State
    ) -> dict[str, Any]:
        """Arrays for the sections of the report that its architecture adds."""
        return {}
