"""What a reference will cost, counted before it is made."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...core.arrays import State, States
from ...core.growth import DENSE_AS_A_LAST_RESORT
from ...core.operator import MAX_DENSE, Operator, Tangent
from ...problems.problem import Problem
from ...problems.references.reference import Contents
from ...problems.truth import SolverTruth, TrueTangents
from ..assessment import misfit_gradients
from ..audit.probes import Probes
from ..studies.limits import DIRECTIONS

# The calls that choose and check a difference's step: at the first state, and at each further one.
_FIRST_CHECK, _CHECK = 60, 5
# Arnoldi's method usually ends after this many directions, and restarts up to twice. With a
# reverse mode, checking its result may repeat all of that four times.
_ARNOLDI, _RESTARTS, _REPEATS = 80, 3, 4
_BYTES_FOR_EACH_ARRAY = 340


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
        if self.most_calls == self.calls:
            return text
        slow = f"Spectral radii that are slow to settle may raise it to {self.most_calls:,} calls."
        return f"{text} {slow}"


def forecast(problem: Problem, contents: Contents, is_black_box: bool) -> Forecast:
    noise = TrueTangents(lambda signature, _: _Noise(signature.domain, signature.codomain), None)
    problem = problem.with_truth(SolverTruth(noise, 0, keeps_runs=False))
    count, framing, outputs = len(problem.cases), contents.framing, problem.codomain.size
    calls, stored, further = Counter[str](), 0.0, 0

    def add(part: str, times: int, calls_each: int, numbers: float, arrays: int) -> None:
        nonlocal stored
        calls[part] += times * calls_each
        stored += times * (8 * numbers + _BYTES_FOR_EACH_ARRAY * arrays)

    frames = contents.frames if problem.is_stepper else 1
    add("runs", count, frames, frames * outputs + problem.domain.size, frames)
    push = 2 if is_black_box else 1
    for view in problem.views(framing.reads):
        size, window = view.domain.size, framing.window if view.is_stepper else 1
        probes = Probes(view, window)
        pushed, arnoldi = probes.along_data.stop, 0
        if probes.dense or (size <= min(2 * pushed, MAX_DENSE) and outputs <= 2 * pushed):
            pushed = size
        else:
            add("tangents", 1, 0, (2 * pushed - probes.count) * size, 2)
        if view.is_stepper and not probes.dense:
            arnoldi, slowest = (
                _ARNOLDI,
                _RESTARTS * _ARNOLDI * (1 if is_black_box else 1 + _REPEATS),
            )
            slowest += size if size <= DENSE_AS_A_LAST_RESORT else 0
            further += count * push * (slowest - arnoldi)
        add("tangents", 1, _FIRST_CHECK, 0, 0)
        add("tangents", count * window, _CHECK + push * (pushed + arnoldi), pushed * outputs, 2)
        if view.is_stepper and contents.tangents:
            add("studies", count * frames, _CHECK + push * DIRECTIONS, 2 * DIRECTIONS * size, 2)
        if is_black_box and size > MAX_DENSE:
            continue
        pull = 1 + _CHECK + (2 * size if is_black_box else 1)
        if contents.gradients:
            states = misfit_gradients.states_for(size, has_reverse_mode=not is_black_box)
            steps = misfit_gradients.STEPS + framing.reads - 1 if view.is_stepper else 1
            add("gradients", min(count, states) * steps, pull, 2 * outputs + size, 4)
        if view.is_stepper and contents.adjoint_steps:
            steps = contents.adjoint_steps
            add("studies", 2 * count * steps, pull, (steps + 1.5) * size, 3)
    return Forecast(calls.total(), calls.total() + further, math.ceil(stored), dict(calls))


class _Noise(Operator):
    """Outputs with the solver's shape and every wave, for counting directions without a call."""

    def __call__(self, states: States) -> States:
        shape = len(states), *self.codomain.state_shape
        return np.random.default_rng(0).standard_normal(shape)

    def linearize(self, state: State) -> Tangent:
        raise NotImplementedError("directions are only counted")
