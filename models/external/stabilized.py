"""A user's model with a correction after each step. It is called as the model is."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ...core.stepping import Framing
from ...errors import ModelError
from .calling import Native, as_values
from .correction import Correction
from .waves import Library
from .wrappers import ContextModel, FixedOperator, arguments_of


@dataclass(frozen=True)
class CorrectedCall:
    correction: Correction
    framing: Framing
    # Of the state among the arguments: an in-context model takes its demos first.
    position: int = 0

    def __call__(self, model: Callable[..., Any], arguments: Any, keywords: Any) -> Native:
        if len(arguments) > self.position:
            state = arguments[self.position]
        else:
            state = keywords[arguments_of(model, keywords=True)[self.position][0]]
        # The model may write into its argument.
        state = state.clone() if torch.is_tensor(state) else copy.copy(state)
        return self.corrected(state, model(*arguments, **keywords))

    def corrected(self, state: Native, output: Native) -> Native:
        library, space = Library(output), self.correction.space
        if library.is_torch:
            state = torch.as_tensor(state, device=output.device)
        else:
            state = library.xp.asarray(as_values(state) if torch.is_tensor(state) else state)
        before = self._stacked(state, self.framing.reads, library)[:, -1:]
        after = self.correction(before, self._stacked(output, self.framing.writes, library))
        after = space.as_given(after.reshape((-1, *space.state_shape)))
        return library.cast(after.reshape(output.shape), output.dtype)

    def _stacked(self, values: Native, frames: int, library: Library) -> Native:
        """With the shape (states, frames, channels, points). Axes of length 1 do not matter."""
        space = self.correction.space
        wanted = [size for size in (frames, *space.given_shape) if size > 1]
        if [size for size in values.shape if size > 1][-len(wanted) :] != wanted:
            raise ModelError(
                f"this model was stabilized for states of shape {space.given_shape}, and met an "
                f"array of shape {tuple(values.shape)}; stabilize it again with runs on that grid"
            )
        values = library.widened(values).reshape((-1, *space.given_shape))
        values = space.from_given(values, library.xp.concatenate)
        return values.reshape((-1, frames, len(space.scale), space.points))


class StabilizedFunction:
    def __init__(self, model: Callable[..., Any], call: CorrectedCall) -> None:
        self.model, self.call = model, call
        self.__name__ = f"{getattr(model, '__name__', 'model').strip('<>')}_stabilized"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Native:
        return self.call(self.model, arguments, keywords)

    @property
    def __signature__(self) -> inspect.Signature | None:
        with suppress(ValueError, TypeError):
            return inspect.signature(getattr(self.model, "forward", self.model))
        return None


class Stabilized(nn.Module):
    """It holds the user's module as `model`, and so shares its weights."""

    def __init__(self, model: nn.Module, call: CorrectedCall) -> None:
        super().__init__()
        self.model, self.call, self.training = model, call, getattr(model, "training", False)
        self.__name__ = f"{type(model).__name__}_stabilized"

    @property
    def forward(self) -> StabilizedFunction:  # type: ignore[override]
        """A property, so that it has the arguments of the model's own."""
        return StabilizedFunction(self.model, self.call)


def stabilized(wrapper: ContextModel, correction: Correction) -> ContextModel:
    """With the same declarations. A module stays a module."""
    declared, position = wrapper.declared, 0 if isinstance(wrapper, FixedOperator) else 2
    call = CorrectedCall(correction, Framing(declared.history, declared.predicts), position)
    kind = Stabilized if isinstance(wrapper.function, nn.Module) else StabilizedFunction
    other = copy.copy(wrapper)
    other.function = kind(wrapper.function, call)  # type: ignore[arg-type]
    return other
