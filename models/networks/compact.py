"""The `compact` ICON: a small transformer on windows of points, with no PDE built in."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import silu

from ...core.grid import Grid
from ...core.operator import Operator
from ...errors import RequestError
from ..architectures import CompactConfig
from ..training.tangent_term import mean_rms
from .network import Batch, Demos, Encoded, Function, Network

Tokens: TypeAlias = Float[Tensor, "prompts functions tokens width"]
Heads: TypeAlias = Float[Tensor, "prompts heads functions tokens head"]
Memory: TypeAlias = list[tuple[Heads, Heads]]


class Block(nn.Module):
    """Attention with rotary positions, and then a gated MLP."""

    cosine: Tensor
    sine: Tensor

    def __init__(self, config: CompactConfig, dimensions: int) -> None:
        super().__init__()
        width = config.width
        self.heads = config.heads
        self.attention_norm = nn.RMSNorm(width, 1e-6)
        self.mlp_norm = nn.RMSNorm(width, 1e-6)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        self.gate = nn.Linear(width, config.hidden)
        self.up = nn.Linear(width, config.hidden)
        self.down = nn.Linear(config.hidden, width)
        for layer in (self.query, self.key):
            nn.init.normal_(layer.bias, std=0.5)
        for weights in (*self.mix.parameters(), *self.down.parameters()):
            nn.init.zeros_(weights)

        places = _lattice([config.tokens] * dimensions) * (2 * math.pi / config.tokens)
        angles = places @ _rotary_waves(width // config.heads // 2, config.tokens, dimensions).T
        self.register_buffer("cosine", angles.cos().repeat(1, 2), persistent=False)
        self.register_buffer("sine", torch.cat([-angles.sin(), angles.sin()], 1), persistent=False)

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
        x = x + self.mix(mixed.movedim(1, -2).flatten(-2))
        normed = self.mlp_norm(x)
        out: Tokens = x + self.down(silu(self.gate(normed)) * self.up(normed))
        return out

    def _split(self, x: Tokens) -> Heads:
        return torch.unflatten(x, -1, (self.heads, -1)).movedim(-2, 1)

    def turn(self, x: Heads) -> Heads:
        """The rotary embedding: each entry of a head's first half turns with one in the second."""
        return torch.addcmul(x * self.cosine, x.roll(x.shape[-1] // 2, -1), self.sine)


class CompactIcon(Network):
    """The network. A token answers for one patch of points, and sees a window twice as wide."""

    most_dimensions = 2
    windows: Tensor
    patch_of_point: Tensor

    def __init__(self, config: CompactConfig, n: int | tuple[int, ...]) -> None:
        super().__init__(config, n)
        if any(points % config.tokens for points in self.shape):
            raise RequestError(f"the grid size must be a multiple of {config.tokens}, got {n}")
        patch = torch.tensor(self.shape) // config.tokens
        corners = _lattice([config.tokens] * len(patch))[:, None] * patch
        windows = self._flat_index(corners + _lattice(2 * patch) - patch // 2)
        patches = self._flat_index(corners + _lattice(patch))
        self.register_buffer("windows", windows, persistent=False)
        self.register_buffer("patch_of_point", patches.flatten().argsort(), persistent=False)
        self.embed_demo = nn.Linear(2 * windows.shape[1], config.width)
        self.embed_query = nn.Linear(windows.shape[1], config.width)
        self.blocks = nn.ModuleList(Block(config, len(patch)) for _ in range(config.blocks))
        self.head = nn.Linear(config.width, patches.shape[1])

    def encode(self, demo_u: Demos, demo_v: Demos) -> Encoded:
        memory = self.remember(demo_u[None], demo_v[None])

        def operator(query: Function) -> Function:
            return self.answer(memory, query[None, None], -math.log(len(demo_u)))[0, 0]

        return operator

    def fast_operator(self, grid: Grid, demo_u: Demos, demo_v: Demos) -> Operator:
        from .compact_tangent import CompactOperator  # which imports this module

        return CompactOperator(grid, self, demo_u, demo_v)

    def predict(self, batch: Batch) -> Float[Tensor, "prompts queries *space"]:
        demo_of_token = torch.arange(batch.demo_u.shape[1], device=batch.query.device)
        demo_of_token = demo_of_token.repeat_interleave(len(self.windows))
        seen = batch.demos_seen[:, None, :, None, None]
        bias = torch.where(demo_of_token < seen, -seen.to(batch.query.dtype).log(), -math.inf)
        return self.answer(self.remember(batch.demo_u, batch.demo_v), batch.query, bias)

    def loss(self, batch: Batch) -> Tensor:
        return mean_rms(self.predict(batch) - batch.target, 2)

    def remember(self, demo_u: Tensor, demo_v: Tensor) -> Memory:
        x = self.embed_demo(torch.cat([self.windowed(demo_u), self.windowed(demo_v)], -1))
        x = x.to(demo_u.dtype)
        memory: Memory = []
        for block in self.blocks:
            assert isinstance(block, Block)
            memory.append(block.keys_and_values(x))
            if len(memory) < len(self.blocks):  # nothing reads the demos' last output
                x = block(x, memory[-1])
        return memory

    def answer(self, memory: Memory, query: Tensor, prompt_bias: Tensor | float) -> Tensor:
        """The outputs for some queries, under the constraints that the config asks for.

        `prompt_bias` is −log(demos), so that a longer prompt takes no more of the softmax.
        """
        if not self.config.keeps_zero:
            return self.with_mean_of(query, self.free_answer(memory, query, prompt_bias))
        if isinstance(prompt_bias, Tensor):  # one zero state serves all queries of a prompt
            prompt_bias = prompt_bias[:, :, :1]
        answers = self.free_answer(memory, torch.cat([query, 0 * query[:, :1]], 1), prompt_bias)
        return self.with_mean_of(query, answers[:, :-1] - answers[:, -1:])

    def with_mean_of(self, query: Tensor, answer: Tensor) -> Tensor:
        if not self.config.keeps_mean:
            return answer
        return answer + (query - answer).mean(tuple(range(-len(self.shape), 0)), keepdim=True)

    def free_answer(self, memory: Memory, query: Tensor, prompt_bias: Tensor | float) -> Tensor:
        x = self.embed_query(self.windowed(query)).to(query.dtype)
        for block, prompt in zip(self.blocks, memory, strict=True):
            assert isinstance(block, Block)
            x = block(x, block.keys_and_values(x), prompt, prompt_bias)
        with torch.autocast(x.device.type, enabled=False):
            return self.assembled(self.head(x))

    def windowed(self, functions: Tensor) -> Tensor:
        return functions.flatten(2)[..., self.windows]

    def assembled(self, patches: Tensor) -> Tensor:
        return patches.flatten(2)[..., self.patch_of_point].reshape(*patches.shape[:2], *self.shape)

    def _flat_index(self, places: Tensor) -> Tensor:
        strides = torch.tensor([math.prod(self.shape[a + 1 :]) for a in range(len(self.shape))])
        return (places % torch.tensor(self.shape) * strides).sum(-1)


def _lattice(counts: Iterable[Any]) -> Tensor:
    """Every index of an array of this shape, one to a row."""
    return torch.tensor(list(product(*map(range, counts))))


def _rotary_waves(pairs: int, tokens: int, dimensions: int) -> Tensor:
    """Whole wave vectors, so that positions wrap; a quarter of the pairs don't turn."""
    turning = pairs - pairs // 4
    waves = torch.zeros(pairs, dimensions)
    bearings = [(1,)] if dimensions == 1 else [(1, 0), (0, 1), (1, 1), (1, -1)]
    for pair in range(turning):
        cycles = 1 + pair * (tokens // 2) // turning if dimensions == 1 else 1 + pair // 4
        waves[pair] = cycles * torch.tensor(bearings[pair % len(bearings)])
    return waves
