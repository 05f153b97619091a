"""The filters and the ceiling that `stabilize` tries, made from true runs alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.basis import BasisName
from ...core.space import Space
from .correction import Correction, Plan
from .waves import waves_of

_BANDS_AN_OCTAVE = 3
# Amplitudes under this share of a typical anomaly are too small to need a ceiling,
_LOWEST_CEILING = 1e-3
# and what a short basis leaves over is something that the data holds if it passes this share.
_HELD_REMAINDER = 1e-2
# A run whose change shrinks less than this, from its first half to its second, shows no end.
_SLOWEST_RELAXATION = 0.999
# The filters: smooth cuts exp(−(k/K)^order), and those that damp the waves which the data holds at
# under some share of its strongest.
_CUT_ORDERS, _CUTS_AN_OCTAVE = (16, 6), 3
_FAINT_LEVELS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)


class Filter(NamedTuple):
    # With the shape (channels, coefficients).
    gains: Array
    # What it does, to follow the word "it".
    text: str


class Envelope:
    """What true runs, of the shape (runs, frames, *state), hold in each wave.

    Attributes:
        blank: A correction that changes nothing, and has its ceilings ready.
        headroom: How many times its largest true amplitude a band may reach.
    """

    def __init__(self, space: Space, basis: BasisName, runs: Array) -> None:
        fields = space.by_channel(space.filled(runs))
        # Only a periodic grid is the same everywhere. Elsewhere the mean state has walls or coasts.
        reference = space.means(runs)[..., None] if basis == "fourier" else fields
        blank, self._shells = _blank(space, basis, reference.mean(axis=(0, 1)))
        self._is_wave = np.ones(len(self._shells), dtype=bool)
        if not blank.plan.waves.is_whole:
            self._is_wave[-space.points :] = False

        power, largest = [], []
        for run in fields:
            coefficients = blank.coefficients(run)
            power.append((coefficients**2).mean(axis=0))
            largest.append(blank.energies(coefficients).max(axis=0))
        self._power = np.mean(power, axis=0)
        for state in _resting_states(fields, blank):
            largest.append(blank.energies(blank.coefficients(state)))
        # Few runs show less of the range.
        self.headroom = max(1.5, 1 + 4 / len(runs))
        lowest = (_LOWEST_CEILING * space.typical_norm) ** 2
        ceilings = np.maximum(self.headroom**2 * np.max(largest, axis=0), lowest)
        self.blank = replace(blank, ceilings=ceilings)

    def filters(self) -> Iterator[Filter]:
        shells = self._shells[self._is_wave]
        if len(shells) == 1:  # plain numbers have no waves
            return
        amplitudes = self._relative_amplitudes()
        for level in _FAINT_LEVELS:
            gains = np.where(shells > 0, -np.expm1(-((amplitudes / level) ** 2)), 1)
            text = f"damps the waves that the data holds at under {100 * level:g}% of its strongest"
            yield self._filter(gains, text)
        top = max(int(shells.max()), 1)
        ladder = top * 2 ** np.arange(1, -np.log2(top), -1 / _CUTS_AN_OCTAVE)
        for cut in np.unique(np.rint(ladder).astype(int))[::-1]:
            where = f"the modes from about {cut} up" if cut < top else "the finest modes"
            for order in _CUT_ORDERS:
                gains = np.exp(-((shells / cut) ** order))
                if gains.min() < 0.99:
                    yield self._filter(gains, f"damps {where}, by exp(-(k/{cut})^{order})")

    def _relative_amplitudes(self) -> Array:
        """For each channel and wave, the RMS of its shell over that of the strongest shell."""
        shells = self._shells[self._is_wave]
        counts = np.bincount(shells).clip(1)
        of_shells = [np.bincount(shells, each[self._is_wave]) / counts for each in self._power]
        power = np.array(of_shells)[:, shells]
        strongest = power.max(axis=1, keepdims=True, where=shells > 0, initial=1e-300)
        return np.sqrt(power / strongest)

    def _filter(self, of_waves: Array, text: str) -> Filter:
        """A remainder goes as the finest wave does, unless the data holds something there."""
        gains = np.ones(self._power.shape)
        gains[:, self._is_wave] = of_waves
        if not self._is_wave.all():
            is_held = self._power[:, ~self._is_wave].mean(axis=1) > _HELD_REMAINDER**2
            finest = gains[:, self._shells[self._is_wave].argmax()]
            gains[:, ~self._is_wave] = np.where(is_held, 1, finest)[:, None]
        return Filter(gains, text)


def _blank(space: Space, basis: BasisName, reference: Array) -> tuple[Correction, Array]:
    """A correction that changes nothing, and the shell of each of its coefficients."""

    def by_channel(values: Array) -> Array:
        return space.by_channel(values * np.ones(space.state_shape))

    waves, matrices, shells = waves_of(space, basis)
    octaves = np.arange(0, np.log2(max(shells.max(), 1)) + 1e-9, 1 / _BANDS_AN_OCTAVE)
    starts = np.r_[shells.min(), np.rint(2**octaves).astype(int)]
    if not waves.is_whole:
        starts = np.r_[starts, shells.max()]
    band = np.searchsorted(np.unique(starts), shells, "right") - 1
    band = np.unique(band, return_inverse=True)[1]
    edges = np.r_[0, np.bincount(band).cumsum()]
    channels = len(space.scale)
    shares = by_channel(space.weights) / space.points
    unset = np.zeros((channels, 1), dtype=bool)
    correction = Correction(
        Plan(waves, tuple(edges.tolist())),
        matrices,
        reference=reference * np.ones(shares.shape),
        to_standard=by_channel(space.to_standard),
        to_physical=by_channel(space.to_physical),
        shares=shares,
        movable=by_channel(space.to_standard) > 0,
        pinned=np.zeros(shares.shape, dtype=bool),
        gains=np.ones((channels, len(shells))),
        band=band,
        band_order=np.argsort(band, kind="stable"),
        ceilings=np.ones((channels, len(edges) - 1)),
        has_low=unset,
        low=np.zeros((channels, 1)),
        has_high=unset,
        high=np.zeros((channels, 1)),
        keeps_mean=unset,
        restores_mean=unset,
    )
    return correction, shells


def _resting_states(fields: Array, blank: Correction) -> Iterator[Array]:
    """States that true runs may still settle to. The ceiling must not hold a run back from them."""
    # Diffusion ends at a flat state within the data's range, such as the walls' temperature.
    counted = blank.shares > 0
    for level in (
        fields.min(axis=(0, 1, 3), where=counted, initial=np.inf),
        fields.max(axis=(0, 1, 3), where=counted, initial=-np.inf),
    ):
        yield level[:, None] * counted
    half = (fields.shape[1] - 1) // 2
    three = [-1 - 2 * half, -1 - half, -1]
    for run in fields:
        frames = run[three]
        yield from _end_of_relaxation(frames, blank.to_standard)
        # A channel's level may relax while its pattern travels.
        for channel, level in enumerate((run * blank.shares).sum(axis=-1).T):
            changes = np.diff(level)
            if not ((changes > 0).all() or (changes < 0).all()):
                continue
            for end in _end_of_relaxation(level[three], np.ones(())):
                state = frames[-1].copy()
                state[channel] += end - level[-1]
                yield state


def _end_of_relaxation(frames: Array, to_standard: Array) -> Iterator[Array]:
    """Where three evenly spaced frames lead, if they relax like an exponential."""
    first, middle, last = frames
    early, late = (middle - first) * to_standard, (last - middle) * to_standard
    size = np.linalg.norm(early)
    if size == 0:
        return
    ratio = np.vdot(early, late) / size**2
    # A slow wave also moves along a line at first, but it turns faster than it slows down.
    turn = np.linalg.norm(late - ratio * early) / size
    if 0 < ratio < _SLOWEST_RELAXATION and turn < (1 - ratio) / 2:
        yield last + (last - middle) * ratio / (1 - ratio)
