"""A user's callable as a model, or as the truth."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Eta, State
from ...core.device import choose_device, is_on
from ...core.grid import Grid, Numbers
from ...core.operator import Operator
from ...core.space import Space
from ...core.tensors import to_device
from ...errors import ModelError, RequestError
from ...solvers.equation import Equation
from ...solvers.registry import get_equation
from ..architectures import Options
from ..metadata import ModelMetadata
from ..model import Model
from ..prompts import NO_PROMPT, Prompt
from ..signature import Signature
from .adapter import Adapter
from .calling import CPU, Call
from .dispatch import Dispatch
from .eval_mode import EvalMode
from .findings import Finder
from .inspection import reachable, tensors_of, weights_digest
from .onnx_function import OnnxFunction
from .operator import TRIAL_STEPS, ExternalOperator, RecurrentOperator
from .parallel import averaged_in_backward, refuse_sharded, unwrapped
from .recurrence import RecurrentCall
from .wrappers import ContextModel, FixedOperator, Function

AnyModel = TypeVar("AnyModel", bound=Model | None)


class ExternalModel(Model):
    """A user's callable, with all that was declared of it and all that trials have shown.

    `role` is what messages call it: the model, the truth or the objective. A function with no
    weights of its own is first tried on the device `near`.
    """

    dispatch: Dispatch | None = None

    def __init__(
        self,
        model: Function,
        name: str | None = None,
        *,
        role: str = "model",
        device: str = "auto",
        near: torch.device | None = None,
    ) -> None:
        self.wrapper = model if isinstance(model, ContextModel) else ContextModel(model)
        self.space = self.wrapper.space
        self.output_space = self.wrapper.output_space
        self.channels_last = self.wrapper.declared.channels_last
        self._role = role
        self._device = None if device == "auto" else choose_device(device)
        held = self._inspect(self.wrapper.function)
        function = unwrapped(self.wrapper.function)
        self.is_stabilized = getattr(function, "is_stabilized", False) is True
        self.is_symmetrized = getattr(function, "is_symmetrized", False) is True
        self.metadata = _metadata_of(self.wrapper, name, held)
        if self._device and self._weights is not None:
            self._move_to(self._device, self._weights.device)
        likely = self._weights
        if likely is None and near is not None:
            likely = to_device(np.empty(0), near)
        self._finder = Finder(self._eval_mode, likely, self._device)

    def with_dispatch(self, dispatch: Dispatch | None) -> Self:
        """The same function, with its calls made by `dispatch`, or with None in this process."""
        other = copy.copy(self)
        other.dispatch = dispatch
        other._finder = Finder(self._eval_mode, self._weights, self._device)
        return other

    def with_weights_of(self, wrapper: ContextModel) -> "ExternalModel":
        """A copy of this function with other weights, which is called in the same way."""
        other = ExternalModel(wrapper, self.metadata.name, role=self._role)
        other._finder.calls = self._finder.calls
        return other

    def operator(self, grid: Grid, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        signature = Signature(grid, grid, framing=self.metadata.framing)
        return self.mapping(signature, prompt, options, eta)

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> ExternalOperator:
        demos = []
        if len(prompt.u):
            codomain = signature.codomain or signature.domain
            demos = [signature.domain.as_given(prompt.u), codomain.as_given(prompt.v)]
        eta = eta if self.metadata.takes_eta else None
        kind = RecurrentCall if self.metadata.hidden else Call
        untried = kind(self.wrapper, self._role, signature, demos, eta, dispatch=self.dispatch)
        adapter = Adapter(untried, self._finder)
        if self.metadata.hidden and signature.is_step and not signature.is_unrolled:
            unrolled = replace(untried, signature=signature.unrolled(TRIAL_STEPS))
            return RecurrentOperator(adapter, Adapter(unrolled, self._finder))
        return ExternalOperator(adapter)

    def gradient(self, space: Space) -> Callable[[State], State]:
        """The gradient of a function that returns one number."""
        operator = self.mapping(Signature(space, Numbers()), NO_PROMPT, Options(), None)
        return lambda state: operator.linearize(state).pull(np.ones((1, 1)))[0]

    def running(self) -> AbstractContextManager[None]:
        return self._eval_mode()

    def for_backward(self, *losses: Tensor) -> tuple[Tensor, ...]:
        """Losses that were computed while `running`, with gradients that DDP will average."""
        return averaged_in_backward(self._eval_mode.replicas, losses)

    def runs_on(self, grid: Grid, eta: Eta | None) -> bool:
        return self._trial(grid, eta) is not None

    def fingerprint(self, worker: str) -> None:
        """Add one output to the hash, so that a service's cache follows unseen weights."""
        metadata = self.metadata
        equation = get_equation(metadata.equation or "burgers")
        grid = Grid(metadata.n or equation.default_grid.shape, channels=metadata.channels)
        output = self._trial(grid, equation.parameter.default)
        found: dict[str, Any] = {}
        if metadata.n is None and output is not None and grid == Equation.default_grid:
            found["n"] = None if self.runs_on(Grid(64), equation.parameter.default) else grid.size
        if output is None or not np.isfinite(output).any():
            output = self._trial_by_name(grid) if self.space or metadata.n else None
        # With no output that shows its weights, it never shares results with another worker.
        has_output = output is not None and np.isfinite(output).any()
        found["sha256"] = weights_digest([metadata.sha256, output if has_output else worker])
        self.metadata = metadata.model_copy(update=found)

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
        """An output of any shape, for arguments that are all positive, as a coefficient must be."""
        metadata, rng = self.metadata, np.random.default_rng(0)
        if metadata.uses_prompt:
            return None
        spaces = self.space if isinstance(self.space, Mapping) else {}
        usual = (
            self.space.with_channels(metadata.channels) if isinstance(self.space, Space) else grid
        )
        first, *others = metadata.arguments or ["state"]
        domain = spaces.get(first, usual)
        signature = Signature(domain, None, first if spaces else None, metadata.framing)
        inputs = {k: 1 + rng.random((1, *spaces.get(k, usual).given_shape)) for k in others}
        try:
            operator = self.mapping(signature, NO_PROMPT, Options(), None).with_inputs(inputs)
            return np.asarray(operator(1 + rng.random((1, *signature.input_shape)))[0])
        except ModelError:
            return None

    def _inspect(self, function: Function) -> list[Any]:
        held = reachable(function)
        refuse_sharded(item for item in held if isinstance(item, nn.Module))
        weights = [t for t in tensors_of(held) if t.is_floating_point() or t.is_complex()]
        # A module on a GPU may also hold a larger table on the CPU, in another precision.
        self.has_torch_weights = any(isinstance(each, nn.Parameter) for each in weights)
        self._weights = max(weights, key=lambda t: (t.device != CPU, t.numel()), default=None)
        self._eval_mode = EvalMode(function, held)
        return held

    def _move_to(self, device: torch.device, present: torch.device) -> None:
        """Use a copy on that device. The user's own model stays where it is."""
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


def _metadata_of(wrapper: ContextModel, name: str | None, held: list[Any]) -> ModelMetadata:
    """`held` is what is `reachable` from the function."""
    function, declared, space = unwrapped(wrapper.function), wrapper.declared, wrapper.space
    spaces = space.values() if isinstance(space, Mapping) else [space]
    digests = [each.digest for each in (*spaces, wrapper.output_space) if each]
    if isinstance(function, OnnxFunction) and not digests:
        sha256 = function.graph.sha256  # by which the service knows it without loading it
    else:
        sha256 = weights_digest(held + digests)
    task = declared.task_fields()
    if declared.equation:
        task["equation"] = get_equation(declared.equation).name
    arguments = wrapper.arguments(keywords=True)
    positional = [argument for argument, _ in wrapper.arguments()]
    own_name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return ModelMetadata(
        name=name or declared.name or own_name,
        sha256=sha256,
        architecture="fixed_operator" if isinstance(wrapper, FixedOperator) else "callable",
        source="code",
        dtype=declared.dtype or "auto",
        uses_prompt=not isinstance(wrapper, FixedOperator),
        takes_eta=isinstance(wrapper, FixedOperator) and wrapper.takes_eta,
        max_demos=declared.max_demos,
        history=declared.history,
        predicts=declared.predicts,
        hidden=declared.hidden,
        arguments=tuple(argument for argument, has_default in arguments if not has_default),
        second_argument=positional[1] if len(positional) > 1 else None,
        bases=space.basis_names if isinstance(space, Space) else (),
        **task,
    )


def dispatched(function: AnyModel, dispatch: Dispatch | None) -> AnyModel:
    """A user's model or solver with its calls spread out. Our own make no such calls."""
    if not (dispatch and isinstance(function, ExternalModel)):
        return function
    if function.metadata.hidden:
        raise RequestError(
            "a model with a hidden state runs in your own process; leave out `model_workers` and "
            "`model_executor`"
        )
    return function.with_dispatch(dispatch)


def dispatched_like(model: Model, other: Model) -> Model:
    """A model whose calls are made where those of another are, as a cured one's should be."""
    return dispatched(model, other.dispatch if isinstance(other, ExternalModel) else None)


def in_this_process(model: Model) -> Model:
    """For a model that is kept, and may be called after its executor has been shut down."""
    if isinstance(model, ExternalModel) and model.dispatch:
        return model.with_dispatch(None)
    return model
