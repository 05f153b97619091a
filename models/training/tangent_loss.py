"""`TangentLoss`: the truth's tangents as a term of a user's own training loop."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, Eta, State, States
from ...core.device import full_precision, to_array
from ...core.grid import Grid
from ...errors import ModelError, RequestError
from ...solvers.equation import Equation
from ...solvers.registry import get_equation
from ..architectures import Options
from ..external.wrappers import ContextModel, FixedOperator, asks_for_eta
from ..loading import truth_of
from ..prompts import NO_PROMPT, as_eta
from .batching import Calling, find_calling, in_eval_mode, modules_of
from .tangent_term import STEPS, mean_rms, tangent_term
from .true_tangents import Lesson, TrueTangents


class TangentLoss:
    """The RMS of (J_model − J_true) d over a batch, for fresh white directions d of RMS 1.

    Add it to your loss on the outputs. Each call runs the model on twice the batch, in eval mode
    and without autocast.

    Args:
        equation: A built-in or registered equation, whose solver is the truth.
        truth: Or your own solver: a callable of one state, in torch, JAX or NumPy.
        eta: The equation's parameter, or the second argument of `truth`.
        horizon: The time that one step of the model advances.
        length: The domain's size, or one number for each axis.
        channels: How many fields the first axis of a state holds. Each is then measured in
            units of its own RMS in the first batch.
        history: For a model of this many frames. The batch still holds single states, and the
            truth makes their frames.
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
        self.weight, self._eta, self._horizon, self._length = weight, eta, horizon, length
        self._channels, self._history = channels, history
        self._rng = np.random.default_rng(seed)
        self._unit: Array | None = None
        self._callings: dict[Any, tuple[Any, Calling, list[torch.nn.Module]]] = {}
        self._tangents = lru_cache(maxsize=64)(self._new_tangents)

    def __call__(
        self,
        model: Callable[..., Any],
        batch: Any,
        *,
        prompt: tuple[Any, Any] | None = None,
        eta: Eta | None = None,
    ) -> Tensor:
        """The loss, as a scalar with a gradient for the model's weights.

        Args:
            model: A torch module or function, of one state or of a batch.
            batch: A stack of states.
            prompt: For an in-context model `(demo_u, demo_v, query)`: its demos.
            eta: The parameter of this batch, if it changes from call to call.
        """
        return self.weight * self.errors(model, batch, prompt=prompt, eta=eta)[1]

    def errors(
        self,
        model: Callable[..., Any],
        batch: Any,
        *,
        prompt: tuple[Any, Any] | None = None,
        eta: Eta | None = None,
        draw: Callable[[], State] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The RMS error of the outputs and that of the tangents, from the same passes.

        `draw` makes each direction, in place of white noise.
        """
        eta = self._eta if eta is None else eta
        eta = None if eta is None else as_eta(np.asarray(eta, dtype=float))
        declared = model.declared.history if isinstance(model, ContextModel) else None
        batch = torch.as_tensor(batch)
        if batch.ndim < 2 or not batch.numel() or batch.is_complex() or not batch.isfinite().all():
            raise RequestError(
                f"the batch must be a stack of real, finite states; got {tuple(batch.shape)}"
            )
        lesson = self._lesson(to_array(batch), eta, declared or self._history, draw)
        key = id(model), lesson.input.shape[1:], prompt is None
        modules = self._callings[key][2] if key in self._callings else modules_of(model)
        weights = [each for module in modules for each in module.parameters()]
        dtype = weights[0].dtype.to_real() if weights else batch.dtype
        device = weights[0].device if weights else batch.device
        if not dtype.is_floating_point or dtype.itemsize not in STEPS:
            raise ModelError(f"a difference is lost in {dtype}; keep the weights in float32")

        def tensor(values: Any) -> Tensor:
            return torch.as_tensor(values).to(device, dtype)

        inputs, directions, outputs, responses = map(tensor, lesson)
        function = _of_the_query(model, prompt and [*map(tensor, prompt)], eta)
        unit = tensor(self._unit)
        step = STEPS[dtype.itemsize] * float((inputs / unit).std() or 1)
        with in_eval_mode(modules), torch.autocast(device.type, enabled=False), full_precision():
            if key not in self._callings:  # the model is held, so that its id is not used again
                calling = find_calling(function, inputs, tuple(outputs.shape[1:]))
                self._callings = {key: (model, calling, modules)}
            both = torch.cat([inputs, inputs + step * directions])
            own, moved = (self._callings[key][1].batch(function, both) / unit).chunk(2)
        return mean_rms(own - outputs / unit), tangent_term(moved, own, step, responses / unit)

    def _lesson(
        self, batch: States, eta: Eta | None, history: int | None, draw: Callable[[], State] | None
    ) -> Lesson:
        """In the batch's own shape. The solver is given no axis of length 1."""
        channels = self._channels
        shape = batch.shape[1:] if channels else tuple(n for n in batch.shape[1:] if n > 1)
        if channels and shape[0] != channels:
            raise RequestError(
                f"expected states with {channels} channels first, got the shape {shape}"
            )
        usual = (self._equation or Equation).default_grid
        if self._equation and len(shape) != len(usual.state_shape):
            raise RequestError(
                f"expected states like {usual.state_shape} for {self._equation.name}, got {shape}"
            )
        length = usual.length if self._length is None else tuple(np.ravel(self._length))
        grid = Grid(shape[bool(channels) :], length, channels)
        if self._unit is None:
            self._unit = grid.per_channel(grid.fitted([batch]).scale) if channels else np.ones(())
        unit, own = self._unit, draw or (lambda: self._rng.standard_normal(shape))

        def direction() -> State:
            values = own()
            return np.asarray(values * unit / np.sqrt(np.mean(values**2)))

        lesson = self._tangents(grid, eta, history).lessons(batch.reshape(-1, *shape), direction)
        return Lesson(
            *(part.reshape(*part.shape[: -len(shape)], *batch.shape[1:]) for part in lesson)
        )

    def _new_tangents(self, grid: Grid, eta: Eta | None, history: int | None) -> TrueTangents:
        if self._truth:
            if self._truth.card.takes_eta and eta is None:
                raise RequestError("the truth takes a second argument; give its value as `eta`")
            return TrueTangents(self._truth.operator(grid, NO_PROMPT, Options(), eta), history)
        assert self._equation and eta is not None
        self._equation.check(eta)
        horizon = self._horizon or self._equation.horizon
        return TrueTangents(Equation.operator(self._equation, grid, eta, horizon), history)


def _of_the_query(
    model: Any, prompt: Sequence[Tensor] | None, eta: Eta | None
) -> Callable[[Tensor], Tensor]:
    if prompt:
        return lambda query: model(*prompt, query)
    if eta is not None and (
        model.takes_eta if isinstance(model, FixedOperator) else asks_for_eta(model)
    ):
        return lambda query: model(query, eta)
    return lambda query: model(query)
