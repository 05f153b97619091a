"""How far states and inputs lie outside the calibration data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.basis import Basis, BasisName
from ...core.space import Space
from ...core.tensors import constant_beside

_BANDS_AN_OCTAVE = 6
_VALUES_AT_ONCE = 2**17
# The data's least and largest value fall short of the true ends by about one gap between values.
_WIDEST_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Bands:
    """Groups of waves that widen with the wavenumber. The last holds what a basis leaves out.

    Attributes:
        space: With every channel scored, so that a change of a constant one is seen too.
        reference: Waves are those of the distance from this state, so a fixed pattern hides none.
    """

    space: Space
    basis_name: BasisName
    reference: State

    @cached_property
    def _basis(self) -> Basis:
        """That of a single field, since each channel has its own amplitudes."""
        return self.space.with_channels(None).basis(self.basis_name)

    @cached_property
    def _first_shells(self) -> Array:
        top = max(int(self._basis.shells[-1]), 1)
        octaves = np.arange(0, np.log2(top) + 1e-9, 1 / _BANDS_AN_OCTAVE)
        shells = np.r_[0, np.rint(2**octaves).astype(int)]
        return np.unique(shells[shells <= self._basis.shells[-1]])

    def amplitudes(self, states: Array) -> Array:
        """Each band's RMS over its channel's scale, with the shape (…, channels, bands)."""
        space = self.space
        leading = states.shape[: states.ndim - len(space.state_shape)]
        stack = states.reshape(-1, *space.state_shape)
        count = max(1, _VALUES_AT_ONCE // space.size)
        parts = [self._of_a_stack(stack[i : i + count]) for i in range(0, len(stack), count)]
        return np.concatenate(parts).reshape(*leading, len(space.scale), -1)

    def _of_a_stack(self, states: States) -> Array:
        space, basis = self.space, self._basis
        with np.errstate(all="ignore"):
            anomalies = space.standard(states - constant_beside(self.reference, states))
            shells = basis.shell_energies(anomalies.reshape(-1, *space.shape))
            energies = np.add.reduceat(shells, self._first_shells, axis=1)
            remainder = np.zeros(len(energies))
            if len(basis) < space.points:
                remainder = space.channel_norms(anomalies).ravel() ** 2 - energies.sum(axis=1)
            return np.sqrt(np.c_[energies, np.maximum(remainder, 0)] / space.points)

    def describe(self, band: int) -> str:
        """Such as "in modes 9 to 11". Plain numbers have no waves to name."""
        firsts = [*self._first_shells, self._basis.shells[-1] + 1]
        if self.space.points == 1:
            return ""
        if band == len(firsts) - 1:
            return f"in the modes from {firsts[band]} up"
        first, last = firsts[band], firsts[band + 1] - 1
        if first < last:
            return f"in modes {first} to {last}"
        return f"in mode {first}" if first else "in its mean"


@dataclass(frozen=True, eq=False)
class Envelope:
    """The data's largest amplitude in each band, with the shape (channels, bands).

    Attributes:
        unit: For each channel, the size that counts as an excess of 100%.
    """

    bands: Bands
    largest: Array
    unit: Array

    def beyond(self, amplitudes: Array, largest: Array | None = None) -> Array:
        """By how much each amplitude passes the largest. It is infinite where it is undefined."""
        largest = self.largest if largest is None else largest
        excess = np.maximum(amplitudes - largest, 0) / self.unit[:, None]
        return np.where(np.isnan(excess), np.inf, excess)

    def describe(self, beyond: Array) -> str:
        """Where most of one state's excess lies."""
        space = self.bands.space
        channel, band = np.unravel_index(beyond.argmax(), beyond.shape)
        places = [self.bands.describe(int(band))]
        if len(space.scale) > 1:
            places.insert(0, f"in {space.channel_label(int(channel))}")
        return ", ".join(filter(None, places))


def size_of(beyond: Array) -> Array:
    """The norm over the bands, in the worst channel."""
    with np.errstate(over="ignore"):
        return np.asarray(np.linalg.norm(beyond, axis=-1).max(axis=-1))


def pattern_size(amplitudes: Array) -> Array:
    """The norm over all the channels, and over all the bands but the mean."""
    with np.errstate(over="ignore"):
        return np.asarray(np.linalg.norm(amplitudes[..., 1:], axis=(-2, -1)))


def shortfall_of(amplitudes: Array, least_size: Array | float) -> Array:
    """By what share each state's pattern is smaller than the least one in the data."""
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(1 - pattern_size(amplitudes) / least_size, 0))


def largest_of_the_others(peaks: Array, owners: Array) -> Array:
    """For each run, the largest of the `peaks` of the runs that come from other records.

    A new run is not part of the envelope, so a calibration run must not be part of its own.
    """
    if (owners == owners[0]).all():
        owners = np.arange(len(owners))
    others = {owner: peaks[owners != owner].max(axis=0) for owner in np.unique(owners)}
    return np.array([others[owner] for owner in owners])


class Range(NamedTuple):
    """The data's least and largest value of each number of an input, and the limits of trust."""

    least: Array
    most: Array
    lower_limit: Array
    upper_limit: Array

    @classmethod
    def of(cls, values: Array) -> "Range":
        """`values` has the shape (cases, numbers)."""
        least, most = values.min(axis=0), values.max(axis=0)
        gaps = np.array([max(len(np.unique(column)) - 1, 1) for column in values.T])
        share = np.minimum(1 / gaps, _WIDEST_MARGIN)
        # A value that is given again in float32 must stay inside.
        margin = share * (most - least) + 1e-6 * np.maximum(abs(least), abs(most))
        # A viscosity may span decades, and a margin below the least must not reach zero.
        margin_below = np.where(least > 0, np.minimum(margin, least / 4), margin)
        return cls(least, most, least - margin_below, most + margin)

    def excludes(self, values: Array) -> Array:
        return ~((self.lower_limit <= values) & (values <= self.upper_limit))
