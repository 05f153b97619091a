"""The directions that an audit pushes, which are the same for each state and prompt."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, States
from ...core.tensors import to_device
from ...models.prompts import Stream
from ...problems.problem import Problem
from ..stored_choices import stored_probes
from .spectral import Columns

# Up to this many values in a state, every column is pushed and every eigenvalue computed.
DENSE, DENSE_FOR_ONE_LINE = 512, 1024
RANDOM_DIRECTIONS, _MORE_DIRECTIONS = 16, 256
# An estimate that decides nothing gives way to the exact sum, over up to this many more columns.
_MORE_COLUMNS = 1024
_BATCH_VALUES, _VALUES_ON_A_DEVICE = 2**21, 2**27


class Squares(NamedTuple):
    """‖· B S‖², as the part that is exact and as each random direction's estimate of the rest."""

    exact: Array
    samples: Array

    @property
    def each(self) -> Array:
        return self.exact + self.samples if len(self.samples) else self.exact[None]

    @property
    def norm(self) -> Array:
        return np.asarray(np.sqrt(self.each.mean(axis=0)))


class Probes:
    """The directions of an audit, for a model that holds `window` frames.

    In order, they are columns of the basis, random mixtures that stand for its further columns,
    what the data holds beyond the basis, and differences between the states. A reference brings
    the ones that it was solved for. With `most_columns`, the map ends at the last whole shell
    within them, and no estimate is refined.
    """

    def __init__(
        self,
        problem: Problem,
        window: int = 1,
        *,
        thorough: bool = False,
        most_columns: int | None = None,
    ) -> None:
        self.problem, self._window = problem, window
        self.is_sparing = most_columns is not None
        weighting, spectrum = problem.weighting, problem.spectrum
        self.basis = basis = weighting.basis
        self.output_basis = outputs = weighting.output_basis
        self.is_square = weighting.is_square
        largest = spectrum.amplitudes.max()
        self.weights = spectrum.amplitudes / largest
        top = int(basis.shells.max())  # a pod basis ends at the rank of the states
        if most_columns is not None and most_columns < len(basis):
            top = max(1, math.ceil(basis.radii[most_columns]) - 1)
        radii = weighting.modes, weighting.max_mode, max(weighting.modes, weighting.max_mode)
        self.mapped, self.plotted, self.charted = (Columns(basis, min(r, top)) for r in radii)
        self.output_mapped = self.mapped
        if not self.is_square:
            self.output_mapped = Columns(outputs, min(weighting.output_modes, outputs.shells.max()))
        size = max(problem.domain.size, problem.codomain.size)
        one_line = len(problem.domain.state_shape) == 1 and not problem.definition.is_test_set
        self.dense = size <= (DENSE_FOR_ONE_LINE if one_line else DENSE)
        # The basis is ordered by |k|, so each set of columns is one stretch of it.
        self.count = int(self.charted.indices[-1]) + 1
        stored = None if thorough else stored_probes(problem)
        if stored and self.count <= stored.columns <= len(basis):
            self.dense, self.count, self.random = False, stored.columns, len(stored.mixtures)
            mixtures, remainder, differences = stored[1:]
        else:
            self._choose_counts(size, thorough)
            remainder = spectrum.remainder / largest
            has_differences = problem.has_tangents and problem.definition.is_test_set
            differences = weighting.differences if has_differences else remainder[:0]
            mixtures = remainder[:0]
        # Mixtures that are not stored are drawn batch by batch, to save memory.
        self._drawn = self.random - len(mixtures)
        self._given = np.concatenate([mixtures, remainder, differences])
        ends = np.cumsum([self.count, self.random, len(remainder), len(differences)])
        self._random, self._beyond, self.along_data = map(slice, ends[:-1], ends[1:])
        self._batch = max(1, _BATCH_VALUES // (size * window))
        self.total = int(ends[-1])
        self._values = self.total * size
        self._on_device: list[States] = []
        self._kept = [*self._batches()] if ends[-1] <= self._batch else None

    def _choose_counts(self, size: int, thorough: bool) -> None:
        """How many columns are pushed, and how many random mixtures stand for the others."""
        few = 2 * RANDOM_DIRECTIONS if len(self.basis) < size else 0
        if thorough:
            few = _MORE_COLUMNS
        if self.dense or len(self.basis) - self.count <= few:
            self.count = len(self.basis)
        self.random = _MORE_DIRECTIONS if thorough else RANDOM_DIRECTIONS
        if not self.weights[self.count :].any():
            self.random = 0

    @cached_property
    def thorough(self) -> "Probes":
        return Probes(self.problem, self._window, thorough=True)

    def batches(self, device: Any = None) -> Iterator[States]:
        """The directions in batches on that device, sent there only once if they fit."""
        if device is None or self.dense:
            return iter(self._kept or self._batches())
        batches = (to_device(each, device) for each in self._kept or self._batches())
        if self._values > (_BATCH_VALUES if device.type == "cpu" else _VALUES_ON_A_DEVICE):
            return batches
        self._on_device = self._on_device or [*batches]
        return iter(self._on_device)

    def after_the_columns(self) -> States:
        """All the directions but the columns of the basis."""
        firsts = range(0, self.along_data.stop, self._batch)
        batches = zip(firsts, self.batches(), strict=True)
        return np.concatenate(
            [each[max(0, self.count - first) :].copy() for first, each in batches]
        )

    def _batches(self) -> Iterator[States]:
        rng, total = Stream.DIRECTIONS.seeded(0), self.count + self._drawn
        own = self._given
        for start in range(0, total + len(own), self._batch):
            stop = start + self._batch
            coefficients = np.zeros((max(0, min(stop, total) - start), len(self.basis)))
            for index, row in enumerate(coefficients, start):
                if index < self.count:
                    row[index] = 1
                else:  # signs give an exact sum for any operator that keeps its modes apart
                    beyond = self.weights[self.count :]
                    row[self.count :] = beyond * rng.choice([-1, 1], len(beyond))
            rest = own[max(0, start - total) : max(0, stop - total)]
            yield (
                np.concatenate([self.basis.states(coefficients), rest])
                if len(coefficients)
                else rest
            )

    def weighted(self, sizes: Array) -> Squares:
        """The data-weighted sum of squares, from each response's norm. Further axes are kept."""
        squares = sizes**2
        columns = np.tensordot(self.weights[: self.count] ** 2, squares[: self.count], 1)
        return Squares(columns + squares[self._beyond].sum(axis=0), squares[self._random])
