"""What `stabilize` does to a model's output after each step."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from .calling import Native
from .waves import Library, Waves

_BANDS_AN_OCTAVE = 3


class Bands:
    """Neighbouring shells, in groups that widen with |k|. What no wave holds is a last band."""

    def __init__(self, waves: Waves) -> None:
        self.waves, top = waves, max(int(waves.shells.max()), 1)
        octaves = np.arange(0, np.log2(top) + 1e-9, 1 / _BANDS_AN_OCTAVE)
        self.starts = np.unique(np.r_[waves.shells.min(), np.rint(2**octaves).astype(int)])
        self.of_coefficient = np.searchsorted(self.starts, waves.shells, "right") - 1
        self._order = np.argsort(self.of_coefficient, kind="stable")
        self._edges = np.r_[0, np.bincount(self.of_coefficient).cumsum()].tolist()

    def split(self, fields: Native, library: Library) -> tuple[Native, Native]:
        """Their coefficients, and the remainder."""
        coefficients = self.waves.coefficients(fields, library)
        if self.waves.is_whole:
            return coefficients, 0 * fields
        return coefficients, fields - self.waves.fields(coefficients, library)

    def energies(self, coefficients: Native, remainder: Native, library: Library) -> Native:
        each = (coefficients * coefficients.conj()).real[..., library.constant(self._order)]
        sums = [each[..., start:stop].sum(-1) for start, stop in pairwise(self._edges)]
        return library.xp.stack([*sums, (remainder**2).sum(-1)], -1)


@dataclass(frozen=True, eq=False)
class Correction:
    """A filter, then a ceiling on each band's energy, then the means that the data conserves."""

    space: Space
    bands: Bands
    # Waves are those of the distance from this state.
    reference: Array
    # Each has a row for each channel, with an entry for each coefficient and one for the remainder,
    gains: Array | None = None
    # or with the largest energy of each band,
    ceilings: Array | None = None
    # or with one flag.
    keeps_mean: Array | None = None

    def __call__(self, before: Native, after: Native) -> Native:
        """Stacks of the shape (states, 1, channels, points) and (states, frames, …)."""
        library = Library(after)
        if self.gains is not None or self.ceilings is not None:
            change = self._change(self.anomalies(after, library), library)
            after = after + change * library.constant(self._factors[1])
        if self.keeps_mean is None:
            return after
        weights = self._flat(self.space.weights) / self.space.points
        lost = (self._counted(before - after, library) * library.constant(weights)).sum(-1)
        return after + lost[..., None] * library.constant(self.keeps_mean[:, None] * (weights > 0))

    def anomalies(self, states: Native, library: Library) -> Native:
        distances = self._counted(states - library.constant(self.reference), library)
        return distances * library.constant(self._factors[0])

    def _change(self, fields: Native, library: Library) -> Native:
        bands, kept, kept_remainder = self.bands, 1, 1
        coefficients, remainder = bands.split(fields, library)
        if self.gains is not None:
            gains = library.constant(self.gains)
            kept, kept_remainder = gains[:, :-1], gains[:, -1:]
        if self.ceilings is not None:
            energies = bands.energies(coefficients * kept, remainder * kept_remainder, library)
            shrunk = library.xp.clip(energies / library.constant(self.ceilings), 1, None) ** -0.5
            kept = kept * shrunk[..., library.constant(bands.of_coefficient)]
            kept_remainder = kept_remainder * shrunk[..., -1:]
        change = bands.waves.fields(coefficients * (kept - 1), library)
        return change + remainder * (kept_remainder - 1)

    def _counted(self, values: Native, library: Library) -> Native:
        if (mask := self.space.mask) is None:
            return values
        return library.xp.where(library.constant(mask.reshape(-1, self.space.points)), values, 0)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        return self._flat(self.space.to_standard), self._flat(self.space.to_physical)

    def _flat(self, values: Array) -> Array:
        return self.space.by_channel(values * np.ones(self.space.state_shape))
