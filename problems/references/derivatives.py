"""A stored derivative, which answers for any combination of its stored directions."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from ...core.arrays import Array, Matrix, State, States, flat, norms
from ...core.operator import Tangent
from ...core.space import Space
from ...errors import NotHeldError
from .table import Derivative, Pair, Table

# A direction is held if no more than this share of it lies outside the stored ones, and if it
# takes no larger coefficients than this, which would magnify the noise of their responses.
_OUTSIDE, _LARGEST_COEFFICIENT = 1e-6, 100
# Directions are parallel if their projections on this many random vectors are.
_PROJECTIONS = 8


class StoredTangent(Tangent):
    """One step's derivative, from its whole Jacobian or else from its stored pairs."""

    def __init__(
        self,
        output: State,
        derivative: Derivative,
        spaces: tuple[Space, Space],
        combiner: "Combiner",
        refusal: Callable[[str], NotHeldError],
    ) -> None:
        self._domain, self._codomain = spaces
        super().__init__(output, derivative.derivation, self._domain.state_shape)
        self._stored, self._combiner, self._refusal = derivative, combiner, refusal
        self._table = combiner.table

    @cached_property
    def has_reverse_mode(self) -> bool:
        return self._stored.has_reverse_mode

    def matrix(self) -> Matrix:
        if not self._stored.jacobian:
            return super().matrix()
        return self._table.array(self._stored.jacobian, self._codomain.size, self._domain.size)

    def apply(self, directions: States) -> States:
        if self._stored.jacobian:
            return (flat(directions) @ self.dense().T).reshape(-1, *self._output_shape)
        weights = self._domain.to_standard
        return self._look_up(self._stored.pushes, directions, weights, self._output_shape)

    def apply_transpose(self, directions: States) -> States | None:
        if self._stored.jacobian:
            return (flat(directions) @ self.dense()).reshape(-1, *self.input_shape)
        weights = self._codomain.to_physical
        return self._look_up(self._stored.pulls, directions, weights, self.input_shape)

    def _look_up(
        self, pairs: list[Pair], directions: States, weights: Array, shape: tuple[int, ...]
    ) -> States:
        """`weights` take directions to standard coordinates, so that no unit hides a channel."""
        responses, is_held = self._combiner.of_multiples(pairs, directions, weights, shape)
        if not is_held.all():
            responses[~is_held] = self._of_others(pairs, directions[~is_held], weights, shape)
        return responses

    def _of_others(
        self, pairs: list[Pair], directions: States, weights: Array, shape: tuple[int, ...]
    ) -> States:
        responses = self._combiner.of_sums(pairs, directions, weights, shape) if pairs else None
        if responses is not None:
            return responses
        if pairs is self._stored.pushes:
            raise self._refusal("the solver's response to these perturbations")
        raise self._refusal("this gradient, but at most those of the built-in objectives")


class Combiner:
    """Writes directions as combinations of stored ones, and combines the responses likewise.

    It keeps what it finds out about the stored directions, since every case has the same ones.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self._projections: dict[tuple[str, int], Matrix] = {}
        self._spans: dict[tuple[int, str], tuple[Matrix, Matrix, Array]] = {}

    def of_multiples(
        self, pairs: list[Pair], directions: States, weights: Array, shape: tuple[int, ...]
    ) -> tuple[States, Array]:
        """The responses to the directions that are multiples of a stored one, and which are."""
        asked = _projected(directions, weights)
        if not pairs:
            return np.zeros((len(directions), *shape)), norms(asked) == 0
        blocks = [self._projection(pair.given, directions, weights) for pair in pairs]
        stored, sizes = _unit(np.concatenate(blocks))
        overlaps = asked @ stored.T
        is_nearest = np.arange(len(stored)) == np.abs(overlaps).argmax(axis=1)[:, None]
        coefficients = np.where(is_nearest, overlaps, 0)
        is_held = norms(coefficients @ stored - asked) <= _OUTSIDE * norms(asked)
        coefficients[~is_held] = 0
        return self._combined(pairs, coefficients / sizes, directions, weights, shape), is_held

    def of_sums(
        self, pairs: list[Pair], directions: States, weights: Array, shape: tuple[int, ...]
    ) -> States | None:
        """The responses, if all the directions lie in the span of the stored ones."""
        key = hash(weights.tobytes()), " ".join(pair.given for pair in pairs)
        if key not in self._spans:
            blocks = [self.table.array(pair.given, -1, *directions.shape[1:]) for pair in pairs]
            stored, sizes = _unit(_rows(np.concatenate(blocks), weights))
            if len(self._spans) > 1:
                self._spans.popitem()
            self._spans[key] = stored, np.linalg.pinv(stored, rtol=_OUTSIDE / 100), sizes
        stored, inverse, sizes = self._spans[key]
        asked = _rows(directions, weights)
        coefficients = asked @ inverse
        is_inside = norms(coefficients @ stored - asked) <= _OUTSIDE * norms(asked)
        if not (is_inside & (norms(coefficients) <= _LARGEST_COEFFICIENT * norms(asked))).all():
            return None
        return self._combined(pairs, coefficients / sizes, directions, weights, shape)

    def _projection(self, name: str, like: States, weights: Array) -> Matrix:
        key = name, hash(weights.tobytes())
        if key not in self._projections:
            stored = self.table.array(name, -1, *like.shape[1:])
            self._projections[key] = _projected(stored, weights)
        return self._projections[key]

    def _combined(
        self,
        pairs: list[Pair],
        coefficients: Matrix,
        like: States,
        weights: Array,
        shape: tuple[int, ...],
    ) -> States:
        """Only those responses are read which have a coefficient."""
        responses = np.zeros((len(coefficients), *shape))
        ends = np.cumsum([len(self._projection(pair.given, like, weights)) for pair in pairs])
        for pair, block in zip(pairs, np.split(coefficients, ends[:-1], axis=1), strict=True):
            if block.any():
                stored = self.table.array(pair.found, block.shape[1], *shape)
                responses += np.tensordot(block, stored, 1)
        return responses


def _rows(directions: States, weights: Array) -> Matrix:
    return np.nan_to_num(flat(directions * weights), copy=False)


def _unit(rows: Matrix) -> tuple[Matrix, Array]:
    """The rows at size 1, and what they were divided by."""
    sizes = norms(rows)
    sizes[sizes == 0] = 1
    return rows / sizes[:, None], sizes


def _projected(directions: States, weights: Array) -> Matrix:
    rows = _rows(directions, weights)
    return rows @ _random_vectors(rows.shape[1])


@lru_cache(maxsize=2)
def _random_vectors(size: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((size, _PROJECTIONS))
