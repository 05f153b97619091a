"""What the studies of many steps share: the model and the truth, each fed its own outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array, States
from ...core.operator import NOISE, Inputs, Operator, Tangent
from ...core.space import Space
from ...core.stepping import Framing, History
from ...core.tensors import beside, largest, to_device
from ...errors import NotFiniteError, RequestError, SolverError
from ..problem.request import ResolvedRequest
from ..problem.setup import Setup
from ..problem.sources import runs_and_frames
from .request import Step
from .scope import Scope
from .study import Reading

# Values in all the states and directions that are held at once, and numbers in a result.
MAX_HELD, MAX_MEASURED = 2**26, 2**21
# A state past this counts as infinite, so that its square still is finite.
_BLOWN_UP = 1e100


def run_count(request: ResolvedRequest) -> int:
    """A run starts from each state of a test set, or from the start of each run of a data set."""
    if request.data is None:
        return request.source.count
    runs = runs_and_frames(vars(request))[0]
    return min(request.states or runs, runs)


def recorded_steps(request: ResolvedRequest, framing: Framing) -> int | None:
    """How far the data reaches, where it is the truth."""
    if request.data is None or request.has_solver:
        return None
    return runs_and_frames(vars(request))[1] - framing.reads


def checked_steps(
    scope: Scope,
    step: Step,
    default: int,
    *,
    held: int,
    measured: int = 1,
    follows_data: bool = False,
) -> int:
    """The number of steps. The study holds `held` states, and each step `measured` numbers."""
    request, framing = step.request, scope.cards[0].framing
    if not request.horizon:
        what = scope.equation.name if scope.equation and not scope.truth else "this map"
        raise RequestError(f"{what} is a steady problem, so it has no steps to take")
    recorded = recorded_steps(request, framing) if follows_data else None
    steps = scope.request.steps or default
    if recorded and steps > recorded:
        read = f", of which the model's history takes {framing.reads}" * bool(framing.history)
        raise RequestError(
            f"the runs have {recorded + framing.reads} frames{read}, so they allow {recorded} "
            f"steps and not {steps}"
        )
    if (values := held * framing.window * request.grid.size) > MAX_HELD:
        raise RequestError(
            f"this study would hold {values:,} values at once, and the limit is {MAX_HELD:,}; "
            "ask for fewer states, steps or exponents"
        )
    if (count := steps * run_count(request) * scope.contexts * measured) > MAX_MEASURED:
        raise RequestError(
            f"this study would measure {count:,} numbers, and the limit is {MAX_MEASURED:,}; ask "
            "for fewer steps, states or contexts"
        )
    return steps


@dataclass
class Side:
    """The model's or the truth's runs from some states, with directions carried along."""

    space: Space
    # The operator of each step, counted from 0.
    operator_at: Callable[[int], Operator]
    # For a model that reads or writes several frames, each is a window.
    states: States
    framing: Framing = Framing()

    def __post_init__(self) -> None:
        self.directions: Array | None = None
        self.steps = 0
        # Whether the states and directions may be tensors, on the operator's device.
        self.stays_on_device = False
        # Why the run could not take its next step.
        self.ended: str | None = None
        # Whether the other runs go on when one is no longer finite. That one then stands still.
        self.outlives = False
        # For each run, the first step at which it was not finite, or 0.
        self.lost_at = np.zeros(len(self.states), dtype=int)

    def present(self, values: Array) -> Array:
        return self.framing.present(values, len(self.space.state_shape))

    def advance(self) -> bool:
        """Whether the step gave finite states. Directions that fail are dropped."""
        try:
            states, self.directions = self._stepped(self.operator_at(self.steps))
        except NotFiniteError:
            states = self.states * np.nan
        except SolverError as error:
            if not self.steps:
                raise
            self.ended = f"could not be solved at step {self.steps + 1} ({error})"
            return False
        if not largest(self.space.filled(self.present(states))) < _BLOWN_UP:
            is_lost = ~(self.space.peaks(self.present(states)) * self.space.scale < _BLOWN_UP).all(
                1
            )
            self.lost_at[is_lost & (self.lost_at == 0)] = self.steps + 1
            if self.lost_at.all() or not self.outlives:
                self.ended = f"gave NaN or infinity at step {self.steps + 1}"
                return False
            lost = np.flatnonzero(is_lost)
            states[lost] = beside(self.states[lost], states)
        self.states, self.steps = states, self.steps + 1
        return True

    def _stepped(self, operator: Operator) -> tuple[States, Array | None]:
        self.states = to_device(self.states, operator.device if self.stays_on_device else None)
        if self.directions is not None:
            try:
                states, directions = operator.push_forward(
                    self.states, beside(self.directions, self.states)
                )
                return states, directions if largest(directions) < np.inf else None
            except NotFiniteError:
                if not self.steps and largest(self.space.filled(operator(self.states))) < np.inf:
                    raise  # only a state that has left the model's range is excused
        return operator(self.states), None


def first_frames(setup: Setup, cases: Any, start: int = 0) -> Array:
    """For each case, the frames that the model reads first, `start` steps along its true run."""
    frames = [setup.sample.stack(cases)]
    # Data gives any frame at once, where a solver has to make the ones before it.
    skipped = 0 if setup.request.has_solver else max(start - 1, 0)
    for step in range(skipped, start + setup.framing.reads - 1):
        noise = _noise(setup, 2 * np.asarray(cases) + 1, step - setup.framing.reads + 1)
        frames.append(setup.true_step(cases, step, noise=noise)(frames[-1]))
        del frames[: -setup.framing.reads]
    return np.stack(frames, axis=1)


def model_side(
    setup: Setup, model: Operator, cases: Any, frames: Array, members: int = 1, start: int = 0
) -> Side:
    """It keeps one prompt for its whole run. A random model draws new noise at each step."""
    framing, cases = setup.framing, np.repeat(cases, members)
    streams = cases * members + np.arange(len(cases)) % members

    def operator_at(step: int) -> Operator:
        noise = _noise(setup, 2 * streams, start + step)
        return framing.step(setup.model_step(model, cases, start + step, noise), step)

    frames = np.repeat(frames, members, axis=0)
    windows = frames[:, np.arange(framing.window).clip(0, framing.reads - 1)]
    return Side(setup.domain, operator_at, windows if framing.has_window else frames[:, 0], framing)


def true_side(setup: Setup, cases: Any, frames: Array, start: int = 0) -> Side:
    def operator_at(step: int) -> Operator:
        noise = _noise(setup, 2 * np.asarray(cases) + 1, start + step)
        return setup.true_step(cases, start + step + setup.framing.reads - 1, noise=noise)

    return Side(setup.domain, operator_at, frames[:, -1])


def _noise(setup: Setup, streams: Array, step: int) -> Inputs:
    return {NOISE: ((setup.request.seed * 1_000_003 + streams) * 1_000_033 + step) % 2**32}


def starts_of(setup: Setup, history: History) -> tuple[Tangent, Tangent]:
    """The derivatives of the model's and the truth's first states in a run."""
    return setup.framing.first_window(history.to_model), history.to_truth


def endings(readings: list[Reading]) -> list[str]:
    """Why runs were cut short, each as the start of a sentence."""
    ends = {f"The {side} {why}" for each in readings for side, why in each["ended"].items() if why}
    return sorted(ends)


def plural(count: int, noun: str = "step") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
