"""`TangentLoss`: the truth's tangents as a term of a user's own training loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from ..core.arrays import Eta, State
from ..core.operator import STATE, Inputs, Operator
from ..core.scaling import StandardOperator
from ..core.space import Space
from ..core.stepping import Framing
from ..errors import RequestError
from ..models.architectures import Options
from ..models.external.calling import as_values
from ..models.external.model import ExternalModel
from ..models.external.wrappers import ContextModel, FixedOperator
from ..models.loading import truth_of
from ..models.prompts import NO_PROMPT, as_eta
from ..models.signature import Signature
from ..models.training.model_errors import Examples, ModelErrors
from ..models.training.true_tangents import TrueTangents
from ..solvers.equation import Equation
from ..solvers.registry import get_equation
from .batch_spaces import BatchSpaces, arguments_of_batch, as_the_model_has_it

_MODELS_KEPT = 8


class TangentLoss:
    """The RMS of (J_model − J_true) d over a batch, for fresh white directions d of RMS 1.

    Add it to your loss on the outputs. Each call runs the model on twice the batch, in eval mode
    and without autocast. Each channel is measured in units of its standard deviation in the first
    batch, and each point by its weight in `space`.

    Args:
        equation: A built-in or registered equation, whose solver is the truth.
        truth: Or your own solver: a callable of one state, in torch, JAX or NumPy.
        eta: The equation's parameter, or the second argument of `truth`.
        horizon: The time that one step of the model advances.
        length: The domain's size, or one number for each axis.
        channels: How many fields the first axis of a state holds.
        history: For a model of this many frames. The batch still holds single states, and the
            truth makes their frames.
        predicts: For a model that returns this many frames at once.
        space: The `Grid`, `Mesh` or `Sphere` of the states or inputs, or a dict with one for each
            named input.
        output_space: That of a map's output. By default it is `space`, if the shapes agree.
        weight: The factor on the result.
        seed: Of the directions.
        **parameter: The equation's parameter under its own name, as in `c=0.02`.

    Example:
        >>> tangent_loss = TangentLoss(truth=solver)
        >>> loss = (model(u) - v).square().mean().sqrt() + tangent_loss(model, u)
    """

    def __init__(
        self,
        equation: str | None = None,
        *,
        truth: Any = None,
        eta: Eta | None = None,
        horizon: float | None = None,
        length: float | Sequence[float] | None = None,
        channels: int | None = None,
        history: int | None = None,
        predicts: int | None = None,
        space: Space | Mapping[str, Space] | None = None,
        output_space: Space | None = None,
        weight: float = 1.0,
        seed: int = 0,
        **parameter: Eta,
    ) -> None:
        if isinstance(truth, str) and equation is None:
            equation, truth = truth, None
        if equation is None and truth is None:
            raise RequestError("name an equation, such as burgers, or give your solver as `truth`")
        self._equation = get_equation(equation) if equation else None
        self._truth = None if truth is None else truth_of(truth)
        if self._equation:
            eta = parameter.pop(self._equation.parameter.name, eta)
            eta = self._equation.parameter.default if eta is None else eta
        for name in parameter:
            raise RequestError(f"TangentLoss has no argument {name!r}")
        if not (0 <= weight < np.inf and (horizon is None or 0 < horizon < np.inf)):
            raise RequestError(f"weight and horizon must be positive, got {weight} and {horizon}")
        self.weight, self._eta, self._horizon = weight, eta, horizon
        self._framing, self._rng = Framing(history, predicts), np.random.default_rng(seed)
        self._spaces = BatchSpaces(self._equation, length, channels, space, output_space)
        self._signatures: dict[Any, list[Signature]] = {}
        self._models: dict[Any, tuple[ExternalModel, list[ModelErrors]]] = {}
        self._tangents = lru_cache(maxsize=64)(self._new_tangents)

    def __call__(
        self,
        model: Callable[..., Any],
        batch: Any = None,
        *,
        inputs: Any = None,
        prompt: tuple[Any, Any] | None = None,
        eta: Eta | None = None,
    ) -> Tensor:
        """The loss, as a scalar with a gradient for the model's weights.

        Args:
            model: A torch module or function, of one state or of a batch.
            batch: A stack of states.
            inputs: Without `batch`, the inputs of a map: one stack, or a dict of stacks that go
                by name, over which the loss is the mean. With it, what a step is told besides.
            prompt: For an in-context model `(demo_u, demo_v, query)`: its demos.
            eta: The parameter of this batch, if it changes from call to call.
        """
        return self.weight * self.errors(model, batch, inputs=inputs, prompt=prompt, eta=eta)[1]

    def errors(
        self,
        model: Callable[..., Any],
        batch: Any = None,
        *,
        inputs: Any = None,
        prompt: tuple[Any, Any] | None = None,
        eta: Eta | None = None,
        draw: Callable[[], State] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The RMS error of the outputs and that of the tangents, from the same passes.

        The first is in the user's units for a step of one field, and else in units of each
        channel's scale. `draw` makes each direction, in place of white noise.
        """
        eta = self._eta if eta is None else eta
        eta = None if eta is None else as_eta(as_values(eta))
        arguments, is_step = arguments_of_batch(batch, inputs), batch is not None
        shapes = tuple((name, stack.shape[1:]) for name, stack in arguments.items())
        layout = is_step, self._framing_of(model), shapes
        if layout not in self._signatures:
            self._signatures[layout] = self._new_signatures(model, arguments, eta, is_step)
        signatures, found = self._signatures[layout], []
        external, model_errors = self._errors_of(model, layout, arguments, bool(prompt))
        for index, errors in enumerate(model_errors):
            signature = signatures[index]
            own = self._spaces.as_the_truth_has_them(arguments, signature)
            white: Any = partial(self._rng.standard_normal, signature.domain.state_shape)
            examples = Examples.of(
                self._tangents(layout, index, eta), signature, own, draw or white
            )
            found.append(errors(examples, prompt or (), eta))
        domain = signatures[0].domain
        unit = float(domain.scale[0]) if is_step and not domain.channels else 1.0
        tangents = sum((each[1] for each in found[1:]), found[0][1]) / len(found)
        outputs, tangents = external.for_backward(unit * found[0][0], tangents)
        return outputs, tangents

    def _framing_of(self, model: Any) -> Framing:
        own, given = model.declared if isinstance(model, ContextModel) else Framing(), self._framing
        return Framing(own.history or given.history, own.predicts or given.predicts)

    def _new_signatures(
        self, model: Any, arguments: Inputs, eta: Eta | None, is_step: bool
    ) -> list[Signature]:
        framing, spaces = self._framing_of(model), self._spaces.or_those_of(model, self._truth)
        truth = partial(self._true_operator, [*arguments], eta=eta)
        if is_step:
            return [replace(spaces.of_a_step(arguments, truth), framing=framing)]
        if framing.has_window:
            raise RequestError(
                "a map has no history and predicts no frames; give states as `batch`"
            )
        return spaces.of_a_map(arguments, truth)

    def _errors_of(
        self, model: Any, layout: Any, arguments: Inputs, has_prompt: bool
    ) -> tuple[ExternalModel, list[ModelErrors]]:
        if (key := (id(model), layout, has_prompt)) not in self._models:
            wrap = ContextModel if has_prompt else FixedOperator
            external = ExternalModel(model if isinstance(model, ContextModel) else wrap(model))
            signatures = (as_the_model_has_it(s, arguments) for s in self._signatures[layout])
            if len(self._models) >= _MODELS_KEPT:
                del self._models[next(iter(self._models))]
            # It holds the model, so that its id is not used again.
            self._models[key] = external, [ModelErrors(external, each) for each in signatures]
        return self._models[key]

    def _new_tangents(self, layout: Any, index: int, eta: Eta | None) -> TrueTangents:
        signature, names = self._signatures[layout][index], [name for name, _ in layout[2]]
        truth = self._true_operator(names, replace(signature, framing=Framing()), eta)
        standard = StandardOperator(truth, signature.domain, signature.output_space)
        return TrueTangents(standard, signature)

    def _true_operator(self, names: list[str], signature: Signature, eta: Eta | None) -> Operator:
        named = [name for name in names if name != STATE]
        if self._truth:
            is_told = self._truth.metadata.receives_eta(named, has_state=STATE in names)
            if is_told and eta is None:
                raise RequestError("the truth takes a second argument; give its value as `eta`")
            return self._truth.mapping(signature, NO_PROMPT, Options(), eta if is_told else None)
        assert self._equation and eta is not None
        if named or signature.domain.kind != "grid" or signature.domain.mask is not None:
            raise RequestError(
                f"{self._equation.name} is solved on a plain grid and takes no named inputs; give "
                "your own solver as `truth`"
            )
        self._equation.check(eta)
        grid: Any = signature.domain
        return Equation.operator(self._equation, grid, eta, self._horizon or self._equation.horizon)
