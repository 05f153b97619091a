"""A user's callable as a model, or as the truth."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Eta, State
from ...core.device import choose_device, is_on
from ...core.grid import Grid, Numbers
from ...core.operator import STATE, Operator
from ...core.space import Space
from ...errors import ModelError, RequestError
from ...solvers.equation import Equation
from ...solvers.registry import get_equation
from ..architectures import Options
from ..metadata import ModelMetadata
from ..model import Model
from ..prompts import NO_PROMPT, Prompt
from ..signature import Signature
from .adapter import Adapter
from .calling import CPU, Call, Dispatch
from .eval_mode import EvalMode
from .inspection import reachable, tensors_of, weights_digest
from .onnx_function import OnnxFunction
from .operator import ExternalOperator
from .parallel import averaged_in_backward, refuse_sharded, unwrapped
from .stabilized import Stabilized, StabilizedFunction
from .trials import find_call
from .wrappers import ContextModel, FixedOperator, arguments_of


class ExternalModel(Model):
    dispatch: Dispatch | None = None

    def __init__(
        self,
        model: Callable[..., Any],
        name: str | None = None,
        *,
        role: str = "model",
        device: str = "auto",
    ) -> None:
        self.wrapper = wrapper = model if isinstance(model, ContextModel) else ContextModel(model)
        self._role, self._device = role, None if device == "auto" else choose_device(device)
        held = self._inspect(wrapper.function)
        function, declared = unwrapped(wrapper.function), wrapper.declared
        fixed = isinstance(wrapper, FixedOperator)
        self.is_stabilized = isinstance(function, Stabilized | StabilizedFunction)
        own_name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.space, self.output_space = wrapper.space, wrapper.output_space
        spaces = self.space.values() if isinstance(self.space, Mapping) else [self.space]
        held += [each.digest for each in (*spaces, self.output_space) if each]
        # The service knows an ONNX model by its file's hash, without loading it.
        is_file = isinstance(function, OnnxFunction) and not (self.space or self.output_space)
        self.metadata = ModelMetadata(
            name=name or declared.name or own_name,
            sha256=function.graph.sha256 if is_file else weights_digest(held),
            architecture="fixed_operator" if fixed else "callable",
            source="code",
            dtype=declared.dtype or "auto",
            uses_prompt=not fixed,
            takes_eta=getattr(wrapper, "takes_eta", False),
            max_demos=declared.max_demos,
            history=declared.history,
            predicts=declared.predicts,
            arguments=tuple(
                name for name, optional in arguments_of(function, keywords=True) if not optional
            ),
            second_argument=next((name for name, _ in arguments_of(function)[1:]), None),
            bases=self.space.basis_names if isinstance(self.space, Space) else (),
            **declared.task_fields()
            | {"equation": declared.equation and get_equation(declared.equation).name},
        )
        if self._device and self._weights is not None:
            self._move_to(self._device, self._weights.device)

    def operator(self, grid: Grid, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        return self.mapping(
            Signature(grid, grid, framing=self.metadata.framing), prompt, options, eta
        )

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> ExternalOperator:
        sides = (signature.domain, prompt.u), (signature.codomain or signature.domain, prompt.v)
        demos = [space.as_given(side) for space, side in sides if len(side)]
        eta = eta if self.metadata.takes_eta else None
        blank = Call(self.wrapper, self._role, signature, demos, eta, dispatch=self.dispatch)
        blank = replace(blank, nnx_parts=self._eval_mode.nnx_parts)
        finder = partial(find_call, blank, self._weights, self._device)
        return ExternalOperator(Adapter(signature, finder, self._eval_mode))

    def gradient(self, space: Space) -> Callable[[State], State]:
        """For a function that returns one number."""
        operator = self.mapping(Signature(space, Numbers()), NO_PROMPT, Options(), None)
        return lambda state: operator.linearize(state).pull(np.ones((1, 1)))[0]

    def running(self) -> AbstractContextManager[Any]:
        return self._eval_mode()

    def for_backward(self, *losses: Tensor) -> tuple[Tensor, ...]:
        """Losses that were computed while `running`, with gradients that DDP will average."""
        return averaged_in_backward(self._eval_mode.replicas, losses)

    def runs_on(self, grid: Grid, eta: Eta | None) -> bool:
        return self._trial(grid, eta) is not None

    def fingerprint(self, worker: str) -> None:
        """For a service: add one output to the hash, so that the cache follows unseen weights."""
        card = self.metadata
        equation = get_equation(card.equation or "burgers")
        grid = Grid(card.n or equation.default_grid.shape, channels=card.channels)
        output = self._trial(grid, equation.parameter.default)
        found: dict[str, Any] = {}
        if card.n is None and output is not None and grid == Equation.default_grid:
            found["n"] = None if self.runs_on(Grid(64), equation.parameter.default) else grid.size
        if output is None or not np.isfinite(output).any():
            output = self._trial_by_name(grid) if self.space or card.n else None
        # With no output that tells its weights, it never shares results with another worker.
        is_telling = output is not None and np.isfinite(output).any()
        found["sha256"] = weights_digest([card.sha256, output if is_telling else worker])
        self.metadata = card.model_copy(update=found)

    def _trial(self, grid: Grid, eta: Eta | None) -> State | None:
        frames = (self.metadata.history,) if self.metadata.history else ()
        rng = np.random.default_rng(0)
        demos = rng.standard_normal((2, 1, *grid.state_shape)) / 100
        query = rng.standard_normal((1, *frames, *grid.state_shape)) / 100
        try:
            return np.asarray(self.operator(grid, Prompt.of(*demos), Options(), eta)(query)[0])
        except ModelError:
            return None

    def _trial_by_name(self, grid: Grid) -> State | None:
        """With an output of any shape. Every argument is positive, as a coefficient must be."""
        card, rng = self.metadata, np.random.default_rng(0)
        if card.uses_prompt:
            return None
        spaces = self.space if isinstance(self.space, Mapping) else {}
        usual = self.space.with_channels(card.channels) if isinstance(self.space, Space) else grid
        first, *others = card.arguments or [STATE]
        domain = spaces.get(first, usual)
        signature = Signature(domain, None, first if spaces else STATE, card.framing)
        told = {k: 1 + rng.random((1, *spaces.get(k, usual).given_shape)) for k in others}
        try:
            operator = self.mapping(signature, NO_PROMPT, Options(), None).with_inputs(told)
            return np.asarray(operator(1 + rng.random((1, *signature.input_shape)))[0])
        except ModelError:
            return None

    def _inspect(self, function: Callable[..., Any]) -> list[Any]:
        held = reachable(function)
        refuse_sharded(item for item in held if isinstance(item, nn.Module))
        weights = [t for t in tensors_of(held) if t.is_floating_point() or t.is_complex()]
        # A module on a GPU may also hold a larger table on the CPU, in another precision.
        self._weights = max(weights, key=lambda t: (t.device != CPU, t.numel()), default=None)
        self._eval_mode = EvalMode(function, held)
        return held

    def _move_to(self, device: torch.device, present: torch.device) -> None:
        """The user's own model stays where it is."""
        if is_on(present, device):
            self._device = present
        elif isinstance(module := unwrapped(self.wrapper.function), nn.Module):
            self.wrapper = copy.copy(self.wrapper)
            self.wrapper.function = copy.deepcopy(module).to(device)
            self._inspect(self.wrapper.function)
        else:
            raise RequestError(
                f"the {self._role}'s weights are on {present}, inside a function that cannot "
                f"be copied to {device}; move them yourself, or leave device out"
            )
