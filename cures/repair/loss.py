"""What a user's module is trained to lower, with a solver or with data alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from torch import Tensor

from ...models.external.model import ExternalModel
from ...models.signature import Signature
from ...problems.making_truth import eta_for
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ..tangents.trainable import Demos, TrainableModel

# A batch holds about this many values, within these numbers of states.
_BATCH_VALUES, _LEAST_BATCH, _LARGEST_BATCH = 2**14, 4, 16
# An in-context model is trained under this many prompts, none of which is that of its cards.
_PROMPTS = 8

# The share of the training that a stage takes, and the loss of one new batch in it.
Stage: TypeAlias = tuple[float, Callable[[np.random.Generator], Tensor]]


class Loss(ABC):
    """The error of a model's outputs plus `weight` times a term for its tangents.

    Both are in the standard coordinates of the surrogate's problem, on which it is trained.
    """

    weight: float

    def __init__(self, surrogate: Surrogate) -> None:
        problem, prompting = surrogate.problem, surrogate.prompting
        self._surrogate = surrogate
        self._eta = eta_for(surrogate.model, problem.definition, problem.definition.eta)
        size = _BATCH_VALUES // problem.domain.size
        self._batch_size = int(np.clip(size, _LEAST_BATCH, _LARGEST_BATCH))
        self._prompts: list[Demos] = []
        if surrogate.model.metadata.uses_prompt:
            for seed in range(prompting.seed + 1, prompting.seed + 1 + _PROMPTS):
                prompt = replace(surrogate, prompting=prompting.with_seed(seed)).prompt
                demos = problem.domain.as_given(prompt.u), problem.codomain.as_given(prompt.v)
                self._prompts.append(demos)

    @abstractmethod
    def stages(self) -> list[Stage]:
        """The stages of training, in order. Their shares add up to 1."""

    @abstractmethod
    def held_out(self) -> float:
        """The loss on the choosing part, for the same batch at every call."""

    def caveats(self) -> list[str]:
        gets_eta = self._surrogate.model.metadata.takes_eta and self._eta is not None
        if not (self._prompts or gets_eta):
            return []
        return ["It was trained at this one η; for a range, use `TangentLoss` in your loop."]

    def _signature_of(self, view: Problem) -> Signature:
        return replace(view.spaces.signature, framing=self._surrogate.framing)

    def _trainable(self, view: Problem) -> TrainableModel:
        assert isinstance(self._surrogate.model, ExternalModel)
        return TrainableModel(self._surrogate.model, self._signature_of(view))

    def _demos(self, rng: np.random.Generator) -> Demos:
        return self._prompts[rng.integers(len(self._prompts))] if self._prompts else ()
