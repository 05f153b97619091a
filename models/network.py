"""What the built-in architectures have in common."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

from jaxtyping import Float, Int
from pydantic import BaseModel
from torch import Tensor, nn

from ..errors import RequestError
from .card import ModelCard

Function: TypeAlias = Float[Tensor, " n"]
Demos: TypeAlias = Float[Tensor, "demos n"]
Operator: TypeAlias = Callable[[Function], Function]


class Batch(NamedTuple):
    demo_u: Float[Tensor, "prompts demos n"]
    demo_v: Float[Tensor, "prompts demos n"]
    query: Float[Tensor, "prompts queries n"]
    target: Float[Tensor, "prompts queries n"]
    demos_seen: Int[Tensor, "prompts queries"]


class Network(nn.Module):
    """An in-context model on n points. Demos never see the query."""

    Config: ClassVar[type[BaseModel]]
    compiles: ClassVar[bool] = True
    # Rows of the Jacobian that go through one backward pass, which bounds its memory.
    rows_per_pass: ClassVar[int] = 128
    # The card of the file that it came from, and its weights' digest then.
    origin: tuple[ModelCard, str] | None = None

    def __init__(self, config: Any, n: int) -> None:
        super().__init__()
        self.config = config
        self.n = n

    @abstractmethod
    def encode(self, demo_u: Demos, demo_v: Demos) -> Operator:
        """The operator that this prompt selects; the prompt's work is done here, once."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def forward(self, demo_u: Demos, demo_v: Demos, query: Function) -> Function:
        shapes = [tuple(part.shape) for part in (demo_u, demo_v, query)]
        demos = len(demo_u) if demo_u.ndim else 0
        if demos == 0 or shapes != [(demos, self.n), (demos, self.n), (self.n,)]:
            raise RequestError(
                f"expected shapes (D, {self.n}), (D, {self.n}) and ({self.n},), got "
                f"{', '.join(map(str, shapes))}; pass one prompt and one query on the model's grid"
            )
        like = next(self.parameters())
        return self.encode(demo_u.to(like), demo_v.to(like))(query.to(like))
