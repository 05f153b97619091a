"""Many states' outputs and responses in one pass, as a run with tangents needs them."""

import math
import warnings
from contextlib import suppress

import torch

from ...core.arrays import Array, States
from ...core.operator import Derivation, Held
from ...core.tensors import beside, is_tensor
from ..autograd import Passes, TorchTangent
from .autodiff import TorchLinearizer
from .calling import Batching, Call

# Forward mode builds no graph, which repays its overhead for a few directions of a large state.
_FORWARD_UP_TO, _FORWARD_FROM_VALUES = 8, 1024


class BatchPush:
    """Pushes a batch. It uses forward mode only once that has agreed with reverse mode."""

    def __init__(self) -> None:
        self._forward_agrees: dict[Batching, bool] = {}

    def __call__(
        self, checked: TorchLinearizer, call: Call, states: States, pushed: Array, held: Held
    ) -> tuple[States, Array]:
        """The outputs and the responses. Those and `pushed` have the axes (directions, states)."""
        is_quicker = (
            len(pushed) <= _FORWARD_UP_TO and math.prod(states.shape[1:]) >= _FORWARD_FROM_VALUES
        )
        forward = None
        if is_quicker and self._forward_agrees.get(call.batching, True):
            with suppress(Exception):  # any operator may lack a forward rule
                forward = _by_forward_mode(call, states, pushed, held)
            if forward and call.batching in self._forward_agrees:
                return forward
            self._forward_agrees[call.batching] = False
        reverse = _by_reverse_mode(checked, call, states, pushed, held)
        if forward:
            self._forward_agrees[call.batching] = _agree(call, forward[1], reverse[1])
        return reverse


def _by_forward_mode(
    call: Call, states: States, directions: Array, held: Held
) -> tuple[States, Array]:
    queries, rows = call.native(states), call.native_held(held, None, len(states))

    def pushed(direction: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return torch.func.jvp(lambda u: call.batch(u.clone(), rows), (queries,), (direction,))

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        outputs, responses = torch.vmap(pushed)(call.native(directions))
    return beside(outputs[0], states), beside(responses, states)


def _by_reverse_mode(
    checked: TorchLinearizer, call: Call, states: States, directions: Array, held: Held
) -> tuple[States, Array]:
    queries = call.native(states).requires_grad_()
    with call.quoting():
        outputs = call.batch(queries.clone(), call.native_held(held, None, len(states)))
    together = max(1, checked.passes.pushed_together // len(states))
    tangent = TorchTangent(
        outputs,
        queries,
        Passes(together, together),
        checked.running,
        keeps_output=is_tensor(states),
    )
    return tangent.output, tangent.apply(directions)


def _agree(call: Call, first: Array, second: Array) -> bool:
    apart, size = (float((each**2).sum()) ** 0.5 for each in (first - second, second))
    return apart < 30 * Derivation(dtype=call.precision).noise * size
