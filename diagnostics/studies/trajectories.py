"""What the studies of many steps share: the model and the truth, each fed its own outputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array, States, flat
from ...core.operator import Operator, Tangent
from ...core.stepping import Sliding
from ...errors import ModelError, NotFiniteError, RequestError, SolverError
from ..problem.sample import given_shape
from ..problem.setup import Setup
from .request import Step
from .study import Reading

if TYPE_CHECKING:
    from .plan import Plan

# Values in all the states and directions that are held at once, and numbers in a result.
MAX_HELD, MAX_MEASURED = 2**26, 2**21
# A state past this counts as infinite, so that its square still is finite.
_BLOWN_UP = 1e100


def checked_steps(plan: "Plan", step: Step, default: int, *, held: int, measured: int = 1) -> int:
    """The number of steps. Each state needs `held` arrays of its size, and `measured` numbers."""
    request, steps = step.request, plan.request.steps or default
    states, frames = given_shape(request)[0], plan.cards[0].history or 1
    if plan.equation and not plan.equation.horizon:
        raise RequestError(f"{plan.equation.name} is a steady problem, so it has no steps to take")
    if (values := held * frames * request.grid.size) > MAX_HELD:
        raise RequestError(
            f"this study would hold {values:,} values at once, and the limit is {MAX_HELD:,}; "
            "ask for fewer states, steps or exponents"
        )
    if (count := steps * states * plan.contexts * measured) > MAX_MEASURED:
        raise RequestError(
            f"this study would measure {count:,} numbers, and the limit is {MAX_MEASURED:,}; ask "
            "for fewer steps, states or contexts"
        )
    return steps


@dataclass
class Side:
    """The model's or the truth's runs from all the states, with directions carried along."""

    operator: Operator
    # For each state, the derivative of the run's first input with respect to it.
    starts: list[Tangent]
    slides: bool = False

    def __post_init__(self) -> None:
        self.states = np.array([start.output for start in self.starts])
        self.directions: Array | None = None
        self.steps = 0
        # Why the run could not take its next step.
        self.ended: str | None = None

    def newest(self, values: Array) -> Array:
        """Without the older frames that a model with a history carries."""
        frame_axis = -len(self.operator.grid.state_shape) - 1
        return np.take(values, -1, axis=frame_axis) if self.slides else values

    def advance(self) -> bool:
        """Whether the step gave finite states. Directions that fail are dropped."""
        try:
            states, self.directions = self._stepped()
        except NotFiniteError:
            states = np.array([[np.nan]])
        except SolverError as error:
            if not self.steps:
                raise
            self.ended = f"could not be solved at step {self.steps + 1} ({error})"
            return False
        if not (np.abs(flat(states)) < _BLOWN_UP).all():
            self.ended = f"gave NaN or infinity at step {self.steps + 1}"
            return False
        self.states, self.steps = states, self.steps + 1
        return True

    def _stepped(self) -> tuple[States, Array | None]:
        if self.directions is not None:
            try:
                states, directions = self.operator.carry(self.states, self.directions)
                return states, directions if np.isfinite(directions).all() else None
            except ModelError:
                if not self.steps and np.isfinite(self.operator(self.states)).all():
                    raise  # only a state that has left the model's range is excused
        return self.operator(self.states), None


def sides(setup: Setup) -> tuple[Side, Side]:
    """The model's, which keeps one prompt for its whole run, and the truth's."""
    model = setup.operator(setup.prompt(setup.request.seed))
    leads, slides = [setup.lead(state) for state in setup.states()], bool(setup.history)
    return (
        Side(Sliding(model) if slides else model, [lead.to_model for lead in leads], slides),
        Side(setup.truth, [lead.to_truth for lead in leads]),
    )


def endings(readings: list[Reading]) -> list[str]:
    """Why runs were cut short, each as the start of a sentence."""
    ends = {f"The {side} {why}" for each in readings for side, why in each["ended"].items() if why}
    return sorted(ends)


def steps_before(crossed: Array) -> int:
    return int(np.cumprod(~crossed).sum())


def plural(count: int, noun: str = "step") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
