"""The compact ICON's Jacobian in forward mode, written out.

Batched autograd copies the prompt's keys and values once for each row; this does not. Each
function takes a value and its changes in all n directions. A test holds it to autograd.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor, einsum, nn

from .compact import Block, CompactIcon, Heads, Memory
from .network import Function


def output_and_jacobian(
    network: CompactIcon, memory: Memory, demos: int, query: Function
) -> tuple[Function, Float[Tensor, "n n"]]:
    directions = torch.eye(len(query)).to(query)
    windows = network.windows
    x, dx = _linear(network.embed_query, query[windows], directions[:, windows])
    for block, prompt in zip(network.blocks, memory, strict=True):
        assert isinstance(block, Block)
        mixed = _attention(block, *_norm(block.attention_norm, x, dx), prompt, -math.log(demos))
        y, dy = _linear(block.mix, *mixed)
        x, dx = x + y, dx.add_(dy)
        y, dy = _linear(block.down, *_gated(block, *_norm(block.mlp_norm, x, dx)))
        x, dx = x + y, dx.add_(dy)
    output, changes = _linear(network.head, x, dx)
    return output.flatten(), changes.flatten(1).T


def _linear(layer: nn.Linear, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    return layer(x), dx @ layer.weight.T


def _norm(layer: nn.RMSNorm, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    scale = (x.square().mean(-1, keepdim=True) + (layer.eps or 0)).rsqrt()
    along = (dx * x).mean(-1, keepdim=True)
    return layer(x), torch.addcmul(dx, along, -x * scale**2).mul_(scale * layer.weight)


def _gated(block: Block, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    (gate, dgate), (up, dup) = _linear(block.gate, x, dx), _linear(block.up, x, dx)
    sigmoid = gate.sigmoid()
    slope = sigmoid * (1 + gate * (1 - sigmoid))
    return gate * sigmoid * up, dup.mul_(gate * sigmoid).addcmul_(dgate, slope * up)


def _attention(
    block: Block, x: Tensor, dx: Tensor, prompt: tuple[Heads, Heads], prompt_bias: float
) -> tuple[Tensor, Tensor]:
    """Axes: direction n, reading token i, read token j, head h, and d within a head."""
    (q, dq), (k, dk), (v, dv) = (
        [part.unflatten(-1, (block.heads, -1)) for part in _linear(layer, x, dx)]
        for layer in (block.query, block.key, block.value)
    )
    tokens, scale = len(x), q.shape[-1] ** -0.5
    q, dq, k, dk = (block.turn(part.transpose(-2, -3)) for part in (q, dq, k, dk))
    keys, values = (
        torch.cat([own, far[0].flatten(1, 2)], 1)
        for own, far in zip((k, v.transpose(0, 1)), prompt, strict=True)
    )
    scores = scale * q @ keys.mT
    scores[..., tokens:] += prompt_bias
    weights = scores.softmax(-1)
    mixed = weights @ values

    dscores = einsum("nhid,hjd->hnij", dq, scale * keys)
    dscores[..., :tokens] += einsum("hid,nhjd->hnij", scale * q, dk)
    weighted = dscores.mul_(weights[:, None])
    dmixed = einsum("hnij,hjd->hnid", weighted, values)
    dmixed.addcmul_(weighted.sum(-1, keepdim=True), -mixed[:, None])
    dmixed += einsum("hij,njhd->hnid", weights[..., :tokens], dv)
    return mixed.transpose(0, 1).flatten(1), dmixed.permute(1, 2, 0, 3).flatten(2)
