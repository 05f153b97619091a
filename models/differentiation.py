"""Jacobians by reverse mode and by finite differences."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..solvers.arrays import Matrix, State
from .device import full_precision

_STEPS = 0.3 ** np.arange(1, 14)


@contextmanager
def audit_mode() -> Iterator[None]:
    """Undo what the caller's own no_grad, inference_mode, autocast or TF32 would do."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        full_precision(),
    ):
        yield


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def batched_rows(output: Tensor, query: Tensor, rows_per_pass: int) -> Matrix:
    """Only the backward pass is vectorised, so in-place writes in the forward one do no harm."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        pull_back = torch.vmap(_pull_back(output, query), chunk_size=rows_per_pass)
        return to_array(pull_back(torch.eye(len(output)).to(output)))


def rows_one_by_one(output: Tensor, query: Tensor) -> Matrix:
    rows = map(_pull_back(output, query), torch.eye(len(output)).to(output))
    return to_array(torch.stack(list(rows)))


def _pull_back(output: Tensor, query: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda row: torch.autograd.grad(output, query, row, retain_graph=True)[0]


@dataclass(frozen=True)
class Differences:
    """Central differences at the step where they are steadiest, whatever the model's precision."""

    function: Callable[[State], State]
    state: State
    step: float
    direction: State
    derivative: State
    # Relative: how far the derivative moves when the step changes.
    uncertainty: float

    @classmethod
    def at(cls, function: Callable[[State], State], state: State) -> "Differences":
        direction = np.random.default_rng(0).standard_normal(len(state))
        steps = _STEPS * max(float(np.std(state)), 0.1)
        slopes = [_central(function, state, direction, step) for step in steps]
        if not np.any(slopes):
            return cls(function, state, steps[0], direction, slopes[0], 0.0)
        # A slope of zero means that rounding swallowed the step.
        changes = [
            np.linalg.norm(a - b) / np.linalg.norm(a) if a.any() else np.inf
            for a, b in pairwise(slopes)
        ]
        best = int(np.argmin(np.nan_to_num(changes, nan=np.inf)))
        return cls(function, state, steps[best], direction, slopes[best], float(changes[best]))

    def disagreement(self, jacobian: Matrix) -> float:
        claimed = jacobian @ self.direction
        size = max(np.linalg.norm(claimed), np.linalg.norm(self.derivative))
        return float(np.linalg.norm(claimed - self.derivative) / size) if size else 0.0

    def jacobian(self) -> Matrix:
        """Along orthogonal directions as rough as the trial one, so that its uncertainty holds."""
        n = len(self.state)
        basis = np.linalg.qr(np.random.default_rng(1).standard_normal((n, n))).Q * np.sqrt(n)
        slopes = [_central(self.function, self.state, row, self.step) for row in basis]
        return np.asarray(np.transpose(slopes) @ basis / n)


def _central(
    function: Callable[[State], State], state: State, direction: State, step: float
) -> State:
    above, below = function(state + step * direction), function(state - step * direction)
    return np.asarray((above - below) / (2 * step))
