"""What the built-in architectures have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from ...core.arrays import State
from ...core.grid import Grid
from ...core.operator import Operator
from ...errors import RequestError
from ..metadata import ModelMetadata
from ..prompts import Prompt
from ..training.tangent_term import STEPS, mean_rms, tangent_term

Function: TypeAlias = Float[Tensor, "*space"]
Demos: TypeAlias = Float[Tensor, " demos *space"]
Encoded: TypeAlias = Callable[[Function], Function]


class Batch(NamedTuple):
    demo_u: Float[Tensor, "prompts demos *space"]
    demo_v: Float[Tensor, "prompts demos *space"]
    query: Float[Tensor, "prompts queries *space"]
    target: Float[Tensor, "prompts queries *space"]
    demos_seen: Int[Tensor, "prompts queries"]
    # For a tangent loss: a direction for each of the first queries, and the true response to it.
    direction: Float[Tensor, "prompts moved *space"] | None = None
    response: Float[Tensor, "prompts moved *space"] | None = None


class Network(nn.Module):
    """An in-context model on one grid. Demos never see the query."""

    compiles: ClassVar[bool] = True
    most_dimensions: ClassVar[int] = 1
    # Rows of the Jacobian that go through one backward pass, which bounds its memory.
    rows_per_pass: ClassVar[int] = 128
    # The metadata of the file that it came from, and its weights' digest then.
    origin: tuple[ModelMetadata, str] | None = None

    def __init__(self, config: Any, n: int | tuple[int, ...]) -> None:
        super().__init__()
        self.config = config
        self.shape = n if isinstance(n, tuple) else (n,)
        self.n = math.prod(self.shape)
        if len(self.shape) > self.most_dimensions:
            raise RequestError(f"{type(self).__name__} cannot work on a grid of {n} points")

    @abstractmethod
    def encode(self, demo_u: Demos, demo_v: Demos) -> Encoded:
        """The function that this prompt selects; the prompt's work is done here, once."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def predict(self, batch: Batch) -> Float[Tensor, "prompts queries *space"]:
        predictions = []
        for demo_u, demo_v, queries in zip(batch.demo_u, batch.demo_v, batch.query, strict=True):
            operator = self.encode(demo_u, demo_v)
            predictions.append(torch.stack([operator(query) for query in queries]))
        return torch.stack(predictions)

    def errors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The RMS error of the outputs, and that of the tangents."""
        assert batch.direction is not None and batch.response is not None
        moved = batch.direction.shape[1]
        step = STEPS[batch.query.element_size()]
        query = torch.cat([batch.query, batch.query[:, :moved] + step * batch.direction], 1)
        seen = torch.cat([batch.demos_seen, batch.demos_seen[:, :moved]], 1)
        predicted = self.predict(batch._replace(query=query, demos_seen=seen))
        own, nearby = predicted[:, :-moved], predicted[:, -moved:]
        output_error = mean_rms(own - batch.target, 2)
        tangent_error = tangent_term(nearby, own[:, :moved], step, batch.response, 2)
        return output_error, tangent_error

    def encode_with(
        self, demo_u: Demos, demo_v: Demos, options: Any, components: int | None
    ) -> Encoded:
        """Like `encode`, with options. `components` is how many numbers η has, if several."""
        return self.encode(demo_u, demo_v)

    def fast_operator(self, grid: Grid, demo_u: Demos, demo_v: Demos) -> Operator | None:
        """An operator whose derivative is written out, where there is one."""
        return None

    def report_sections(
        self, prompts: Sequence[Prompt], options: Any, eta: Any, state: State, true: State
    ) -> dict[str, Any]:
        return {}

    @property
    def device_of_runs(self) -> torch.device | None:
        """Where its runs keep their states. On the CPU they are in NumPy, which is quicker."""
        device = next(self.parameters()).device
        return None if device.type == "cpu" else device

    def tensor(self, values: np.ndarray | Tensor) -> Tensor:
        """A copy in the precision and on the device of the weights."""
        like = next(self.parameters())
        if isinstance(values, Tensor):
            return values.detach().to(like, copy=True)
        return torch.tensor(np.ascontiguousarray(values), dtype=like.dtype, device=like.device)

    def forward(self, demo_u: Demos, demo_v: Demos, query: Function) -> Function:
        shapes = [tuple(part.shape) for part in (demo_u, demo_v, query)]
        demos = len(demo_u) if demo_u.ndim else 0
        shape = self.shape
        if demos == 0 or shapes != [(demos, *shape), (demos, *shape), shape]:
            stack = f"(D, {', '.join(map(str, shape))})"
            raise RequestError(
                f"expected shapes {stack}, {stack} and {shape}, got "
                f"{', '.join(map(str, shapes))}; pass one prompt and one query on the model's grid"
            )
        like = next(self.parameters())
        return self.encode(demo_u.to(like), demo_v.to(like))(query.to(like))
