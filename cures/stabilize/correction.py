"""What `stabilize` does to a model's output after each step."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ...models.external.native import Native
from .waves import Waves, library_of


@dataclass(frozen=True)
class Plan:
    """All of a correction that is not an array."""

    waves: Waves
    # Where each band begins and ends, among the coefficients in `Correction.band_order`.
    band_edges: tuple[int, ...]
    has_filter: bool = False
    has_ceiling: bool = False
    has_limits: bool = False
    keeps_means: bool = False


@dataclass(frozen=True, eq=False)
class Correction:
    """A filter, then a ceiling on each band of waves, then what the data keeps exactly.

    Its arrays are of any one framework. It has them all, whatever its plan uses, so that the
    weights of one stabilized model can be loaded into another.
    """

    plan: Plan
    # The waves' matrices, by name.
    matrices: dict[str, Native]

    # These have the shape (channels, points). Waves are those of the distance from `reference`.
    reference: Native
    to_standard: Native
    to_physical: Native
    # Each point's share of its channel's mean. It is 0 at masked points.
    shares: Native
    # True where the correction may change a value, and where it copies the step's input.
    movable: Native
    pinned: Native

    # The filter, with the shape (channels, coefficients).
    gains: Native
    # Each coefficient's band, and the coefficients sorted by it.
    band: Native
    band_order: Native
    # The largest energy of each band, with the shape (channels, bands).
    ceilings: Native

    # These have the shape (channels, 1). A limit counts only where its flag is set.
    has_low: Native
    low: Native
    has_high: Native
    high: Native
    # Whether the correction leaves a mean as it is, and whether it takes that of the step's input.
    keeps_mean: Native
    restores_mean: Native

    def __call__(self, before: Native, after: Native) -> Native:
        """The output (states, frames, channels, points) corrected, given the input's last frame."""
        library, counted = library_of(after), self.shares > 0
        # Masked values may be NaN.
        start = library.where(counted, before, 0)
        own = library.where(counted, after, 0)
        state = own
        if self.plan.has_filter or self.plan.has_ceiling:
            state = library.where(self.movable, own + self._damping(start, own), own)
        state = library.where(self.pinned, start, state)
        if self.plan.keeps_means:
            target = library.where(self.restores_mean, start, own)
            state = self._shifted(state, target, library.ones_like(state))
        if self.plan.has_limits:
            state = self._clamped(state)
        if self.plan.has_limits and self.plan.keeps_means:
            state = self._clamped(self._shifted(state, target, self._room(state, target)))
        return library.where(counted, state, after)

    def coefficients(self, states: Native) -> Native:
        distances = (states - self.reference) * self.to_standard
        return self.plan.waves.coefficients(distances, self.matrices)

    def energies(self, coefficients: Native) -> Native:
        """The sum of the squares in each band."""
        squares = coefficients[..., self.band_order] ** 2
        sums = [squares[..., start:stop].sum(-1) for start, stop in pairwise(self.plan.band_edges)]
        return library_of(squares).stack(sums, -1)

    def _damping(self, start: Native, state: Native) -> Native:
        """What the filter and the ceiling add to a state."""
        library, coefficients, kept = library_of(state), self.coefficients(state), self.gains
        if self.plan.has_ceiling:
            # A band that is already over its ceiling may stay there, so only growth is bounded.
            allowed = library.maximum(self.ceilings, self.energies(self.coefficients(start)))
            energies = library.maximum(self.energies(kept * coefficients), allowed)
            kept = kept * library.sqrt(allowed / energies)[..., self.band]
        return self.plan.waves.fields((kept - 1) * coefficients, self.matrices) * self.to_physical

    def _clamped(self, state: Native) -> Native:
        library = library_of(state)
        state = library.where(self.movable & self.has_low & (state < self.low), self.low, state)
        return library.where(self.movable & self.has_high & (state > self.high), self.high, state)

    def _room(self, state: Native, target: Native) -> Native:
        """How far each value may move towards the target's mean, within the limits."""
        library = library_of(state)
        above = library.where(self.has_high, self.high - state, 1)
        below = library.where(self.has_low, state - self.low, 1)
        return library.where(self._mean(target - state) > 0, above, below)

    def _shifted(self, state: Native, target: Native, weights: Native) -> Native:
        """With the target's mean, which the movable points make up in proportion to `weights`."""
        library = library_of(state)
        weights = library.where(self.movable & self.keeps_mean, weights, 0)
        total = self._mean(weights)
        return state + weights * self._mean(target - state) / library.where(total > 0, total, 1)

    def _mean(self, values: Native) -> Native:
        return (values * self.shares).sum(-1)[..., None]

    def check(self) -> None:
        """Raise an error if its arrays, in NumPy, are not finite or do not fit together."""
        if not all(np.isfinite(each).all() for each in self.arrays().values()):
            raise ValueError("an array is not finite")
        state = self.reference[None, None]
        self(state, state)

    def arrays(self) -> dict[str, Native]:
        """Every array, by name."""
        return {name: getattr(self, name) for name in _ARRAYS} | self.matrices

    @classmethod
    def of(cls, plan: Plan, arrays: dict[str, Native]) -> Self:
        """The inverse of `arrays`."""
        matrices = {name: values for name, values in arrays.items() if name not in _ARRAYS}
        return cls(plan, matrices, **{name: arrays[name] for name in _ARRAYS})

    def converted(self, convert: Callable[[Native], Native]) -> Self:
        """The same, with its arrays in another framework or precision, or on another device."""
        return self.of(self.plan, {name: convert(each) for name, each in self.arrays().items()})

    def with_filter(self, gains: Native) -> Self:
        return replace(self, plan=replace(self.plan, has_filter=True), gains=gains)

    def with_ceiling(self, has_ceiling: bool = True) -> Self:
        return replace(self, plan=replace(self.plan, has_ceiling=has_ceiling))


_ARRAYS = [each.name for each in fields(Correction) if each.name not in ("plan", "matrices")]
