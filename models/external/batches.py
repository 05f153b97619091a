"""The derivatives of a torch function at many states in one pass."""

import math
import warnings
from contextlib import suppress

import numpy as np
import torch

from ...core.arrays import Array, Matrix, States, flat
from ...core.memory import in_slices_that_fit
from ...core.operator import Derivation, Held
from ...core.tensors import beside, is_tensor
from ..autograd import Passes, TorchTangent
from .autodiff import TorchLinearizer
from .calling import Batching, Call

# Forward mode builds no graph, which repays its overhead for a few directions of a large state.
_FORWARD_UP_TO, _FORWARD_FROM_VALUES = 8, 1024
# The rows of small Jacobians are quickest in passes of this many times the usual size.
_LARGER_PASSES = 4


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
        tangent = tangent_of_batch(checked, call, states, held)
        reverse = tangent.output, tangent.apply(pushed)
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


def tangent_of_batch(
    checked: TorchLinearizer, call: Call, states: States, held: Held
) -> TorchTangent:
    """The derivative of the whole stack. Its directions have the axes (directions, states)."""
    together = max(1, checked.passes.pushed_together // len(states))
    passes, graph = Passes(together, together), _graph_of(call, states, held)
    return TorchTangent(*graph, passes, checked.running, keeps_output=is_tensor(states))


def jacobians_of_batch(
    call: Call, states: States, held: Held, pass_values: int
) -> tuple[States, list[Matrix]]:
    """Each state's output and Jacobian. No state affects another, so one pull serves them all."""
    shape, size = call.signature.output_shape, states[0].size
    units = np.eye(math.prod(shape)).reshape(-1, 1, *shape)

    def of_rows(rows: slice) -> Array:
        count = len(states[rows])
        together = max(2, _LARGER_PASSES * pass_values // (count * size))
        tangent = TorchTangent(*_graph_of(call, states[rows], held.rows(rows)), Passes(together, 0))
        pulled = tangent.apply_transpose(units.repeat(count, axis=1)).reshape(-1, count, size)
        return np.dstack([flat(tangent.output), pulled.swapaxes(0, 1)])

    both = in_slices_that_fit(of_rows, len(states), max(1, pass_values // size))
    # Copies, so that a tangent that is kept does not hold the whole batch.
    return both[..., 0].reshape(-1, *shape).copy(), [each[:, 1:].copy() for each in both]


def _graph_of(call: Call, states: States, held: Held) -> tuple[torch.Tensor, torch.Tensor]:
    queries = call.native(states).requires_grad_()
    with call.quoting():
        return call.batch(queries.clone(), call.native_held(held, None, len(states))), queries


def _agree(call: Call, first: Array, second: Array) -> bool:
    apart, size = (float((each**2).sum()) ** 0.5 for each in (first - second, second))
    return apart < 30 * Derivation(dtype=call.precision).noise * size
