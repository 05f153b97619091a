"""An operator that answers from what was stored, and refuses whatever was not."""

import copy
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from ...core.arrays import Array, Matrix, State, States, flat, norms
from ...core.operator import Derivation, Held, Operator, Tangent
from ...errors import NotHeldError
from ...models.signature import Signature
from .answers import Answer, Answers, as_point, name_of

# A direction is held if no more than this share of it lies outside the stored ones, and if it
# takes no larger coefficients than this, which would magnify the noise of their responses.
_OUTSIDE, _LARGEST_COEFFICIENT = 1e-6, 100

Refusal = Callable[[str], NotHeldError]


class StoredOperator(Operator):
    def __init__(self, answers: Answers, signature: Signature, refusal: Refusal) -> None:
        super().__init__(signature.domain, signature.codomain)
        self.answers, self.signature, self.refusal = answers, signature, refusal
        self.held = Held()
        # Every state of an audit has the same directions.
        self.span_of = lru_cache(maxsize=2)(self._new_span)

    def holding(self, held: Held) -> Self:
        other = copy.copy(self)
        other.held = Held(held.inputs, held.state)
        return other

    def __call__(self, states: States) -> States:
        return np.array([self._output(self._place(u, row)) for row, u in enumerate(states)])

    def linearize(self, state: State) -> Tangent:
        return self._tangent(state, 0)

    def linearize_each(self, states: States) -> "map[Tangent]":
        return map(self._tangent, states, range(len(states)))

    def _tangent(self, state: State, row: int) -> Tangent:
        place = self._place(state, row)
        if not (found := self.answers.of("tangent", place, self.signature.varied)):
            raise self.refusal("the solver's tangent at this state")
        return StoredTangent(self, found[0], self._output(place))

    def _point(self, state: State, row: int) -> Array:
        held, given = self.held.rows([row]), self.domain.as_given(state)
        if self.signature.varied is None:
            return as_point(Held(held.inputs, given))
        return as_point(Held({**held.inputs, self.signature.varied: given}, held.state))

    def _place(self, state: State, row: int) -> str:
        if (place := self.answers.place_of(self._point(state, row))) is None:
            raise self.refusal("the solver's output for this state")
        return place

    def _output(self, place: str) -> State:
        values, codomain = self.answers.values("output", place), self.signature.codomain
        assert values is not None
        if codomain is None:
            return values
        if values.size != np.prod(codomain.given_shape):
            raise self.refusal(f"outputs of shape {codomain.given_shape}")
        output = codomain.from_given(values.reshape(codomain.given_shape))
        return output if self.signature.is_step else codomain.filled(output)

    def _new_span(self, kind: str, names: tuple[str, ...]) -> "_Span":
        directions = np.concatenate([*map(self.answers.array, names)])
        weights = self.domain.to_standard if kind == "push" else self.codomain.to_physical
        return _Span(directions, weights)


class StoredTangent(Tangent):
    """It answers within the span of its stored directions, or from its whole Jacobian."""

    def __init__(self, operator: StoredOperator, answer: Answer, output: State) -> None:
        super().__init__(output, answer.derivation or Derivation(), operator.domain.state_shape)
        self._operator, self._answer, self._answers = operator, answer, operator.answers
        self._where = answer.at, answer.varied
        self._is_whole = bool(self._answers.of("jacobian", *self._where))

    @cached_property
    def has_reverse_mode(self) -> bool:
        """As the solver had, since what is asked of it depends on that."""
        return self._answer.has_reverse_mode

    @property
    def stored_radii(self) -> Array | None:
        return self._answers.values("radii", *self._where)

    def apply(self, directions: States) -> States:
        if self._is_whole:
            return (flat(directions) @ self.dense().T).reshape(-1, *self._output_shape)
        return self._responses("push", directions, self._output_shape)

    def apply_transpose(self, directions: States) -> States | None:
        if self._is_whole:
            return (flat(directions) @ self.dense()).reshape(-1, *self.input_shape)
        return self._responses("pull", directions, self.input_shape)

    def matrix(self) -> Matrix:
        whole = self._answers.values("jacobian", *self._where)
        return super().matrix() if whole is None else whole

    def _responses(self, kind: str, directions: States, shape: tuple[int, ...]) -> States:
        responses, rows = np.zeros((len(directions), *shape)), [*map(name_of, directions)]
        is_open = np.asarray(flat(directions).any(axis=1))
        for answer in self._answers.of(kind, *self._where):
            index = {name: row for row, name in enumerate(answer.rows)}
            if same := [row for row in np.flatnonzero(is_open) if rows[row] in index]:
                stored = self._answers.array(answer.values or "")
                responses[same], is_open[same] = stored[[index[rows[row]] for row in same]], False
        if is_open.any():
            responses[is_open] = self._of_other_directions(kind, directions[is_open])
        return responses

    def _of_other_directions(self, kind: str, directions: States) -> States:
        if stored := self._answers.of(kind, *self._where):
            span = self._operator.span_of(kind, tuple(each.given for each in stored))
            if (coefficients := span.coefficients(directions)) is not None:
                responses = [self._answers.array(each.values or "") for each in stored]
                return np.tensordot(coefficients, np.concatenate(responses), 1)
        if kind == "push":
            raise self._operator.refusal("the solver's response to these perturbations")
        raise self._operator.refusal("this gradient, but at most those of the built-in objectives")


class _Span:
    """`weights` take directions to standard coordinates, so that no unit hides a channel."""

    def __init__(self, directions: States, weights: Array) -> None:
        self._weights, rows = weights, flat(directions * weights)
        self._sizes = np.where((sizes := norms(rows)) > 0, sizes, 1)
        self._rows = rows / self._sizes[:, None]
        self._inverse = np.linalg.pinv(self._rows, rtol=_OUTSIDE / 100)

    def coefficients(self, directions: States) -> Matrix | None:
        rows = flat(directions * self._weights)
        found, sizes = rows @ self._inverse, norms(rows)
        is_inside = norms(found @ self._rows - rows) <= _OUTSIDE * sizes
        is_held = is_inside & (norms(found) <= _LARGEST_COEFFICIENT * sizes)
        return found / self._sizes if is_held.all() else None
