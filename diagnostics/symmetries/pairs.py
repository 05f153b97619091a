"""A few calls of a model whose true answers are known, on which transforms are tried."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...errors import ModelError
from .transforms import Transform

# Arrays go by name here. These are the argument that goes by position, and a map's output.
POSITIONAL, OUTPUT = "", "<output>"
# Errors under this share of the values' RMS may be the rounding of float32.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Pairs:
    """Stacks of a model's arguments, and of their true outputs.

    Attributes:
        model: From a stack of each argument, by name, to the stack of outputs.
        arguments: By name, each with the shape (pairs, …, *state) of its space.
        outputs: The true ones.
        spaces: By name, of the arguments and of the output.
        first: The name of the state, or of a map's first input.
        output: `first` for a step in time, and `OUTPUT` for a map.
    """

    model: Callable[[Mapping[str, Array]], Array]
    arguments: Mapping[str, Array]
    outputs: Array
    spaces: Mapping[str, Space]
    first: str
    output: str

    def __len__(self) -> int:
        return len(self.outputs)

    def head(self, count: int) -> "Pairs":
        arguments = {name: stack[:count] for name, stack in self.arguments.items()}
        return replace(self, arguments=arguments, outputs=self.outputs[:count])

    def values(self, name: str) -> Array:
        return self.outputs if name == OUTPUT else self.arguments[name]

    @cached_property
    def predictions(self) -> Array:
        return self.model(self.arguments)

    def predictions_through(self, transform: Transform) -> Array:
        """The model's outputs for the transformed arguments, transformed back."""
        arguments = {
            name: transform.apply(name, self.spaces[name], stack)
            for name, stack in self.arguments.items()
        }
        try:
            outputs = self.model(arguments)
        except ModelError:  # a model may refuse values that are unlike any in its data
            return np.full_like(self.predictions, np.nan)
        return transform.inverse().apply(self.output, self.spaces[self.output], outputs)

    def sizes(self, changes: Array) -> Array:
        """Each scored channel's RMS over all the pairs. It is infinite if a value is not finite."""
        space = self.spaces[self.output]
        with np.errstate(all="ignore"):
            squares = space.means(changes.reshape(-1, *space.state_shape) ** 2).mean(axis=0)
        return np.where(np.isnan(squares), np.inf, np.sqrt(squares))[space.scored]

    @cached_property
    def errors(self) -> Array:
        """The model's own, in each scored channel."""
        return self._errors_of(self.predictions)

    def error_ratios(self, predictions: Array) -> Array:
        """In each scored channel, the error of other predictions over the model's own."""
        return self._errors_of(predictions) / self.errors

    def _errors_of(self, predictions: Array) -> Array:
        space = self.spaces[self.output]
        rounding = _ROUNDING * space.rms[space.scored]
        return np.maximum(self.sizes(predictions - self.outputs), rounding)


class Trial(NamedTuple):
    """A transform, and what the model predicts through it.

    Attributes:
        error: In the worst channel, over the model's own error.
        averaged_error: The same for the average with the model's own predictions, as the mean
            over the channels.
        defect: The distance from the model's own predictions, over its error.
    """

    transform: Transform
    predictions: Array
    error: float
    averaged_error: float
    defect: float

    @classmethod
    def of(cls, pairs: Pairs, transform: Transform) -> "Trial":
        predictions = pairs.predictions_through(transform)
        return cls(
            transform,
            predictions,
            error=float(pairs.error_ratios(predictions).max()),
            averaged_error=float(pairs.error_ratios((pairs.predictions + predictions) / 2).mean()),
            defect=float((pairs.sizes(predictions - pairs.predictions) / pairs.errors).max()),
        )

    @property
    def is_built_in(self) -> bool:
        """Whether the model has this symmetry already. That says nothing of the data."""
        return self.defect < 0.05 or (self.error <= 1 and self.averaged_error == 1)

    @property
    def holds(self) -> bool:
        """Whether the data has this symmetry, as far as this model can tell.

        A poor model is hardly worse through a false one. But the average then undoes some of what
        it has learned, and through a true one it does not.
        """
        return self.error < 2 and self.averaged_error < 1.02
