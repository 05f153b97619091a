"""The `paper` ICON, as published: one token for each point of each function."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import gelu, scaled_dot_product_attention

from ...errors import RequestError
from ..architectures import PaperConfig
from .network import Batch, Demos, Encoded, Function, Network

Tokens: TypeAlias = Float[Tensor, "prompts tokens width"]
Heads: TypeAlias = Float[Tensor, "prompts heads tokens head"]

# Pair i has three runs of n tokens, marked by rows 3i, 3i + 1 and 3i + 2 of one table.
CONDITION, ANSWER, PROBE = range(3)


class Block(nn.Module):
    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        width = config.width
        inner = config.heads * config.head
        self.heads = config.heads
        self.query = nn.Linear(width, inner)
        self.key = nn.Linear(width, inner)
        self.value = nn.Linear(width, inner)
        self.mix = nn.Linear(inner, width)
        self.up = nn.Linear(width, config.hidden)
        self.down = nn.Linear(config.hidden, width)
        self.attention_norm = nn.LayerNorm(width, 1e-6)
        self.mlp_norm = nn.LayerNorm(width, 1e-6)

    def project(self, x: Tokens) -> list[Heads]:
        """Queries, keys and values."""
        return [
            rearrange(layer(x), "b t (h d) -> b h t d", h=self.heads)
            for layer in (self.query, self.key, self.value)
        ]

    def forward(self, x: Tokens, attended: Heads) -> Tokens:
        x = self.attention_norm(x + self.mix(rearrange(attended, "b h t d -> b t (h d)")))
        out: Tokens = self.mlp_norm(x + self.down(gelu(self.up(x), approximate="tanh")))
        return out


class PaperIcon(Network):
    rows_per_pass = 8

    def __init__(self, config: PaperConfig, n: int) -> None:
        super().__init__(config, n)
        self.embed = nn.Linear(2, config.width)
        self.roles = nn.Embedding(3 * config.pairs, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.head = nn.Linear(config.width, 1)
        nn.init.normal_(self.roles.weight, std=config.width**-0.5)
        for layer in self.modules():  # Flax's defaults
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
                nn.init.zeros_(layer.bias)

    def encode(self, demo_u: Demos, demo_v: Demos) -> Encoded:
        demos, n = len(demo_u), self.n
        if demos >= self.config.pairs:
            raise RequestError(f"this model holds up to {self.config.pairs - 1} demos, got {demos}")
        roles = [3 * pair + run for pair in range(demos) for run in (CONDITION, ANSWER)]
        x = self._tokens(torch.stack([demo_u, demo_v], 1).reshape(1, -1, n), roles)
        _, memory = self._masked_pass(x, roles)

        def operator(query: Function) -> Function:
            roles = [3 * demos + CONDITION, 3 * demos + PROBE]
            x = self._tokens(torch.stack([query, torch.zeros_like(query)])[None], roles)
            for block, remembered in zip(self.blocks, memory, strict=True):
                assert isinstance(block, Block)
                x = block(x, _attend_after_prompt(block.project(x), *remembered))
            values: Function = self.head(x[0, n:, :])[:, 0]
            return values

        return operator

    def every_probe(
        self, demo_u: Tensor, demo_v: Tensor, query: Tensor
    ) -> Float[Tensor, "prompts pairs n"]:
        """The whole sequence under one mask: what each pair's probes predict, the query's last."""
        blank = torch.zeros_like(query)[:, None]
        u = torch.cat([demo_u, query[:, None]], 1)
        v = torch.cat([demo_v, blank], 1)
        runs = torch.stack([u, v, torch.zeros_like(u)], 2).flatten(1, 2)
        roles = [role for role in range(runs.shape[1]) if role != runs.shape[1] - 3 + ANSWER]
        # No token attends to a probe, so with the probes last, whole blocks of the mask drop out.
        roles.sort(key=lambda role: role % 3 == PROBE)
        x, _ = self._masked_pass(self._tokens(runs[:, roles], roles), roles)
        probes = [index for index, role in enumerate(roles) if role % 3 == PROBE]
        with torch.autocast(x.device.type, enabled=False):
            values: Tensor = self.head(x.reshape(len(x), len(roles), self.n, -1)[:, probes])
        return values[..., 0]

    def loss(self, batch: Batch) -> Tensor:
        predicted = self.every_probe(batch.demo_u, batch.demo_v, batch.query[:, 0])
        return (predicted - torch.cat([batch.demo_v, batch.target[:, :1]], 1)).square().mean()

    def _tokens(self, runs: Float[Tensor, "prompts runs n"], roles: list[int]) -> Tokens:
        x = torch.arange(self.n).to(runs) / self.n
        # bf16 cannot tell neighbouring values apart, so the first layer stays exact.
        with torch.autocast(runs.device.type, enabled=False):
            embedded: Tensor = self.embed(torch.stack([x.expand_as(runs), runs], -1))
        return (embedded + self.roles.weight[roles, None]).flatten(1, 2)

    def _masked_pass(self, x: Tokens, roles: list[int]) -> tuple[Tokens, list[tuple[Heads, Heads]]]:
        attend = _masked_attention(torch.tensor(roles, device=x.device).repeat_interleave(self.n))
        memory = []
        for block in self.blocks:
            assert isinstance(block, Block)
            queries, keys, values = block.project(x)
            memory.append((keys, values))
            x = block(x, attend(queries, keys, values))
        return x, memory


def _masked_attention(roles: Tensor) -> Callable[[Heads, Heads, Heads], Any]:
    """Attention under the paper's mask.

    Conditions and answers are seen from their own run on, and a probe is seen by itself alone.
    """

    def sees(_prompt: object, _head: object, query_token: Tensor, key_token: Tensor) -> Tensor:
        query, key = roles[query_token], roles[key_token]
        own_answer = (query % 3 == PROBE) & (key == query - 1)
        return ((key <= query) & (key % 3 != PROBE) & ~own_answer) | (query_token == key_token)

    count = len(roles)
    if roles.is_cuda and torch.compiler.is_compiling():  # skips the blocks that are all masked
        blocks = create_block_mask(sees, None, None, count, count, device=roles.device)
        return partial(flex_attention, block_mask=blocks)
    tokens = torch.arange(count, device=roles.device)
    return partial(scaled_dot_product_attention, attn_mask=sees(0, 0, tokens[:, None], tokens))


def _attend_after_prompt(own: list[Heads], prompt_keys: Heads, prompt_values: Heads) -> Heads:
    """Attention for a query, whose tokens see the prompt and its condition. A probe sees itself."""
    queries, keys, values = own
    n = queries.shape[2] // 2
    queries = queries * queries.shape[-1] ** -0.5
    is_probe = torch.arange(2 * n, device=queries.device)[:, None] >= n
    itself = torch.where(is_probe, (queries * keys).sum(-1, keepdim=True), -torch.inf)
    scores = [queries @ prompt_keys.mT, queries @ keys[:, :, :n].mT, itself]
    far, near, kept = torch.cat(scores, -1).softmax(-1).split([s.shape[-1] for s in scores], -1)
    attended: Heads = far @ prompt_values + near @ values[:, :, :n] + kept * values
    return attended
