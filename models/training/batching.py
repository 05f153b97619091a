"""Calling a user's torch model on a batch, whether it was written for a batch or for one state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from ...core.device import differentiable_recurrence
from ...errors import ModelError
from ..external.inspection import reachable

Function: TypeAlias = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Calling:
    """How many axes of length 1 go before one state, and how a batch is passed."""

    added_axes: int
    for_batch: Callable[[Function, Tensor], Tensor] | None
    output_shape: tuple[int, ...]

    def one(self, function: Function, state: Tensor) -> Tensor:
        return function(state[(None,) * self.added_axes]).reshape(self.output_shape)

    def batch(self, function: Function, states: Tensor) -> Tensor:
        if self.for_batch is None:
            return torch.stack([self.one(function, state) for state in states])
        return self.for_batch(function, states).reshape(len(states), *self.output_shape)


def find_calling(function: Function, states: Tensor, output_shape: tuple[int, ...]) -> Calling:
    """A way to pass a batch counts only if it gives what the states give one by one."""
    # Three different states, so that a model that mixes the members of a batch gives itself away.
    trial = torch.stack([states[0], states[-1].roll(1, -1) / 2, -states[0] / 3])
    failures = []
    with torch.no_grad():
        for added in range(3):
            try:
                expected = (looped := Calling(added, None, output_shape)).batch(function, trial)
            except Exception as error:
                failures.append(error)
                continue
            ways = (_as_it_is, _with_a_channel, partial(_vectorised, looped))
            for calling in (Calling(added, way, output_shape) for way in ways):
                with suppress(Exception):  # each wrong way fails in its own words
                    if (calling.batch(function, trial) - expected).norm() <= 1e-4 * expected.norm():
                        return calling
            return looped
    causes = "; ".join(dict.fromkeys(f"{type(e).__name__}: {e!s:.200}" for e in failures))
    raise ModelError(
        f"the model must be a torch function from a state of shape {tuple(states.shape[1:])} to "
        f"one of shape {output_shape}, alone or in a batch; it raised {causes}"
    ) from failures[0]


def _as_it_is(function: Function, states: Tensor) -> Tensor:
    return function(states)


def _with_a_channel(function: Function, states: Tensor) -> Tensor:
    return function(states[:, None])


def _vectorised(looped: Calling, function: Function, states: Tensor) -> Tensor:
    return torch.vmap(partial(looped.one, function))(states)


def modules_of(model: Any) -> list[nn.Module]:
    """The outermost modules that a callable holds."""
    if isinstance(model, nn.Module):
        return [model]
    found = [item for item in reachable(model) if isinstance(item, nn.Module)]
    inner = {part for module in found for part in module.modules() if part is not module}
    return [module for module in found if module not in inner]


@contextmanager
def in_eval_mode(modules: list[nn.Module]) -> Iterator[None]:
    """Dropout or batch statistics would drown a difference between two nearby inputs."""
    modes = {part: part.training for module in modules for part in module.modules()}
    try:
        for module in modules:
            if any(modes[part] for part in module.modules()):
                module.train(False)
        with differentiable_recurrence(modules):
            yield
    finally:
        for part, training in modes.items():
            if part.training != training:
                part.train(training)
