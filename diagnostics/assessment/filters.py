"""The corrections that `stabilize` tries, made from true runs alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.basis import BasisName
from ...core.space import Space
from ...models.external.correction import Bands, Correction
from ...models.external.waves import Library, Waves
from ..grades.physics import kept_by
from ..grades.summary import Summary

# Amplitudes under this share of a typical anomaly are too small to need a ceiling,
_LOWEST_CEILING = 1e-3
# and a remainder over this share is something that the data holds.
_HELD_REMAINDER = 1e-2
_CUT_ORDERS, _CUTS_AN_OCTAVE = (16, 6), 3
_FAINT_LEVELS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)


class Filter(NamedTuple):
    gains: Array | None
    # What it does, to follow the word "it".
    text: str = ""

    @property
    def mean_gain(self) -> float:
        return 1.0 if self.gains is None else float(self.gains.mean())


class Envelope:
    """What true runs, of the shape (runs, frames, *state), hold in each wave."""

    def __init__(self, space: Space, basis: BasisName, runs: Array, summary: Summary) -> None:
        # A band may grow to this many times its largest amplitude. Few runs show less of its range.
        self.headroom = max(1.5, 1 + 4 / len(runs))
        self._waves = waves = Waves.of(space, basis)
        fields = space.by_channel(space.filled(runs))
        # Only a periodic grid is the same everywhere. Elsewhere the mean state has walls or coasts.
        is_uniform = basis == "fourier"
        reference = space.means(runs)[..., None] if is_uniform else fields
        self.blank = Correction(space, Bands(waves), reference.mean(axis=(0, 1)))
        # A channel that the runs hold fixed, such as a coefficient, is left as the model gives it.
        self._moves = space.of_scored(summary.motion.moves)
        self.conserved = space.of_scored(kept_by(space, summary).means)

        library, power, largest, left_over = Library(fields), [], [], []
        for run in fields:
            parts = self.blank.bands.split(self.blank.anomalies(run, library), library)
            power.append((np.abs(parts[0]) ** 2).mean(axis=0))
            left_over.append((parts[1] ** 2).mean(axis=(0, 2)))
            largest.append(self.blank.bands.energies(*parts, library).max(axis=0))
        self._power, self._largest = np.mean(power, axis=0), np.max(largest, axis=0)
        self._holds_remainder = np.mean(left_over, axis=0) > _HELD_REMAINDER**2

    @property
    def ceilings(self) -> Array:
        lowest = (_LOWEST_CEILING * self.blank.space.typical_norm) ** 2
        ceilings = np.maximum(self.headroom**2 * self._largest, lowest)
        return np.where(self._moves[:, None], ceilings, np.inf)

    def filters(self) -> Iterator[Filter]:
        """No filter comes first."""
        yield Filter(None)
        shells = self._waves.shells
        amplitudes = self._relative_amplitudes()
        for level in _FAINT_LEVELS:
            gains = np.where(shells > 0, amplitudes**2 / (amplitudes**2 + level**2), 1)
            text = f"damps the waves that the data holds at under {100 * level:g}% of its strongest"
            yield self._filter(gains, text)
        top = max(int(shells.max()), 1)
        ladder = top * 2 ** np.arange(1, -np.log2(top), -1 / _CUTS_AN_OCTAVE)
        for cut in np.unique(np.rint(ladder).astype(int))[::-1]:
            for order in _CUT_ORDERS:
                if (gains := np.exp(-((shells / cut) ** order))).min() < 0.99:
                    where = f"the modes from about {cut} up" if cut < top else "the finest modes"
                    yield self._filter(gains, f"damps {where}, by exp(-(k/{cut})^{order})")

    def _relative_amplitudes(self) -> Array:
        shells = self._waves.shells
        counts = np.bincount(shells).clip(1)
        power = np.array([(np.bincount(shells, each) / counts)[shells] for each in self._power])
        strongest = power.max(axis=1, keepdims=True, where=shells > 0, initial=1e-300)
        return np.asarray(np.sqrt(power / strongest))

    def _filter(self, gains: Array, text: str) -> Filter:
        """The remainder goes as the finest wave does, unless the data holds something there."""
        gains = np.broadcast_to(gains, self._power.shape)
        remainder = np.where(self._holds_remainder, 1, gains[:, self._waves.shells.argmax()])
        return Filter(np.where(self._moves[:, None], np.c_[gains, remainder], 1), text)
