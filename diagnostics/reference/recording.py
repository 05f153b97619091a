"""A truth that answers from the journal, and asks the solver for whatever is not there yet."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Eta, Matrix, State, States
from ...core.growth import Growth
from ...core.operator import Held, Operator, Tangent
from ...core.scaling import ScaledTangent
from ...errors import NotHeldError
from ...models.architectures import Options
from ...models.model import Model
from ...models.prompts import Prompt
from ...models.signature import Signature
from ...problems.references.answers import Answer, as_point, name_of
from ...problems.references.reference import UsersTruth
from ...problems.references.replay import StoredOperator, StoredTangent
from ..audit.comparison import FALSE_GROWTH
from .journal import Journal


class Recording(UsersTruth):
    def __init__(self, solver: Model, journal: Journal) -> None:
        self._solver, self._journal, self.metadata = solver, journal, solver.metadata
        self.space, self.output_space = solver.space, solver.output_space
        # The states that some output leads to, by which the others are known to start a run.
        self._reached: set[str] = set()

    def running(self) -> AbstractContextManager[Any]:
        return self._solver.running()

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> Operator:
        solver = self._solver.mapping(signature, prompt, options, eta)
        if signature.codomain is None:
            return solver
        return _RecordingOperator(self._journal, signature, solver, self._reached)


class _RecordingOperator(StoredOperator):
    def __init__(
        self, journal: Journal, signature: Signature, solver: Operator, reached: set[str]
    ) -> None:
        super().__init__(journal, signature, NotHeldError)
        self.journal, self._solver, self._reached = journal, solver, reached

    def _place(self, state: State, row: int) -> str:
        return name_of(self._point(state, row))

    def __call__(self, states: States) -> States:
        places = [self._place(state, row) for row, state in enumerate(states)]
        outputs: list[Any] = [
            self._output(p) if self.answers.of("output", p) else None for p in places
        ]
        if new := [row for row, output in enumerate(outputs) if output is None]:
            solved = self._solver.holding(self.held.rows(new))(states[new])
            for row, output in zip(new, solved, strict=True):
                outputs[row] = output
                self._add_output(states[row], row, output)
        self._reached.update(name_of(as_point(Held(state=output))) for output in outputs)
        return np.array(outputs)

    def _add_output(self, state: State, row: int, output: State) -> None:
        place = name_of(point := self._point(state, row))
        if np.isfinite(self.codomain.filled(output)).all() and not self.answers.of("output", place):
            is_later = (
                self.signature.is_step and name_of(as_point(Held(state=state))) in self._reached
            )
            arrays = {"values": self.codomain.as_given(output)} | (
                {} if is_later else {"given": point}
            )
            self.journal.add(Answer(kind="output", at=place), **arrays)

    def _tangent(self, state: State, row: int) -> Tangent:
        own = self.holding(self.held.rows([row]))
        return _RecordingTangent(own, state, self._solver.holding(own.held))


class _RecordingTangent(StoredTangent):
    def __init__(self, operator: _RecordingOperator, state: State, solver: Operator) -> None:
        self._journal, self._solver, self._state = operator.journal, solver, state
        place, varied = operator._place(state, 0), operator.signature.varied or ""
        if not self._journal.of("tangent", place, varied):
            tangent = self._solved
            operator._add_output(state, 0, tangent.output)
            facts: Any = {
                "derivation": tangent.derivation,
                "has_reverse_mode": tangent.has_reverse_mode,
            }
            self._journal.add(Answer(kind="tangent", at=place, varied=varied, **facts))
        answer = self._journal.of("tangent", place, varied)[0]
        super().__init__(operator, answer, operator(state[None])[0])

    @cached_property
    def _solved(self) -> Tangent:
        return self._solver.linearize(self._state)

    def _add(self, kind: Any, rows: list[str] | None = None, **arrays: Any) -> None:
        at, varied = self._where
        self._journal.add(Answer(kind=kind, at=at, varied=varied, rows=rows or []), **arrays)

    @property
    def stored_radii(self) -> Array | None:
        if not self._journal.of("radii", *self._where):
            spaces = self._operator.domain.to_physical, self._operator.codomain.to_standard
            growth = Growth(ScaledTangent(self._solved, *spaces), dense=False)
            self._add("radii", values=growth.to_store(1 + FALSE_GROWTH / 2))
        return super().stored_radii

    def matrix(self) -> Matrix:
        if not self._is_whole:
            self._add("jacobian", values=self._solved.dense())
            self._is_whole = True
        return super().matrix()

    def _of_other_directions(self, kind: str, directions: States) -> States:
        responses = (self._solved.push if kind == "push" else self._solved.pull)(directions)
        self._add(kind, [*map(name_of, directions)], given=directions, values=responses)
        return responses
