"""The `richardson` model: recover a(x) from the prompt, then iterate on the recovered operator."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from ...core.arrays import State
from ...solvers import elliptic, fourier
from ..architectures import RichardsonConfig, RichardsonOptions
from ..prompts import Prompt
from .error_budget import error_budget
from .network import Batch, Demos, Encoded, Function, Network
from .weak_form import Ridge, components_in, weak_form

TRAINED_COMPONENTS = 4
DEFAULT_OPTIONS = RichardsonOptions()
# A diverging decoder is stopped here, while sums of squares are still finite.
_RUNAWAY = 1e50


class RichardsonModel(Network):
    """Richardson's iteration with the learned P = P₀ + P₀ Dᵀ T D P₀, where P₀ = A(0)⁻¹.

    T multiplies by a learned function of â(x), and adds a few learned low-pass filters
    between two more such products. It sees â and not ẑ, so one P serves every K.
    """

    compiles = False
    difference: Tensor
    mean_inverse: Tensor
    low_modes: Tensor

    def __init__(self, config: RichardsonConfig, n: int) -> None:
        super().__init__(config, n)
        hidden = config.hidden
        self.features = nn.Sequential(nn.Linear(1, hidden), nn.Tanh())
        self.multipliers = nn.Sequential(
            nn.Linear(2 * hidden, hidden), nn.Tanh(), nn.Linear(hidden, 1 + config.channels)
        )
        self.filters = nn.Parameter(torch.full((config.channels, 1 + config.filter_modes), 0.1))
        self.double()
        constants = {
            "difference": elliptic.difference(np.eye(n)).T,
            "mean_inverse": np.linalg.inv(elliptic.operator(np.ones(n))),
            "low_modes": np.c_[np.full(n, n**-0.5), fourier.basis(n, config.filter_modes)],
        }
        for name, constant in constants.items():
            self.register_buffer(name, torch.tensor(constant), persistent=False)

    def encode(self, demo_u: Demos, demo_v: Demos) -> Encoded:
        return self.encode_with(demo_u, demo_v, DEFAULT_OPTIONS, None)

    def encode_with(
        self, demo_u: Demos, demo_v: Demos, options: RichardsonOptions, components: int | None
    ) -> Encoded:
        a = self.recover(demo_u, demo_v, options, components)
        *_, decoder = self.decoders(a, options.preconditioner, options.layers)

        def operator(source: Function) -> Function:
            return decoder @ source

        return operator

    def report_sections(
        self, prompts: Sequence[Prompt], options: Any, eta: Any, state: State, true: State
    ) -> dict[str, Any]:
        return error_budget(self, options, prompts, np.asarray(eta), state, true)

    def recover(
        self, sources: Demos, solutions: Demos, options: RichardsonOptions, components: int | None
    ) -> Function:
        """â at the midpoints. Without `components`, the prompt decides how many there are."""
        f, u = sources.numpy(force=True), solutions.numpy(force=True)
        components = components or components_in(f, u, options.tests)
        rows, right_side = weak_form(f, u, components, options.tests)
        z = Ridge.of(rows, options.ridge).estimate(right_side)
        return torch.from_numpy(elliptic.coefficient(z, elliptic.midpoints(self.n))).to(sources)

    def decoders(self, a: Function, preconditioner: str, layers: int) -> Iterator[Tensor]:
        """The matrix f ↦ u after each step of u ← u + P (f − A u), from u = 0."""
        p, iteration = self.iteration(a, preconditioner)
        decoder = p
        for _ in range(layers):
            yield decoder
            if decoder.abs().max() > _RUNAWAY:
                return
            decoder = p + iteration @ decoder

    def iteration(self, a: Float[Tensor, "*batch n"], preconditioner: str) -> tuple[Tensor, Tensor]:
        """P, and I − P A, which multiplies the error at each step."""
        identity = torch.eye(self.n).to(a)
        operator = self.difference.T @ (a[..., None] * self.difference) + identity
        if preconditioner == "jacobi":
            p = torch.diag_embed(1 / operator.diagonal(dim1=-2, dim2=-1))
        else:
            p = self.mean_inverse if preconditioner == "mean" else self._learned(a)
        return p, identity - p @ operator

    def loss(self, batch: Batch) -> Tensor:
        """The log of what one step leaves of any error, for the coefficients of these prompts."""
        prompts = zip(batch.demo_u.double(), batch.demo_v.double(), strict=True)
        a = torch.stack(
            [self.recover(f, u, DEFAULT_OPTIONS, TRAINED_COMPONENTS) for f, u in prompts]
        )
        # Stretched past the cube's own contrasts, which other K and noisy prompts reach.
        stretch = torch.linspace(0.6, 1.5, len(a)).to(a)[:, None]
        _, iteration = self.iteration((1 + stretch * (a - 1)).clamp_min(0.15), "learned")
        return iteration.square().sum((-2, -1)).log().mean() / 2

    def _learned(self, a: Tensor) -> Tensor:
        local = self.features(a.clamp_min(0.05).log()[..., None])
        overall = local.mean(-2, keepdim=True).expand_as(local)
        multipliers = self.multipliers(torch.cat([local, overall], -1))
        gains = self.filters.repeat_interleave(2, -1)[:, 1:].flatten()
        modulated = (multipliers[..., 1:, None] * self.low_modes[:, None]).flatten(-2)
        inner = torch.diag_embed(multipliers[..., 0]) + (modulated * gains) @ modulated.mT
        slope = self.difference @ self.mean_inverse
        p: Tensor = self.mean_inverse + slope.T @ inner @ slope
        return p
