"""The compact ICON's whole Jacobian.

With as many directions as points, it pays to first multiply each token's layers into one matrix.
Changes have the axes (token, feature, direction). A test holds the result to autograd.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import threshold

from .compact import Block, CompactIcon, Memory


def output_and_jacobian(
    network: CompactIcon, memory: Memory, prompt_bias: float, state: Tensor
) -> tuple[Tensor, Tensor]:
    """The output before any constraint, and its Jacobian with a row for each input point."""
    x = network.embed_query(state.flatten()[network.windows])
    weight = network.embed_query.weight.expand(len(x), -1, -1)
    changes = x.new_zeros(*x.shape, network.n)
    changes.scatter_add_(2, network.windows[:, None].expand_as(weight), weight)
    for block, (keys, values) in zip(network.blocks, memory, strict=True):
        assert isinstance(block, Block)
        prompt = keys[0].flatten(1, 2), values[0].flatten(1, 2)
        mixed, moved = _attention(block, x, changes, prompt, prompt_bias)
        x = x + block.mix(mixed)
        changes.baddbmm_(block.mix.weight.expand(len(x), -1, -1), moved)
        # The head has few rows, so the last block's work shrinks if it is multiplied in first.
        head = network.head.weight if block is network.blocks[-1] else None
        x, changes = _mlp(block, x, changes, head)
    output = network.head(x)[None, None]
    responses = changes.permute(2, 0, 1)[None]
    return network.assembled(output)[0, 0], network.assembled(responses)[0]


def without_denormals(weights: Tensor) -> Tensor:
    """The weights with the tiniest set to zero, since their products are slow on a CPU."""
    return threshold(weights, 1e-18, 0.0)


def _norm(layer: nn.RMSNorm, x: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    squared = (x * x).mean(-1, keepdim=True).add_(layer.eps or 0)
    gain = squared.rsqrt() * layer.weight
    along = (x / squared)[:, None] @ changes
    moved = torch.addcmul(changes, x[..., None], along, value=-1 / x.shape[-1])
    return x * gain, moved.mul_(gain[..., None])


def _mlp(block: Block, x: Tensor, changes: Tensor, head: Tensor | None) -> tuple[Tensor, Tensor]:
    normed, moved = _norm(block.mlp_norm, x, changes)
    gate = block.gate(normed)
    up = block.up(normed)
    down = block.down.weight
    sigmoid = gate.sigmoid()
    opened = gate * sigmoid
    slope = (sigmoid + opened).sub_(opened * sigmoid).mul_(up)
    if head is not None:
        down, changes = head @ down, head @ changes
    hidden = (opened[..., None] * block.up.weight).addcmul_(slope[..., None], block.gate.weight)
    matrices = torch.bmm(down.expand(len(x), -1, -1), hidden)
    return x + block.down(opened * up), changes.baddbmm_(matrices, moved)


def _attention(
    block: Block, x: Tensor, changes: Tensor, prompt: tuple[Tensor, Tensor], prompt_bias: float
) -> tuple[Tensor, Tensor]:
    """Attention and its changes. The axes are head h, token, d within a head, and direction n."""
    tokens, heads = len(x), block.heads
    normed, moved = _norm(block.attention_norm, x, changes)
    layers = block.query, block.key, block.value
    q, k, v = (layer(normed).view(tokens, heads, -1).transpose(0, 1) for layer in layers)
    size = q.shape[-1]
    # For each token, the matrix that turns a row vector by its position.
    turns = block.turn(torch.eye(size).to(x)[:, None]).transpose(0, 1)
    q = block.turn(q).mul_(size**-0.5)
    keys = torch.cat([block.turn(k), prompt[0]], 1)
    values = torch.cat([v, prompt[1]], 1)
    scores = q @ keys.mT
    scores[..., tokens:] += prompt_bias
    weights = without_denormals(scores.softmax(-1))
    mixed = weights @ values
    # How a token's result moves with each of its scores.
    by_score = (values[:, None] - mixed[:, :, None]).mul_(weights[..., None])

    def after(layer: nn.Linear, by_head: Tensor) -> Tensor:
        """Matrices (h, token, row, d) times the layer's changes, as (token, h, row, n)."""
        matrices = by_head.flatten(1, 2) @ layer.weight.view(heads, size, -1)
        matrices = matrices.view(heads, tokens, -1, x.shape[1]).transpose(0, 1).flatten(1, 2)
        return torch.unflatten(matrices @ moved, 1, (heads, -1))

    own = after(block.query, by_score.mT @ (keys * size**-0.5)[:, None] @ turns.mT)
    dscores = after(block.key, q[:, None] @ turns.mT)
    dv = (block.value.weight.expand(tokens, -1, -1) @ moved).unflatten(1, (heads, -1))
    through_keys = by_score[:, :, :tokens].mT @ dscores.permute(1, 2, 0, 3)
    through_keys.flatten(2).baddbmm_(weights[..., :tokens], dv.transpose(0, 1).flatten(2))
    return mixed.transpose(0, 1).flatten(1), own.add_(through_keys.transpose(0, 1)).flatten(1, 2)
