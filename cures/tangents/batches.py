"""One batch of a user's training loop, and the problem that the first such batch defines."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array, States
from ...core.grid import Grid
from ...core.operator import Inputs
from ...core.stepping import Framing
from ...errors import RequestError
from ...formats.state import BaseState
from ...models.signature import Signature
from ...problems.arrays import as_array, as_floats, check_finite
from ...problems.keywords import StatesLike
from ...problems.problem import Problem


@dataclass(frozen=True)
class Batch:
    """A stack for each argument of a model, all of one length."""

    # The argument that goes by position: a step's states, or a map's only input.
    first: Array | None
    named: Inputs
    is_step: bool

    @classmethod
    def of(
        cls, states: StatesLike | None, inputs: StatesLike | Mapping[str, StatesLike] | None
    ) -> "Batch":
        """From a call's arguments. An input with one value serves the whole batch."""
        if isinstance(states, Mapping):
            raise RequestError(
                "a batch is one array with its channels first; stack the fields of a dict, and "
                "split them again inside the model and the solver. `repair` takes dicts"
            )
        if states is not None and not isinstance(inputs, Mapping | None):
            raise RequestError(
                "beside a batch of states, `inputs` is a dict: net(u, nu=…) has 'nu'"
            )
        named = dict(inputs) if isinstance(inputs, Mapping) else {}
        first = states if states is not None or named else inputs
        given = named if first is None and named else {"the batch": first, **named}
        try:
            stacks = {name: np.atleast_1d(as_array(value)) for name, value in given.items()}
        except ValueError as error:
            raise RequestError(
                f"the batch must be a stack of states or `inputs`: {error}"
            ) from None
        lengths = {name: len(stack) for name, stack in stacks.items()}
        if len(set(lengths.values()) - {1}) > 1:
            raise RequestError(
                f"each input needs a value for each state; their lengths are {lengths}"
            )
        is_empty = not all(stack.size for stack in stacks.values())
        if is_empty or (states is not None and stacks["the batch"].ndim < 2):
            shapes = ", ".join(str(stack.shape) for stack in stacks.values())
            raise RequestError(f"the batch must be a stack of states; got {shapes}")
        rows = np.arange(max(lengths.values()))
        stacks = {name: stack[rows % len(stack)] for name, stack in stacks.items()}
        return cls(stacks.pop("the batch", None), stacks, is_step=states is not None)

    @property
    def layout(self) -> Hashable:
        """All that the spaces depend on, but the values."""
        shapes = tuple((name, stack.shape[1:]) for name, stack in self.named.items())
        return self.is_step, None if self.first is None else self.first.shape[1:], shapes

    def views(self, keywords: Mapping[str, Any], model: object) -> list[Problem]:
        """The problem of this batch, along each argument that is taught."""
        keywords = {**keywords, "inputs": self.named or None}
        for name in ("space", "output_space"):
            keywords[name] = keywords[name] or getattr(model, name, None)
        if not self.is_step:
            keywords["inputs"] = self.named or self.first
            return views_of(Problem(**keywords))
        states = np.asarray(self.first)
        if not (
            keywords["channels"] or keywords["space"] or getattr(keywords["truth"], "space", None)
        ):
            # A solver is given no axis of length 1.
            states = states.reshape(len(states), *(n for n in states.shape[1:] if n > 1))
        return [
            Problem(states=BaseState(states, (), has_known_axes=True), endpoint=False, **keywords)
        ]

    def along(self, view: Problem) -> tuple[States, Inputs]:
        """The states of the argument that varies in this view, and the other arguments."""
        space, held = view.domain, dict(self.named)
        stack = held.pop(str(view.cases.varied)) if self.first is None else self.first
        stack = as_floats(stack).reshape(len(stack), *space.given_shape)
        check_finite(stack, space.mask, f"{view.cases.varied or 'the batch'}: the value at index")
        # Integers and booleans stay what they are.
        floats = {name: as_floats(each) for name, each in held.items() if each.dtype.kind in "fc"}
        return np.asarray(space.from_given(stack)), held | floats

    def signature(self, view: Problem, framing: Framing) -> Signature:
        """The model's signature, with any axes of length 1 that the batch has."""
        signature = replace(view.spaces.signature, framing=framing)
        if (
            not self.is_step
            or self.first is None
            or self.first.shape[1:] == view.domain.given_shape
        ):
            return signature
        padded = _Padded.__new__(_Padded)
        vars(padded).update(vars(view.domain), _given_shape=self.first.shape[1:])
        return replace(signature, domain=padded, codomain=padded)


def views_of(problem: Problem) -> list[Problem]:
    """The problem along each argument that is taught: a step's state, or each input of a map."""
    if problem.definition.has_state:
        return [problem]
    return [problem.varying(name) for name in problem.cases.inputs.differentiated]


class _Padded(Grid):
    """A grid whose states are given with further axes of length 1."""

    _given_shape: tuple[int, ...]

    @property
    def given_shape(self) -> tuple[int, ...]:
        return self._given_shape
