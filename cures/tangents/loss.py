"""`TangentLoss`: the truth's tangents as a term of a user's own training loop."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Eta, State
from ...core.space import Space
from ...core.stepping import Framing
from ...errors import RequestError
from ...models.external.model import ExternalModel
from ...models.external.outputs import as_values
from ...models.external.wrappers import ContextModel, FixedOperator
from ...models.loading import truth_of
from ...models.prompts import as_eta
from ...problems.keywords import StatesLike
from ...problems.problem import Problem
from ...problems.references.reference import Reference
from ...solvers.registry import get_equation
from .batches import Batch
from .targets import TargetCache
from .trainable import TrainableModel

_MODELS_KEPT, _CACHES_KEPT = 8, 64


class TangentLoss:
    """The RMS of (J_model − J_true) d over a batch, for fresh white directions d of RMS 1.

    Add it to your loss on the outputs. Each call runs the model on twice the batch, in eval mode
    and without autocast. Each channel is measured in units of its standard deviation in the first
    batch, and each point by its weight in `space`. Up to 512 MiB of true tangents are kept, so
    later epochs call the solver less.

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
        >>> tangent_loss = ts.TangentLoss(truth=solver)
        >>> loss = (net(states) - runs[:, 1]).square().mean().sqrt() + tangent_loss(net, states)
        >>> loss.backward()
    """

    def __init__(
        self,
        equation: str | None = None,
        *,
        truth: Callable[..., Any] | str | None = None,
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
        if equation:
            own = get_equation(equation).parameter
            eta = parameter.pop(own.name, own.default if eta is None else eta)
        if parameter.keys() & {"channels_last", "layout"}:
            raise RequestError(
                "TangentLoss takes batches with their channels first; wrap a model or a solver "
                "that wants them last as `FixedOperator(f, channels_last=True)`"
            )
        if isinstance(truth, Reference):
            raise RequestError(
                "TangentLoss needs the solver itself, which a reference does not hold"
            )
        if parameter:
            raise RequestError(f"TangentLoss has no argument {min(parameter)!r}")
        if not (0 <= weight < np.inf and (horizon is None or 0 < horizon < np.inf)):
            raise RequestError(f"weight and horizon must be positive, got {weight} and {horizon}")
        self.weight = weight
        self._eta = eta
        self._framing = Framing(history, predicts)
        self._rng = np.random.default_rng(seed)
        self._keywords: dict[str, Any] = {
            "equation": equation,
            "truth": None if truth is None else truth_of(truth),
            "horizon": horizon,
            "length": length,
            "channels": channels,
            "space": space,
            "output_space": output_space,
        }
        # For each layout of a batch, the problem of the first one along each of its arguments.
        self._views: dict[Hashable, list[Problem]] = {}
        self._models: dict[Hashable, tuple[ExternalModel, list[TrainableModel]]] = {}
        self._cache_for = lru_cache(maxsize=_CACHES_KEPT)(_new_cache)

    def __call__(
        self,
        model: Callable[..., Any],
        batch: StatesLike | None = None,
        *,
        inputs: StatesLike | Mapping[str, StatesLike] | None = None,
        prompt: tuple[StatesLike, StatesLike] | None = None,
        eta: Eta | None = None,
    ) -> Tensor:
        """The loss, as a scalar with a gradient for the model's weights.

        Args:
            model: A torch module or function, of one state or of a batch.
            batch: A stack of states.
            inputs: Without `batch`, the inputs of a map: one stack, or a dict of stacks that go
                by name, over which the loss is the mean. With it, a step's further arguments.
            prompt: For an in-context model `(demo_u, demo_v, query)`: its demos.
            eta: The parameter of this batch, if it changes from call to call.
        """
        return self.weight * self.errors(model, batch, inputs=inputs, prompt=prompt, eta=eta)[1]

    def errors(
        self,
        model: Callable[..., Any],
        batch: StatesLike | None = None,
        *,
        inputs: StatesLike | Mapping[str, StatesLike] | None = None,
        prompt: tuple[StatesLike, StatesLike] | None = None,
        eta: Eta | None = None,
        draw: Callable[[], State] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The RMS error of the outputs and that of the tangents, from the same passes.

        The first is in the user's units for a step of one field, and else in units of each
        channel's scale. `draw` makes each direction, in place of white noise.
        """
        eta = self._eta if eta is None else eta
        eta = None if eta is None else as_eta(as_values(eta))
        given, framing = Batch.of(batch, inputs), self._framing_of(model)
        if framing.has_window and not given.is_step:
            raise RequestError(
                "a map has no history and predicts no frames; give states as `batch`"
            )
        if given.layout not in self._views:
            self._views[given.layout] = given.views(self._keywords | {"eta": eta}, model)
        views = self._views[given.layout]
        external, trainables = self._trainables(model, given, framing, has_prompt=bool(prompt))
        takes_eta = external.metadata.receives_eta(given.named, has_state=given.first is not None)
        found = []
        for view, trainable in zip(views, trainables, strict=True):
            states, held = given.along(view)
            white = self._rng.standard_normal(states.shape)
            directions = np.array([draw() for _ in states]) if draw else white
            targets = self._cache_for(view, framing, eta).targets(states, held, directions)
            found.append(trainable.errors(targets, held, prompt or (), eta if takes_eta else None))
        domain = views[0].domain
        unit = float(domain.scale[0]) if given.is_step and not domain.channels else 1.0
        mean = torch.stack([of_tangents for _, of_tangents in found]).mean()
        of_outputs, of_tangents = external.for_backward(unit * found[0][0], mean)
        return of_outputs, of_tangents

    def _framing_of(self, model: Callable[..., Any]) -> Framing:
        own = model.declared if isinstance(model, ContextModel) else Framing()
        return Framing(own.history or self._framing.history, own.predicts or self._framing.predicts)

    def _trainables(
        self, model: Callable[..., Any], batch: Batch, framing: Framing, *, has_prompt: bool
    ) -> tuple[ExternalModel, list[TrainableModel]]:
        key = id(model), batch.layout, has_prompt
        if key not in self._models:
            if len(self._models) >= _MODELS_KEPT:
                del self._models[next(iter(self._models))]
            wrap = ContextModel if has_prompt else FixedOperator
            # It holds the model, so that its id is not used again.
            external = ExternalModel(model if isinstance(model, ContextModel) else wrap(model))
            signatures = [batch.signature(view, framing) for view in self._views[batch.layout]]
            self._models[key] = external, [TrainableModel(external, each) for each in signatures]
        return self._models[key]


def _new_cache(view: Problem, framing: Framing, eta: Eta | None) -> TargetCache:
    if view.equation and not view.given.solver and eta is not None:
        view.equation.check(eta)
    return TargetCache(view.solver(eta=eta), replace(view.spaces.signature, framing=framing))
