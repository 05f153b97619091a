"""The `compact` ICON: a small transformer on windows of points, with no PDE built in."""

import math
from typing import TypeAlias

import torch
from einops import rearrange
from jaxtyping import Float
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn.functional import silu

from ..errors import RequestError
from .network import Batch, Demos, Function, Network, Operator

Tokens: TypeAlias = Float[Tensor, "prompts functions tokens width"]
Heads: TypeAlias = Float[Tensor, "prompts heads functions tokens head"]
Memory: TypeAlias = list[tuple[Heads, Heads]]


class CompactConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tokens: int = Field(10, ge=2)
    width: int = Field(96, ge=2)
    heads: int = Field(4, ge=1)
    hidden: int = Field(192, ge=1)
    blocks: int = Field(4, ge=1, le=256)


class Block(nn.Module):
    cosine: Tensor
    sine: Tensor

    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, config.hidden) for _ in range(2))
        self.down = nn.Linear(config.hidden, width)
        for layer in (self.query, self.key):
            nn.init.normal_(layer.bias, std=0.5)
        for weights in (*self.mix.parameters(), *self.down.parameters()):
            nn.init.zeros_(weights)

        # Whole frequencies, so that positions wrap; a quarter of the pairs don't turn.
        pairs = width // config.heads // 2
        turning = pairs - pairs // 4
        cycles = torch.zeros(pairs)
        cycles[:turning] = 1 + torch.arange(turning) * (config.tokens // 2) // turning
        angles = torch.outer(torch.arange(config.tokens) * (2 * math.pi / config.tokens), cycles)
        self.register_buffer("cosine", angles.cos(), persistent=False)
        self.register_buffer("sine", angles.sin(), persistent=False)

    def keys_and_values(self, x: Tokens) -> tuple[Heads, Heads]:
        x = self.attention_norm(x)
        return self.turn(self._split(self.key(x))), self._split(self.value(x))

    def forward(
        self,
        x: Tokens,
        own: tuple[Heads, Heads],
        prompt: tuple[Heads, Heads] | None = None,
        prompt_bias: Tensor | float = 0.0,
    ) -> Tokens:
        """Each token attends to its own function and to the prompt, in one softmax."""
        queries = self.turn(self._split(self.query(self.attention_norm(x))))
        queries = queries * queries.shape[-1] ** -0.5
        scores = queries @ own[0].mT
        if prompt is None:
            mixed = scores.softmax(-1) @ own[1]
        else:
            keys, values = (part.flatten(2, 3) for part in prompt)
            across = (queries.flatten(2, 3) @ keys.mT).unflatten(2, x.shape[1:3]) + prompt_bias
            weights = torch.cat([scores, across], -1).softmax(-1)
            near, far = weights.split([scores.shape[-1], across.shape[-1]], -1)
            mixed = near @ own[1] + (far.flatten(2, 3) @ values).unflatten(2, x.shape[1:3])
        x = x + self.mix(rearrange(mixed, "b h f t d -> b f t (h d)"))
        normed = self.mlp_norm(x)
        out: Tokens = x + self.down(silu(self.gate(normed)) * self.up(normed))
        return out

    def _split(self, x: Tokens) -> Heads:
        return rearrange(x, "b f t (h d) -> b h f t d", h=self.heads)

    def turn(self, x: Heads) -> Heads:
        a, b = x.chunk(2, -1)
        return torch.cat([a * self.cosine - b * self.sine, a * self.sine + b * self.cosine], -1)


class CompactIcon(Network):
    Config = CompactConfig
    windows: Tensor

    def __init__(self, config: CompactConfig, n: int) -> None:
        super().__init__(config, n)
        if n % config.tokens:
            raise RequestError(f"the grid size must be a multiple of {config.tokens}, got {n}")
        patch = n // config.tokens
        windows = torch.arange(0, n, patch)[:, None] + torch.arange(2 * patch) - patch // 2
        self.register_buffer("windows", windows % n, persistent=False)
        self.embed_demo = nn.Linear(4 * patch, config.width)
        self.embed_query = nn.Linear(2 * patch, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.head = nn.Linear(config.width, patch)

    def encode(self, demo_u: Demos, demo_v: Demos) -> Operator:
        memory = self.remember(demo_u[None], demo_v[None])

        def operator(query: Function) -> Function:
            return self._answer(memory, query[None, None], -math.log(len(demo_u)))[0, 0]

        return operator

    def predict(self, batch: Batch) -> Float[Tensor, "prompts queries n"]:
        demo_of_token = torch.arange(batch.demo_u.shape[1], device=batch.query.device)
        demo_of_token = demo_of_token.repeat_interleave(self.config.tokens)
        seen = batch.demos_seen[:, None, :, None, None]
        bias = torch.where(demo_of_token < seen, -seen.to(batch.query.dtype).log(), -math.inf)
        return self._answer(self.remember(batch.demo_u, batch.demo_v), batch.query, bias)

    def loss(self, batch: Batch) -> Tensor:
        return (self.predict(batch) - batch.target).square().mean(-1).sqrt().mean()

    def remember(self, demo_u: Tensor, demo_v: Tensor) -> Memory:
        x = self.embed_demo(torch.cat([demo_u[..., self.windows], demo_v[..., self.windows]], -1))
        x = x.to(demo_u.dtype)
        memory: Memory = []
        for block in self.blocks:
            assert isinstance(block, Block)
            memory.append(block.keys_and_values(x))
            if len(memory) < len(self.blocks):  # nothing reads the demos' last output
                x = block(x, memory[-1])
        return memory

    def _answer(self, memory: Memory, query: Tensor, prompt_bias: Tensor | float) -> Tensor:
        """`prompt_bias` is −log(demos), so that a longer prompt takes no more of the softmax."""
        x = self.embed_query(query[..., self.windows]).to(query.dtype)
        for block, prompt in zip(self.blocks, memory, strict=True):
            assert isinstance(block, Block)
            x = block(x, block.keys_and_values(x), prompt, prompt_bias)
        with torch.autocast(x.device.type, enabled=False):
            values: Tensor = self.head(x)
        return values.flatten(-2)
