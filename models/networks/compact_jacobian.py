"""The compact ICON's whole Jacobian.

With as many directions as points, it pays to first multiply each token's layers into one matrix.
Changes have the axes (token, feature, direction). A test holds the result to autograd.
"""

import torch
from torch import Tensor, einsum, nn
from torch.nn.functional import one_hot, threshold

from .compact import Block, CompactIcon, Memory


def output_and_jacobian(
    network: CompactIcon, memory: Memory, prompt_bias: float, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Of the network before any constraint. The Jacobian has a row for each input point."""
    x = network.embed_query(state.flatten()[network.windows])
    changes = network.embed_query.weight @ one_hot(network.windows, network.n).to(x)
    for block, (keys, values) in zip(network.blocks, memory, strict=True):
        assert isinstance(block, Block)
        prompt = keys[0].flatten(1, 2), values[0].flatten(1, 2)
        mixed, moved = _attention(block, x, changes, prompt, prompt_bias)
        x = x + block.mix(mixed)
        changes.baddbmm_(block.mix.weight.expand(len(x), -1, -1), moved)
        x, changes = _mlp(block, x, changes)
    responses = (network.head.weight @ changes).permute(2, 0, 1)
    return network.assembled(network.head(x)[None, None])[0, 0], network.assembled(responses[None])[
        0
    ]


def without_denormals(weights: Tensor) -> Tensor:
    """Weights this small change nothing, and their products would be slow on a processor."""
    return threshold(weights, 1e-18, 0.0)


def _after_norm(layer: nn.RMSNorm, x: Tensor, matrices: Tensor) -> Tensor:
    """Each token's matrix, times the Jacobian of the norm that comes before it."""
    scale = (x.square().mean(-1, keepdim=True) + (layer.eps or 0)).rsqrt()
    gained = matrices.mul_((scale * layer.weight)[:, None])
    return gained.addcmul_(gained @ x[..., None], (x * scale**2 / -x.shape[-1])[:, None])


def _mlp(block: Block, x: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    normed = block.mlp_norm(x)
    gate, up = block.gate(normed), block.up(normed)
    sigmoid = gate.sigmoid()
    opened = gate * sigmoid
    slope = (sigmoid + opened * (1 - sigmoid)) * up
    hidden = (opened[..., None] * block.up.weight).addcmul_(slope[..., None], block.gate.weight)
    matrices = torch.bmm(block.down.weight.expand(len(x), -1, -1), hidden)
    moved = torch.baddbmm(changes, _after_norm(block.mlp_norm, x, matrices), changes)
    return x + block.down(opened * up), moved


def _attention(
    block: Block, x: Tensor, changes: Tensor, prompt: tuple[Tensor, Tensor], prompt_bias: float
) -> tuple[Tensor, Tensor]:
    """Axes: head h, reading token i, read token j, d and e within a head, and feature w."""
    (tokens, width), heads, normed = x.shape, block.heads, block.attention_norm(x)
    q, k, v = (
        layer(normed).unflatten(1, (heads, -1)).transpose(0, 1)
        for layer in (block.query, block.key, block.value)
    )
    scale = q.shape[-1] ** -0.5
    q, keys, values = (
        scale * block.turn(q),
        torch.cat([block.turn(k), prompt[0]], 1),
        torch.cat([v, prompt[1]], 1),
    )
    scores = q @ keys.mT
    scores[..., tokens:] += prompt_bias
    weights = without_denormals(scores.softmax(-1))
    mixed = weights @ values
    # How a token's result moves with each of its scores.
    by_score = weights[..., None] * (values[:, None] - mixed[:, :, None])

    def turned_back(vectors: Tensor) -> Tensor:
        """By the position of the token on axis 1."""
        partners = vectors.roll(vectors.shape[-1] // 2, -1)
        return vectors * block.cosine[:, None] - partners * block.sine[:, None]

    by_query = turned_back(by_score.mT @ (scale * keys)[:, None])
    by_key = turned_back(q[:, None])
    to_query, to_key = (
        layer.weight.unflatten(0, (heads, -1)) for layer in (block.query, block.key)
    )
    matrices = [
        einsum("hied,hdw->ihew", by_query, to_query).flatten(1, 2),
        einsum("hjid,hdw->jhiw", by_key, to_key).flatten(1, 2),
        block.value.weight.expand(tokens, -1, -1),
    ]
    moved = _after_norm(block.attention_norm, x, torch.cat(matrices, 1)) @ changes
    own, dscores, dv = (
        part.unflatten(1, (heads, -1)) for part in moved.split([width, heads * tokens, width], 1)
    )
    through_keys = by_score[:, :, :tokens].mT @ dscores.permute(1, 2, 0, 3)
    through_keys.flatten(2).baddbmm_(weights[..., :tokens], dv.transpose(0, 1).flatten(2))
    return mixed.transpose(0, 1).flatten(1), own.add_(through_keys.transpose(0, 1)).flatten(1, 2)
