"""One of our own networks as a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...core.arrays import Array, Eta, State, States
from ...core.device import audit_mode
from ...core.grid import Grid
from ...core.memory import in_batches_that_fit
from ...core.operator import Operator, Tangent
from ...core.tensors import beside, is_tensor, largest, stacked
from ...errors import NotFiniteError
from ..architectures import Options
from ..autograd import Passes, TorchTangent
from ..metadata import ModelMetadata
from ..model import Model
from ..prompts import Prompt
from .network import Encoded, Network


class NetworkModel(Model):
    """A built-in network with its metadata.

    `private` says that nobody else holds the network, so that it cannot have been patched.
    """

    def __init__(self, network: Network, metadata: ModelMetadata, *, private: bool = False) -> None:
        self.network = network
        self.metadata = metadata
        self._private = private

    def operator(self, grid: Grid, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        network = self.network
        with audit_mode(), torch.no_grad():
            demos = network.tensor(prompt.u), network.tensor(prompt.v)
            if self._private and (fast := network.fast_operator(grid, *demos)):
                return fast
            components = len(eta) if isinstance(eta, tuple) else None
            return NetworkOperator(grid, network, network.encode_with(*demos, options, components))

    def report_sections(
        self, prompts: Sequence[Prompt], options: Options, eta: Any, state: State, true: State
    ) -> dict[str, Any]:
        with audit_mode(), torch.no_grad():
            return self.network.report_sections(prompts, options, eta, state, true)


class NetworkOperator(Operator):
    """A network with its prompt encoded, differentiated by autograd."""

    def __init__(self, grid: Grid, network: Network, encoded: Encoded) -> None:
        super().__init__(grid)
        self._network = network
        self._encoded = encoded

    @property
    def device(self) -> torch.device | None:
        return self._network.device_of_runs

    def __call__(self, states: States) -> States:
        with audit_mode(), torch.no_grad():
            stack = torch.stack([*map(self._encoded, self._network.tensor(states))])
        outputs: States = beside(stack, states)
        return outputs

    def linearize(self, state: State) -> Tangent:
        rows = self._network.rows_per_pass
        with audit_mode():
            query = self._network.tensor(state).requires_grad_()
            tangent = TorchTangent(
                self._encoded(query), query, Passes(rows, rows), keeps_output=is_tensor(state)
            )
        check_finite(tangent.output)
        return tangent

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        if not is_tensor(states):
            return super().push_forward(states, directions)
        outputs, responses = [], []
        for tangent, own in zip(self.linearize_each(states), directions, strict=True):
            outputs.append(tangent.output)
            responses.append(in_batches_that_fit(tangent.apply, own))
        return stacked(outputs), stacked(responses)


def check_finite(output: State) -> None:
    if not largest(output) < np.inf:
        raise NotFiniteError("the model gives NaN or infinity for this request")
