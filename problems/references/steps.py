"""A table's steps as operators, each looked up by its case and frame."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...core.arrays import Array, Eta, State, States
from ...core.operator import Operator, Tangent
from ...core.scaling import StandardOperator
from ...errors import NotHeldError
from ...models.signature import Signature
from ..cases import Cases
from ..truth import TrueTangents
from .derivatives import Combiner, StoredTangent
from .table import Place, Table


class StoredTangents(TrueTangents):
    """The steps of a table, for one problem.

    Attributes:
        numbers: For each of the problem's states, its case in the table.
        refusal: Makes the error for whatever the table does not hold.
    """

    def __init__(
        self,
        table: Table,
        numbers: Sequence[int],
        eta: Eta | None = None,
        refusal: Callable[[str], NotHeldError] = NotHeldError,
    ) -> None:
        self.table, self.numbers, self._eta, self.refusal = table, numbers, eta, refusal
        self.combiner = Combiner(table)

    def operator(self, signature: Signature, eta: Eta | None = None) -> Operator:
        """Without a case and a frame nothing can be looked up, so it refuses every call."""
        self.check_eta(eta)
        return StoredStep(self, signature, None, 0)

    def at(
        self,
        signature: Signature,
        cases: Cases,
        number: int,
        eta: Eta | None = None,
        seeds: Array | None = None,
    ) -> Operator:
        self.check_eta(eta)
        step = self.step(signature, cases, number)
        return StandardOperator(step, step.domain, step.codomain)

    def step(self, signature: Signature, cases: Cases, number: int) -> "StoredStep":
        return StoredStep(self, signature, cases, number)

    def check_eta(self, eta: Eta | None) -> None:
        held = self._eta
        if eta is None:
            return
        if held is None or np.shape(eta) != np.shape(held) or not np.allclose(eta, held, 1e-7, 0):
            raise NotHeldError(f"this reference was solved at η = {held}, and not at {eta}")


class StoredStep(Operator):
    """Step `number` of some cases, along their true runs or the runs from their first guesses."""

    def __init__(
        self, stored: StoredTangents, signature: Signature, cases: Cases | None, number: int
    ) -> None:
        super().__init__(signature.domain, signature.codomain)
        self.stored, self.table, self.signature = stored, stored.table, signature
        self._cases, self.number, self.argument = cases, number, signature.varied or ""

    @property
    def cases(self) -> Cases:
        if self._cases is None:
            raise self.stored.refusal("the solver's output for this state")
        return self._cases

    def __call__(self, states: States) -> States:
        return np.array([self.output(place) for place in self.places(states)])

    def linearize(self, state: State) -> Tangent:
        return next(self.linearize_each(state[None]))

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        for place in self.places(states):
            output = self.output(place)
            derivative = self.table.rows[place].derivatives.get(self.argument)
            if derivative is None:
                raise self.stored.refusal("the solver's tangent at this state")
            spaces = self.domain, self.codomain
            yield StoredTangent(
                output, derivative, spaces, self.stored.combiner, self.stored.refusal
            )

    def places(self, states: States) -> list[Place]:
        return [self._place(index, state) for index, state in enumerate(states)]

    def _place(self, index: int, state: State) -> Place:
        """The case and the frame are known, and the state tells which of their runs is meant."""
        case = self.stored.numbers[self.cases.rows[index]]
        frame = int(self.cases.frames[index]) + self.number
        guess = self.table.choices_for(self.argument).guesses.get(case, "")
        for place in (Place(case, frame), Place(case, frame, guess, self.argument)):
            start = self.start(index, place)
            if start is not None and np.array_equal(start, state, equal_nan=True):
                return place
        raise self.stored.refusal("the solver's output for this state")

    def start(self, index: int, place: Place) -> State | None:
        """The state that goes into this step, if the run has come so far."""
        if self.number:
            before = place._replace(frame=place.frame - 1)
            return self.output(before) if before in self.table.rows else None
        if place.guess:
            return self.table.array(place.guess, *self.domain.state_shape)
        return self.cases[index]

    def output(self, place: Place) -> State:
        if place not in self.table.rows:
            raise self.stored.refusal("the solver's output for this state")
        values, codomain = self.table.array(self.table.rows[place].output), self.codomain
        if values.size != np.prod(codomain.given_shape):
            raise self.stored.refusal(f"outputs of shape {codomain.given_shape}")
        output = codomain.from_given(values.reshape(codomain.given_shape))
        return output if self.signature.is_step else codomain.filled(output)
