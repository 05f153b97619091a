"""What a reference is asked to hold, and what that will cost."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Eta, State, States
from ...core.growth import DENSE_AS_A_LAST_RESORT
from ...core.operator import MAX_DENSE, Operator, Tangent
from ...models.architectures import Options
from ...models.model import Model
from ...models.prompts import Prompt
from ...models.signature import Signature
from ...problems.given import Given
from ...problems.problem import Problem
from ...problems.references.contents import Contents
from ...problems.references.reference import UsersTruth
from ...problems.surrogate import Surrogate
from ..assessment import misfit_gradients
from ..audit.probes import Probes

# The calls that choose and check a difference's step: at the first state, and at each further one.
_FIRST_CHECK, _CHECK = 60, 5
# Arnoldi's method usually ends after this many directions, and restarts up to twice. With a
# reverse mode, checking its result may repeat all of that four times.
_ARNOLDI, _RESTARTS, _REPEATS = 80, 3, 4
_CARRIED, _BYTES_FOR_EACH_ARRAY = 4, 340


@dataclass(frozen=True, repr=False)
class Forecast:
    """About how many calls of the solver a reference takes, and how many bytes.

    For a solver in torch or JAX, a pass that takes a derivative counts as a call.
    """

    calls: int
    # If every spectral radius is slow to settle.
    most_calls: int
    bytes: int
    calls_by_part: dict[str, int]

    def __repr__(self) -> str:
        parts = ", ".join(f"{calls:,} for {part}" for part, calls in self.calls_by_part.items())
        text = f"About {self.calls:,} solver calls ({parts}) and {self.bytes / 1e6:,.1f} MB."
        slow = f" Spectral radii that are slow to settle may raise it to {self.most_calls:,} calls."
        return text + slow * (self.most_calls > self.calls)


def forecast(
    setup: Surrogate, contents: Contents, first_output: State, is_black_box: bool
) -> Forecast:
    assert (solver := setup.problem.given.solver)
    given = Given({"truth": _Noise(solver, first_output)})
    setup = replace(setup, problem=Problem.of(given, setup.problem.definition, setup.model))
    count, framing, outputs = (
        len(setup.problem.cases),
        contents.framing,
        setup.problem.codomain.size,
    )
    push, frames = 2 if is_black_box else 1, contents.frames if setup.problem.is_stepper else 1
    # For each part: calls, numbers and arrays.
    parts = {name: np.zeros(3) for name in ("runs", "tangents", "gradients", "studies")}
    parts["runs"] += count * np.array(
        [frames, frames * outputs + 2 * setup.problem.cases.space.size, frames + 1]
    )
    further = 0
    for view in setup.views():
        probes, size, steps = (
            Probes(view.problem, view.framing.window),
            view.problem.cases.space.size,
            framing.window if view.problem.is_stepper else 1,
        )
        pushed = probes.along_data.stop
        is_whole = probes.dense or size <= min(2 * pushed, MAX_DENSE) and outputs <= 2 * pushed
        pushed = size if is_whole else pushed
        arnoldi = _ARNOLDI * (view.problem.is_stepper and not probes.dense)
        if arnoldi:
            slowest = _RESTARTS * arnoldi * (1 if is_black_box else 1 + _REPEATS)
            slowest += size * (size <= DENSE_AS_A_LAST_RESORT)
            further += count * push * (slowest - arnoldi)
        each = np.array([_CHECK + push * (pushed + arnoldi), pushed * outputs, 3])
        parts["tangents"] += count * steps * each + [
            _FIRST_CHECK,
            pushed * size * (not is_whole),
            0,
        ]
        pull = np.array([1 + _CHECK + (2 * size if is_black_box else 1), 2 * outputs + size, 4])
        can_pull = size <= MAX_DENSE or not is_black_box
        if contents.gradients and can_pull:
            states = min(
                count, misfit_gradients.states_for(size, has_reverse_mode=not is_black_box)
            )
            steps = misfit_gradients.STEPS + framing.reads - 1 if view.problem.is_stepper else 1
            parts["gradients"] += states * steps * pull
        if view.problem.is_stepper and contents.tangents:
            carried = np.array([_CHECK + push * _CARRIED, 2 * _CARRIED * size, 3])
            parts["studies"] += count * frames * carried
        if view.problem.is_stepper and can_pull and (steps := contents.adjoint_steps):
            parts["studies"] += 2 * count * steps * (pull + [0, (steps - 1.5) * size, 0])
    calls = {name: round(part[0]) for name, part in parts.items() if part[0]}
    _, numbers, arrays = sum(parts.values(), np.zeros(3))
    total, size = sum(calls.values()), math.ceil(8 * numbers + _BYTES_FOR_EACH_ARRAY * arrays)
    return Forecast(total, total + further, size, calls)


class _Noise(UsersTruth):
    """Outputs with the solver's shape and every wave, for counting directions without a call."""

    def __init__(self, solver: Model, first_output: State) -> None:
        self.metadata, self.space, self.output_space = (
            solver.metadata,
            solver.space,
            solver.output_space,
        )
        self._first = first_output

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> Operator:
        return _NoiseOperator(signature, self._first)


class _NoiseOperator(Operator):
    def __init__(self, signature: Signature, first_output: State) -> None:
        super().__init__(signature.domain, signature.codomain)
        self._first, self._rng = first_output, np.random.default_rng(0)

    def __call__(self, states: States) -> States:
        if self._codomain is None:
            return self._first[None]
        return self._rng.standard_normal((len(states), *self.codomain.state_shape))

    def linearize(self, state: State) -> Tangent:
        raise NotImplementedError("directions are only counted")
