"""The steps of a table that is being filled: whatever it lacks is solved and stored."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Matrix, State, States
from ...core.operator import Operator, Tangent
from ...errors import NotFiniteError
from ...models.signature import Signature
from ...problems.cases import Cases
from ...problems.references.derivatives import StoredTangent
from ...problems.references.steps import StoredStep, StoredTangents
from ...problems.references.table import Derivative, Pair, Place, Row, Table
from ...problems.truth import TrueTangents

_INFINITE = 1e100


class SolvingTangents(StoredTangents):
    """So nothing is solved twice, however often the making is interrupted or extended."""

    def __init__(self, table: Table, numbers: Sequence[int], solver: TrueTangents) -> None:
        super().__init__(table, numbers)
        self.solver = solver

    def step(self, signature: Signature, cases: Cases, number: int) -> StoredStep:
        return _SolvingStep(self, signature, cases, number)


class _SolvingStep(StoredStep):
    stored: SolvingTangents

    def __call__(self, states: States) -> States:
        places = self.places(states)
        new = [index for index, place in enumerate(places) if place not in self.table.rows]
        if new:
            self._keep([places[index] for index in new], self.solver_for(new)(states[new]))
        return super().__call__(states)

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        for index, place in enumerate(self.places(states)):
            row, solved = self.table.rows.get(place), None
            if not (row and self.argument in row.derivatives):
                solved = self.solver_for([index]).linearize(states[index])
                if not row:
                    self._keep([place], solved.output[None])
                row = self.table.rows[place]
                row.derivatives[self.argument] = Derivative(
                    derivation=solved.derivation, has_reverse_mode=solved.has_reverse_mode
                )
                self.table.put(row)
            tangent = _SolvingTangent(self, row, index, states[index])
            if solved:
                tangent.solved = solved
            yield tangent

    def solver_for(self, indices: Sequence[int]) -> Operator:
        solver = self.stored.solver.in_own_units(self.signature)
        return solver.holding(self.cases.subset(indices).held_at(self.number))

    def _keep(self, places: list[Place], outputs: States) -> None:
        """The finite outputs are kept before any other is refused."""
        space = self.codomain
        is_finite = [(np.abs(space.filled(output)) < _INFINITE).all() for output in outputs]
        for index in np.flatnonzero(is_finite):
            name = self.table.add(space.as_given(outputs[index]))
            self.table.put(Row(place=places[index], output=name))
        if not all(is_finite):
            raise NotFiniteError("the truth returned NaN or infinity")


class _SolvingTangent(StoredTangent):
    def __init__(self, step: _SolvingStep, row: Row, index: int, state: State) -> None:
        output, stored = step.output(row.place), step.stored
        spaces = step.domain, step.codomain
        derivative = row.derivatives[step.argument]
        super().__init__(output, derivative, spaces, stored.combiner, stored.refusal)
        self._step, self._row, self._index, self._state = step, row, index, state

    @cached_property
    def solved(self) -> Tangent:
        return self._step.solver_for([self._index]).linearize(self._state)

    def matrix(self) -> Matrix:
        if not self._stored.jacobian:
            self._stored.jacobian = self._table.add(self.solved.dense())
            self._table.put(self._row)
        return super().matrix()

    def _of_others(
        self, pairs: list[Pair], directions: States, weights: Array, shape: tuple[int, ...]
    ) -> States:
        solve = self.solved.push if pairs is self._stored.pushes else self.solved.pull
        responses = solve(directions)
        pairs.append(Pair(self._table.add(directions), self._table.add(responses)))
        self._table.put(self._row)
        return responses
