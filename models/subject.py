"""The model under audit, as the audit sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..solvers.arrays import Eta, Matrix, State
from .card import ModelCard, NoOptions
from .prompts import Prompt

Method: TypeAlias = Literal["forward_mode", "batched_reverse", "reverse_loop", "finite_differences"]


@dataclass(frozen=True)
class Tangent:
    """A model's prediction and Jacobian at one state. The checks are made on users' models."""

    prediction: State
    jacobian: Matrix
    method: Method
    dtype: str
    # Relative sizes: between two equal calls; between autograd and finite differences in one
    # direction; and of those differences' own error.
    repeat_error: float | None = None
    check_error: float | None = None
    check_uncertainty: float | None = None
    nondeterministic: bool = False
    gradient_mismatch: bool = False


class Subject(ABC):
    card: ModelCard

    @abstractmethod
    def prompted(self, prompt: Prompt, options: NoOptions, eta: Eta) -> Callable[[State], Tangent]:
        """Fix the prompt. Only a FixedOperator that asks for `eta` is ever told its value."""
