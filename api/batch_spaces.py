"""The spaces of a training batch, with the centres and scales of the first one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ..core.arrays import Array, States
from ..core.grid import Grid
from ..core.operator import STATE, Inputs, Operator, rows_of
from ..core.space import Space
from ..diagnostics.problem.setup import finite
from ..diagnostics.problem.spaces import (
    declared_for,
    declared_space,
    on_points_of,
    output_space,
    plain_space,
)
from ..diagnostics.problem.user_arrays import as_array, as_floats, check_finite
from ..errors import RequestError
from ..models.signature import Signature
from ..solvers.equation import Equation

Truth: TypeAlias = Callable[[Signature], Operator]


def arguments_of_batch(batch: Any, inputs: Any) -> Inputs:
    """A stack under each name. One number serves the whole batch."""
    if batch is not None and not isinstance(inputs, Mapping | None):
        raise RequestError("beside a batch of states, `inputs` is a dict: net(u, nu=…) has 'nu'")
    given = dict(inputs) if isinstance(inputs, Mapping) else {STATE: inputs}
    if batch is not None:
        given = {STATE: batch} | (given if inputs else {})
    try:
        stacks = {name: np.atleast_1d(as_array(value)) for name, value in given.items()}
    except ValueError as error:
        raise RequestError(f"the batch must be a stack of states or `inputs`: {error}") from None
    lengths = {name or "the batch": len(stack) for name, stack in stacks.items()}
    if not stacks or len({*lengths.values()} - {1}) > 1:
        raise RequestError(f"each input needs a value for each state; their lengths are {lengths}")
    if not all(s.size for s in stacks.values()) or (batch is not None and stacks[STATE].ndim < 2):
        shapes = ", ".join(str(stack.shape) for stack in stacks.values())
        raise RequestError(f"the batch must be a stack of states; got {shapes}")
    is_only = len(stacks) == 1
    return {
        name: stack if stack.dtype.kind in "biu" and name and not is_only else as_floats(stack)
        for name, stack in stacks.items()
    }


@dataclass(frozen=True)
class BatchSpaces:
    equation: Equation[Any] | None
    length: float | Sequence[float] | None
    channels: int | None
    space: Space | Mapping[str, Space] | None
    output_space: Space | None

    def or_those_of(self, *owners: Any) -> "BatchSpaces":
        """With what the model or the truth declares, where nothing else was given."""
        found = {
            field: next(filter(None, (getattr(o, field, None) for o in (self, *owners))), None)
            for field in ("space", "output_space")
        }
        return replace(self, **found)

    def of_a_step(self, arguments: Inputs, truth: Truth) -> Signature:
        points = self._declared(STATE, arguments[STATE]) or self._grid(arguments[STATE])
        states = _states(points, arguments, STATE)
        space = points.fitted([states])
        if space.channels and not space.has_scale.all():  # such as a flow that starts from rest
            step = truth(Signature(points, points)).with_inputs(_others(arguments, STATE))
            space = points.fitted([states], [finite(points.filled(step(states)), "the batch")])
        return Signature(space, space)

    def of_a_map(self, arguments: Inputs, truth: Truth) -> list[Signature]:
        """One for each input that holds floats."""
        domains = {}
        for name, stack in arguments.items():
            if stack.dtype.kind in "fc":
                points = self._declared(name, stack) or plain_space(
                    stack.shape[1:], self.channels, is_complex=np.iscomplexobj(stack)
                )
                domains[name] = points.fitted([_states(points, arguments, name)])
        if not domains:
            raise RequestError("every input holds integers or booleans; give one as floats")
        name, domain = next(iter(domains.items()))
        states, held = _states(domain, arguments, name), _others(arguments, name)
        first = truth(Signature(domain, None, name)).with_inputs(rows_of(held, [0]))(states[:1])[0]
        points = output_space(self.output_space, [*domains.values()], np.asarray(first))
        outputs = truth(Signature(domain, points, name)).with_inputs(held)(states)
        codomain = points.fitted([finite(points.filled(outputs), "the batch")])
        return [Signature(domain, codomain, name) for name, domain in domains.items()]

    def as_the_truth_has_them(self, arguments: Inputs, signature: Signature) -> Inputs:
        domain, stack = signature.domain, arguments[signature.varied]
        stack = stack.reshape(len(stack), *domain.given_shape)
        check_finite(stack, domain.mask, f"{signature.varied or 'the batch'}: the value at index")
        return {**arguments, signature.varied: stack}

    def _declared(self, name: str, stack: Array) -> Space | None:
        space, shape, is_complex = declared_for(self.space, name), stack.shape[1:], _complex(stack)
        if space and name and not isinstance(self.space, Mapping):
            return on_points_of(space, shape, is_complex=is_complex)
        what = f"each of `{name or 'batch'}`"
        return space and declared_space(space, shape, what, self.channels, is_complex=is_complex)

    def _grid(self, stack: Array) -> Space:
        """The solver is given no axis of length 1."""
        channels, equation = self.channels, self.equation
        shape = stack.shape[1:] if channels else tuple(n for n in stack.shape[1:] if n > 1)
        if channels and shape[0] != channels:
            raise RequestError(
                f"expected states with {channels} channels first, got the shape {shape}"
            )
        usual = (equation or Equation).default_grid
        if equation and (len(shape) != len(usual.state_shape) or _complex(stack)):
            raise RequestError(
                f"expected real states like {usual.state_shape} for {equation.name}, got {shape}"
            )
        length = usual.length if self.length is None else tuple(np.ravel(self.length))
        grid = Grid(shape[bool(channels) :], length)
        return grid.with_channels(channels, is_complex=_complex(stack))


def as_the_model_has_it(signature: Signature, arguments: Inputs) -> Signature:
    """With any axes of length 1 that the batch has."""
    domain, shape = signature.domain, arguments[signature.varied].shape[1:]
    if shape == domain.given_shape:
        return signature
    padded = _Padded.__new__(_Padded)
    vars(padded).update(vars(domain), _given_shape=shape)
    return replace(signature, domain=padded, codomain=padded)


class _Padded(Grid):
    _given_shape: tuple[int, ...]

    @property
    def given_shape(self) -> tuple[int, ...]:
        return self._given_shape


def _complex(stack: Array) -> bool:
    return bool(np.iscomplexobj(stack))


def _states(space: Space, arguments: Inputs, name: str) -> States:
    stack, count = arguments[name], max(map(len, arguments.values()))
    stack = stack.reshape(len(stack), *space.given_shape)
    check_finite(stack, space.mask, f"{name or 'the batch'}: the value at index")
    return np.asarray(space.from_given(stack[np.arange(count) % len(stack)]))


def _others(arguments: Inputs, name: str) -> Inputs:
    return {other: stack for other, stack in arguments.items() if other != name}
