"""A tangent from torch's autograd, for any function that leaves a graph."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Matrix, States, flat
from ..core.device import audit_mode, to_array
from ..core.memory import in_batches_that_fit
from ..core.operator import Derivation, Tangent
from ..core.tensors import beside, to_device


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Passes:
    """How a graph may be run backwards."""

    # Directions that go through together, which bounds the memory. With one, nothing is batched.
    pulled_together: int
    # With none, the backward pass cannot be differentiated, and pushes use the whole Jacobian.
    pushed_together: int


class TorchTangent(Tangent):
    """A tangent from an autograd graph.

    Only backward passes are batched, so in-place writes in the forward one do no harm.
    """

    def __init__(
        self,
        output: Tensor,
        query: Tensor,
        passes: Passes,
        mode: Callable[[], AbstractContextManager[object]] = audit_mode,
        *,
        keeps_output: bool = False,
    ) -> None:
        batched = passes.pulled_together > 1
        derivation = Derivation(
            "batched_reverse" if batched else "reverse_loop", dtype_name(query.dtype)
        )
        super().__init__(
            to_device(output, output.device) if keeps_output else to_array(output),
            derivation,
            tuple(query.shape),
        )
        self.takes_tensors = True
        self.device = query.device
        self._result = output
        self._query = query
        self._passes = passes
        self._mode = mode

    def apply(self, directions: States) -> States:
        """J d, as the backward pass of Jᵀ w, which is linear in w."""
        if not self._passes.pushed_together:
            self.dense()
            return self.push(directions)
        with self._mode():
            return _backward(*self._transposed, directions, self._passes.pushed_together)

    def apply_transpose(self, directions: States) -> States:
        with self._mode():
            together = self._passes.pulled_together
            pull = partial(_backward, self._result, self._query, together=together)
            return in_batches_that_fit(pull, directions)

    def matrix(self) -> Matrix:
        if self._passes.pushed_together and self._query.numel() < self.output.size:
            return super().matrix()
        return flat(self.apply_transpose(np.eye(self.output.size).reshape(-1, *self.output.shape)))

    @cached_property
    def _transposed(self) -> tuple[Tensor, Tensor]:
        weights = torch.zeros_like(self._result, requires_grad=True)
        [pulled] = torch.autograd.grad(self._result, self._query, weights, create_graph=True)
        return pulled, weights


def _backward(result: Tensor, source: Tensor, directions: States, together: int) -> States:
    def one(direction: Tensor) -> Tensor:
        return torch.autograd.grad(result, source, direction, retain_graph=True)[0]

    rows = to_device(directions, result.device).to(result.dtype)
    if together == 1 or len(rows) == 1:
        return beside(torch.stack([one(row) for row in rows]), directions)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        return beside(torch.vmap(one, chunk_size=together)(rows).detach(), directions)
