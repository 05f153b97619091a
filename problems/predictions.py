"""A model's saved runs or outputs, checked against the data and put in the model's place."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, Eta, State, States
from ..core.grid import Grid
from ..core.operator import Operator, Tangent
from ..errors import RequestError
from ..models.architectures import Options
from ..models.metadata import ModelMetadata
from ..models.model import Model
from ..models.prompts import Prompt
from .aligning import Saved, aligned
from .arrays import UserArray
from .cases import Indices
from .geometries import about_case
from .problem import Problem
from .surrogate import Surrogate
from .trajectory import Trajectory

# Its name has a space, so no stored or served model can have it.
SAVED = ModelMetadata(
    name="saved predictions",
    sha256="",
    architecture="fixed_operator",
    source="code",
    dtype="auto",
    uses_prompt=False,
)
# A run whose last frame is this many times as large as the median one may have blown up.
_SUSPECT, _MOST_SUSPECTS = 3, 4
_CANNOT = "saved predictions cannot be asked about other states"


class NoModel(Model):
    """What stands for the model while its problem is prepared."""

    metadata = SAVED

    def operator(self, grid: Grid, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        raise RequestError(_CANNOT)


class _Replay(Operator):
    """A step that gives saved outputs, whatever states it gets."""

    def __init__(self, problem: Problem, outputs: States, *, has_members: bool = False) -> None:
        super().__init__(problem.domain, problem.codomain)
        self._outputs, self._has_members = outputs, has_members

    @property
    def is_random(self) -> bool:
        return self._has_members

    def __call__(self, states: States) -> States:
        return self._outputs

    def linearize(self, state: State) -> Tangent:
        raise RequestError(_CANNOT)


@dataclass
class SavedPredictions(Surrogate):
    """A surrogate that knows only what the model gave from each run's start, or each case."""

    saved: Saved

    @classmethod
    def of(cls, given: Any, surrogate: Surrogate) -> "SavedPredictions":
        """`surrogate` has the problem. Predictions that do not match its data are refused."""
        problem = surrogate.problem
        if problem.definition.data is not None and problem.definition.states:
            raise RequestError("with `predictions` every run is graded; leave `states` out")
        saved, model = aligned(given, problem.from_the_start()), NoModel()
        history = saved.given_frames if saved.given_frames > 1 else None
        model.metadata = SAVED.model_copy(update={"sha256": saved.digest, "history": history})
        return cls(model, problem, surrogate.prompting, saved)

    @cached_property
    def operator(self) -> Operator:
        return _Replay(self.problem, np.empty(0), has_members=self.saved.members > 1)

    def step(self, indices: Indices, number: int = 0) -> Operator:
        """A map's saved outputs. Of an ensemble they are the members' mean."""
        members = range(self.saved.members)
        rows = self.problem.cases.rows[np.asarray(indices)]
        outputs = [np.mean([self.saved.frame(row, each, 0) for each in members], 0) for row in rows]
        return _Replay(self.problem, np.array(outputs))

    def trajectory(
        self, indices: Indices, start: int = 0, *, members: int = 1, frames: Array | None = None
    ) -> Trajectory:
        """The saved runs. A single member is the first one, unless another seems to blow up."""
        assert start == 0, _CANNOT
        rows = self.problem.cases.rows[np.asarray(indices)].tolist()
        runs = [(row, member) for row in rows for member in range(members)]
        if members == 1:
            runs = [(row, self.suspects.get(row, 0)) for row in rows]

        def step_at(number: int) -> Operator:
            outputs = [self.saved.frame(row, member, number) for row, member in runs]
            return _Replay(self.problem, np.array(outputs))

        first = np.repeat(self.first_frames(indices)[:, -1], members, axis=0)
        return Trajectory(self.problem.domain, step_at, first)

    @cached_property
    def suspects(self) -> dict[int, int]:
        """The few runs that end far larger than the others, each with its largest member."""
        saved, space = self.saved, self.problem.domain
        sizes = np.empty((saved.runs, saved.members))
        for row, member in np.ndindex(sizes.shape):
            sizes[row, member] = space.norms(
                space.anomalies(saved.frame(row, member, saved.steps - 1))
            )
        sizes = np.nan_to_num(sizes, nan=np.inf, posinf=np.inf)
        usual = max(
            np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0,
            space.typical_norm,
        )
        worst = np.argsort(-sizes.max(axis=1))[:_MOST_SUSPECTS].tolist()
        return {
            row: int(sizes[row].argmax()) for row in worst if sizes[row].max() > _SUSPECT * usual
        }

    def on(self, problem: Problem) -> "SavedPredictions":
        other = replace(self, problem=problem)
        if problem.is_stepper:
            other.suspects = self.suspects
        return other


def saved_for_each(given: Any, surrogates: list[Surrogate]) -> list[Surrogate]:
    """A list of saved outputs, for cases that each have their own points."""
    given = given.values if isinstance(given, UserArray) else given
    if isinstance(given, str) or not hasattr(given, "__len__"):
        raise RequestError(
            "where the cases have their own points, `predictions` is a list of arrays"
        )
    if len(given) != len(surrogates):
        raise RequestError(
            f"`predictions` has {len(given):,} cases, and the data has {len(surrogates):,}"
        )
    found: list[Surrogate] = []
    for index, (outputs, surrogate) in enumerate(zip(given, surrogates, strict=True)):
        with about_case(index):
            found.append(
                SavedPredictions.of(
                    [outputs.values if isinstance(outputs, UserArray) else outputs], surrogate
                )
            )
    return found
