"""The optimisers of a recipe, and their learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..networks.network import Network
from .recipe import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024).

    torch.optim.Muon orthogonalises one matrix at a time in bf16, which costs more than the
    whole step on a CPU without bf16 units. This one works on stacks, in float32.
    """

    def __init__(self, matrices: Iterable[Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            stacks: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["average"] = torch.zeros_like(matrix)
                state["average"].lerp_(matrix.grad, 1 - group["momentum"])
                update = matrix.grad.lerp(state["average"], group["momentum"])
                if matrix.shape[0] > matrix.shape[1]:
                    matrix, update = matrix.mT, update.mT
                stacks[matrix.shape].append((matrix, update))
            for (_, columns), members in stacks.items():
                updates = _orthogonalise(torch.stack([update for _, update in members]))
                for (matrix, _), update in zip(members, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"])
                    matrix.sub_(update, alpha=group["lr"] * 0.2 * math.sqrt(columns))


def _orthogonalise(wide: Tensor) -> Tensor:
    """Newton–Schulz steps that take every singular value to about 1."""
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp_min(1e-12)
    for _ in range(5):
        gram = wide @ wide.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return wide


def build_optimizers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    rate, decay = recipe.rate, recipe.weight_decay
    if recipe.optimizer == "adamw":
        return [torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, weights in network.named_parameters():
        if name.startswith("blocks.") and weights.ndim == 2:
            matrices.append(weights)
        else:
            others.append(weights)
    return [
        Muon(matrices, lr=rate, weight_decay=decay),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def learning_rate(recipe: Recipe, step: int, done: float) -> float:
    """The rate at a step, when the share `done` of the run's steps or minutes is over."""
    warm = min(1.0, (step + 1) / recipe.warmup)
    if recipe.decay == "linear":
        return recipe.rate * warm * min(1.0, (1 - done) / 0.7)
    warmup_share = min(recipe.warmup / recipe.steps, 0.5)
    after_warmup = max(0.0, (done - warmup_share) / (1 - warmup_share))
    return recipe.rate * warm * (0.05 + 0.95 * (1 + math.cos(math.pi * after_warmup)) / 2)
