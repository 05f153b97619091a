"""The user's quantities, from the model's outputs and from the true ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array, State, States, rms
from ...core.grid import Numbers
from ...core.operator import Held, Operator
from ...core.space import Space
from ...core.tensors import is_tensor, to_device, to_numpy
from ...errors import ModelError, RequestError, SolverError
from ...models.architectures import Options
from ...models.model import Model
from ...models.prompts import NO_PROMPT
from ...models.signature import Signature
from ...problems.cases import Cases
from ...problems.inputs import numbered
from ...problems.predictions import SavedPredictions
from ...problems.surrogate import Surrogate
from ..grades.motion import Motion

# The derivatives are taken in this many cases.
DIFFERENTIATED_CASES = 32
# A quantity that drifts by less than this share of its yardstick is conserved, as a mean is.
_CONSERVED = 1e-3
_DIRECTIONS = 32


class Quantity:
    """A user's function of one state or output, and of the named inputs that it asks for."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        from ...models.loading import quantity_of  # it loads torch

        self.name = name
        self._model, self._asked = quantity_of(function, name)
        self._near: Callable[[Any], tuple[Model, object]] = partial(quantity_of, function, name)
        self._of_runs: Operator | None = None

    def operator(self, space: Space, inputs: Mapping[str, Array]) -> Operator:
        return self._mapping(Signature(space, Numbers())).with_inputs(self._own(inputs))

    def __call__(self, space: Space, states: States, inputs: Mapping[str, Array]) -> Array:
        if is_tensor(states):
            return self._of_tensors(space, states, inputs)
        return np.asarray(self.operator(space, inputs)(states)[:, 0])

    def _of_tensors(self, space: Space, states: Any, inputs: Mapping[str, Array]) -> Array:
        """A run's frames stay on their device, if the function can take them there."""
        if self._of_runs is None:
            model, _ = self._near(states.device)
            self._of_runs = model.mapping(Signature(space, Numbers()), NO_PROMPT, Options(), None)
        operator = self._of_runs.with_inputs(self._own(inputs))
        states = to_device(states, operator.device) if operator.device else to_numpy(states)
        return np.asarray(to_numpy(operator(states))[:, 0])

    def direct_derivative(self, space: Space, output: State, case: Cases) -> Array | float:
        """Its derivative in the input that `case` varies, with the output held fixed."""
        if not (case.varied and self._own({case.varied: case.stack()})):
            return 0.0
        held = Held(self._own(case.inputs_at()), space.as_given(output[None]))
        signature = Signature(case.space, Numbers(), case.varied, held_space=space)
        operator = self._mapping(signature).holding(held)
        return operator.linearize(case[0]).push(np.eye(case.space.size))[:, 0]

    def _mapping(self, signature: Signature) -> Operator:
        return self._model.mapping(signature, NO_PROMPT, Options(), None)

    def _own(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: each for name, each in inputs.items() if self._asked(name)}


@dataclass
class Values:
    """One quantity in each case. Every list holds pairs of the model's number and the true one."""

    quantity: Quantity
    pairs: list[tuple[float, float]] = field(default_factory=list)
    # For each number of a scalar input: the quantity's derivatives, and that input's own values.
    derivatives: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    parameters: dict[str, list[float]] = field(default_factory=dict)
    # For each run, over the yardstick: the true one's largest change, and the model's error.
    true_drifts: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)

    @property
    def drift(self) -> float | None:
        """How far the model's leaves its value, if the true runs conserve it."""
        is_conserved = self.true_drifts and np.max(self.true_drifts) <= _CONSERVED
        return (
            float(np.nan_to_num(self.errors, nan=np.inf, posinf=np.inf).max())
            if is_conserved
            else None
        )


class Quantities:
    """The values of all the user's quantities, gathered case by case."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]] | None) -> None:
        self.values = [Values(Quantity(name, each)) for name, each in (functions or {}).items()]
        # Why there are no derivatives, if a solver and a parameter were given.
        self.obstacle: str | None = None

    def add_outputs(self, space: Space, cases: Cases, model: States, true: States) -> None:
        """Count in a map's outputs for these cases."""
        inputs = cases.inputs.at(cases.rows, cases.frames)
        for each in self.values:
            own, exact = (each.quantity(space, outputs, inputs) for outputs in (model, true))
            each.pairs += zip(own, _finite(exact, each.quantity), strict=True)

    def follow_runs(self, surrogate: Surrogate, steps: int, motion: Motion) -> Iterator[float]:
        """Count in the last step of each case's forecast, and yield the share that is done."""
        problem, space = surrogate.problem, surrogate.problem.domain
        for indices in problem.cases.batches() if self.values else ():
            cases, earlier = problem.cases.subset(indices), surrogate.framing.reads - 1
            model, true = surrogate.trajectory(indices), surrogate.true_trajectory(indices)
            model.on_device = model.outlives = True
            first = true.frame
            # For each quantity, with the shape (frames, model and truth, runs).
            found: list[list[Array]] = [[] for _ in self.values]
            while True:
                inputs = cases.inputs_at(earlier + true.steps)
                for each, frames in zip(self.values, found, strict=True):
                    own, exact = (each.quantity(space, run.frame, inputs) for run in (model, true))
                    frames.append(np.array([np.where(model.lost_at, np.nan, own), exact]))
                if true.steps == steps or not true.advance():
                    break
                if not model.ended:
                    model.advance()
                yield (indices[0] + len(indices) * true.steps / steps) / len(problem.cases)
            for each, frames in zip(self.values, found, strict=True):
                own, exact = np.swapaxes(frames, 0, 1)
                each.pairs += zip(own[-1], _finite(exact, each.quantity)[-1], strict=True)
                operator = each.quantity.operator(space, cases.subset([0]).inputs_at(earlier))
                yardstick = _yardstick(operator, first[0], space, motion, exact)
                each.true_drifts += list(np.abs(exact - exact[0]).max(axis=0) / yardstick)
                each.errors += list(np.abs(own - exact).max(axis=0) / yardstick)

    def differentiate(self, surrogate: Surrogate) -> Iterator[float]:
        """Add the derivatives in a map's scalar inputs, and yield the share that is done."""
        problem = surrogate.problem
        if not (self.values and problem.has_tangents) or isinstance(surrogate, SavedPredictions):
            return
        views = [
            each for each in surrogate.views() if isinstance(each.problem.cases.space, Numbers)
        ]
        count = min(len(problem.cases), DIFFERENTIATED_CASES)
        try:
            for case in np.arange(count) * len(problem.cases) // count:
                for view in views:
                    self._differentiate(view, int(case))
                yield case / len(problem.cases)
        except (ModelError, RequestError, SolverError) as error:
            self.obstacle = str(error)
            self.values = [replace(each, derivatives={}) for each in self.values]

    def _differentiate(self, view: Surrogate, case: int) -> None:
        """The chain rule, through the model's tangent and through the true one."""
        problem, space = view.problem, view.problem.codomain
        one, value = problem.cases.subset([case]), problem.cases[case]
        inputs = one.inputs.at(one.rows, one.frames)
        tangents = view.step([case]).linearize(value), *problem.true_tangents(case, value, 0, 1)
        directions = problem.domain.standard(np.eye(value.size))
        responses = [space.physical(tangent.push(directions)) for tangent in tangents]
        name = problem.cases.varied or "input"
        for each in self.values:
            slopes = [
                each.quantity.operator(space, inputs).linearize(tangent.output).push(moved)[:, 0]
                + each.quantity.direct_derivative(space, tangent.output, one)
                for tangent, moved in zip(tangents, responses, strict=True)
            ]
            for label, (own, exact, at) in numbered(name, np.c_[*slopes, value]).items():
                each.derivatives.setdefault(label, []).append((own, exact))
                each.parameters.setdefault(label, []).append(at)


def _finite(values: Array, quantity: Quantity) -> Array:
    if not np.isfinite(values).all():
        raise RequestError(f"the quantity {quantity.name} is NaN or infinite for the true data")
    return values


def _yardstick(
    operator: Operator, state: State, space: Space, motion: Motion, true: Array
) -> float:
    """How much the quantity would change if the runs' motion lay along its gradient.

    For a channel's mean that is the yardstick of the forecast. A quantity that has no gradient is
    set against its own size.
    """
    sizes = space.of_scored(np.median(motion.whole, axis=0)) * space.typical_norm
    try:
        tangent = operator.linearize(state)
        if tangent.has_reverse_mode:
            gradient = space.physical(tangent.pull(np.ones((1, 1)))[0])
            change = float(np.linalg.norm(gradient * space.per_channel(sizes)))
        else:
            white = np.random.default_rng(0).standard_normal((_DIRECTIONS, *state.shape))
            change = rms(tangent.push(space.physical(white * space.per_channel(sizes))))
    except ModelError:
        change = 0.0
    return change or rms(true) or 1.0
