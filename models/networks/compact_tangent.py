"""The compact ICON as an operator, with its forward-mode derivative written out.

Batched autograd copies the prompt's keys and values once for each direction; this does not.
Each function takes a value and its changes. A test holds the result to autograd.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, einsum, nn
from torch.nn.functional import pad

from ...core.arrays import Array, Matrix, State, States
from ...core.device import audit_mode, to_array
from ...core.grid import Grid
from ...core.operator import Derivation, Operator, Tangent
from ...core.tensors import beside, to_device, to_numpy
from ..autograd import dtype_name
from .compact import Block, CompactIcon, Heads
from .compact_jacobian import output_and_jacobian, without_denormals
from .model import NetworkOperator, check_finite
from .network import Demos

# Directions × tokens in one pass, which then stays in a processor's cache.
_PASS_TOKENS = {"cpu": 1024, "cuda": 2**15}
# The most points for which all directions go through in one pass.
_MULTIPLIED_OUT = 256


class CompactOperator(Operator):
    def __init__(self, grid: Grid, network: CompactIcon, demo_u: Demos, demo_v: Demos) -> None:
        super().__init__(grid)
        self._network = network
        self._bias = -math.log(len(demo_u))
        self._memory = network.remember(demo_u[None], demo_v[None])
        self._together = max(1, _PASS_TOKENS.get(demo_u.device.type, 2**13) // len(network.windows))
        self._at_zero = zero = 0 * demo_u[0]
        if network.config.keeps_zero:
            self._at_zero = network.free_answer(self._memory, zero[None, None], self._bias)[0, 0]
        self.dtype = dtype_name(demo_u.dtype)
        self.by_autograd = NetworkOperator(grid, network, lambda u: self._answer(u[None])[0])

    @property
    def device(self) -> torch.device | None:
        return self._network.device_of_runs

    def __call__(self, states: States) -> States:
        with audit_mode(), torch.inference_mode():
            parts = self._network.tensor(states).split(self._together)
            outputs = [self._answer(part) for part in parts]
        # Joined outside inference mode, so that a run may write into the result.
        joined: States = beside(torch.cat(outputs), states)
        return joined

    def linearize(self, state: State) -> Tangent:
        return _CompactTangent(self, state)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        network = self._network
        count = directions.shape[1]
        with audit_mode(), torch.inference_mode():
            u, du = network.tensor(states), network.tensor(directions)
            batch = max(1, self._together // max(count, 1))
            passes = [
                [self._forward_mode(some, part) for part in changes.split(self._together, 1)]
                for some, changes in zip(u.split(batch), du.split(batch), strict=True)
            ]
        outputs = torch.cat([parts[0][0] for parts in passes])
        responses = torch.cat([torch.cat([d for _, d in parts], 1) for parts in passes])
        return beside(outputs, states), beside(responses, directions)

    def jacobian(self, state: State) -> tuple[State, Matrix]:
        network = self._network
        with audit_mode(), torch.inference_mode():
            u = network.tensor(state)
            output, responses = output_and_jacobian(network, self._memory, self._bias, u)
            identity = torch.eye(network.n).to(u).view_as(responses)
            output = network.with_mean_of(u, output - self._at_zero)
            responses = network.with_mean_of(identity, responses)
            return to_array(output), to_array(responses.flatten(1)).T

    def _answer(self, queries: Tensor) -> Tensor:
        return self._network.answer(self._memory, queries[None], self._bias)[0]

    def _forward_mode(self, u: Tensor, du: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and responses. A value has an axis of length 1 in place of directions."""
        network = self._network
        x, dx = _linear(network.embed_query, network.windowed(u[:, None]), network.windowed(du))
        for block, prompt in zip(network.blocks, self._memory, strict=True):
            assert isinstance(block, Block)
            mixed = _attention(block, *_norm(block.attention_norm, x, dx), prompt, self._bias)
            y, dy = _linear(block.mix, *mixed)
            x, dx = x + y, dx.add_(dy)
            y, dy = _linear(block.down, *_gated(block, *_norm(block.mlp_norm, x, dx)))
            x, dx = x + y, dx.add_(dy)
        output, changes = map(network.assembled, _linear(network.head, x, dx))
        output = network.with_mean_of(u, output[:, 0] - self._at_zero)
        return output, network.with_mean_of(du, changes)


class _CompactTangent(Tangent):
    """A tangent whose output comes with the first push, unless it is asked for before."""

    def __init__(self, operator: CompactOperator, state: State) -> None:
        super().__init__(state, Derivation("forward_mode", operator.dtype))
        self._operator = operator
        self._state = state
        self.takes_tensors, self.device = True, operator.device
        del self.output

    @cached_property
    def output(self) -> State:  # type: ignore[override]
        output = self._operator(self._state[None])[0]
        check_finite(output)
        return np.asarray(output)

    def apply(self, directions: States) -> States:
        outputs, responses = self._operator.push_forward(self._sent[None], directions[None])
        if "output" not in vars(self):
            self.output = to_numpy(outputs[0])
        check_finite(self.output)
        pushed: States = responses[0]
        return pushed

    @cached_property
    def _sent(self) -> Any:
        """The state on the network's device, since an iteration pushes many times."""
        return to_device(self._state, self.device)

    def matrix(self) -> Matrix:
        if self._state.size > _MULTIPLIED_OUT:
            return super().matrix()
        output, jacobian = self._operator.jacobian(self._state)
        check_finite(vars(self).setdefault("output", output))
        return jacobian

    def apply_transpose(self, directions: States) -> States:
        return self._by_autograd.pull(directions)

    @cached_property
    def _by_autograd(self) -> Tangent:
        return self._operator.by_autograd.linearize(self._state)


def _linear(layer: nn.Linear, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    return layer(x), dx @ layer.weight.T


def _norm(layer: nn.RMSNorm, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    scale = (x.square().mean(-1, keepdim=True) + (layer.eps or 0)).rsqrt()
    along = (dx * (x / x.shape[-1])).sum(-1, keepdim=True)
    gain = scale * layer.weight
    return x * gain, torch.addcmul(dx, along, -x * scale**2).mul_(gain)


def _gated(block: Block, x: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
    gate, dgate = _linear(block.gate, x, dx)
    up, dup = _linear(block.up, x, dx)
    sigmoid = gate.sigmoid()
    opened = gate * sigmoid
    slope = sigmoid + opened * (1 - sigmoid)
    return opened * up, dup.mul_(opened).addcmul_(dgate, slope * up)


def _attention(
    block: Block, x: Tensor, dx: Tensor, prompt: tuple[Heads, Heads], prompt_bias: float
) -> tuple[Tensor, Tensor]:
    """Attention and its changes.

    The axes are state b, head h, direction n, query token i, key token j, and d within a head.
    """

    def by_head(layer: nn.Linear) -> list[Tensor]:
        return [y.unflatten(-1, (block.heads, -1)).movedim(-2, 1) for y in _linear(layer, x, dx)]

    def with_prompt(own: Tensor, remembered: Heads) -> Tensor:
        return torch.cat([own[:, :, 0], remembered.flatten(2, 3).expand(len(x), -1, -1, -1)], 2)

    q, dq = map(block.turn, by_head(block.query))
    k, dk = map(block.turn, by_head(block.key))
    v, dv = by_head(block.value)
    tokens = x.shape[-2]
    scale = q.shape[-1] ** -0.5
    q = scale * q[:, :, 0]
    keys = with_prompt(k, prompt[0])
    values = with_prompt(v, prompt[1])
    scores = q @ keys.mT
    scores[..., tokens:] += prompt_bias
    weights = without_denormals(scores.softmax(-1))
    mixed = (weights @ values)[:, :, None]

    dscores = (dq.flatten(2, 3) @ (scale * keys).mT).unflatten(2, dq.shape[2:4])
    dscores[..., :tokens] += einsum("bhid,bhnjd->bhnij", q, dk)
    weighted = dscores.mul_(weights[:, :, None])
    # A column of ones among the values gives each row's sum in the same product.
    both = (weighted.flatten(2, 3) @ pad(values, (0, 1), value=1)).unflatten(2, dq.shape[2:4])
    dmixed = torch.addcmul(both[..., :-1], both[..., -1:], -mixed)
    dmixed += einsum("bhij,bhnjd->bhnid", weights[..., :tokens], dv)
    return mixed.movedim(1, -2).flatten(-2), dmixed.movedim(1, -2).flatten(-2)
