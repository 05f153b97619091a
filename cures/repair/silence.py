"""Noise in the waves where a data set is silent."""

import numpy as np

from ...core.arrays import Array, States
from ...core.basis import Basis
from ...core.space import Space

# A wave is silent if it has under this share of the energy of its channel's strongest.
_SILENT = 0.01
# The noise's size before it is filtered, over the data's standard deviation.
_NOISE = 0.04


class SilentWaves:
    """The waves that some frames hardly hold. The spatial mean is never one of them.

    A fixed pattern, such as that of mountains, says nothing of how states vary, so the frames are
    taken about their mean map.
    """

    def __init__(self, space: Space, basis: Basis, frames: States) -> None:
        self._space, self._basis = space, basis
        values = space.filled(frames)
        anomalies = space.standard(values - values.mean(axis=0))
        energy = basis.shell_means((basis.coefficients(anomalies) ** 2).mean(axis=0))
        is_wave = basis.shells > 0
        channels = len(space.scale)
        strongest = np.zeros(channels)
        np.maximum.at(strongest, basis.channel[is_wave], energy[is_wave])
        self._is_silent = is_wave & (energy < _SILENT * strongest[basis.channel])

        # A mesh's or a sphere's basis is cut short. The waves beyond it are judged all together.
        counted = space.by_channel(np.broadcast_to(space.to_standard > 0, space.state_shape))
        beyond = counted.sum(axis=-1) - np.bincount(basis.channel, minlength=channels)
        rest = (space.channel_norms(anomalies) ** 2).mean(axis=0)
        rest -= np.bincount(basis.channel, energy, channels)
        self._is_rest_silent = (beyond > 0) & (rest < _SILENT * strongest * beyond)

        # Noise moves no wall, and takes no value out of the data's range, as below zero.
        self._varies = np.ptp(values, axis=0) > 0
        self._least = space.per_channel(_of_channels(space, frames, np.inf).min(axis=-1))
        self._largest = space.per_channel(_of_channels(space, frames, -np.inf).max(axis=-1))

    def __bool__(self) -> bool:
        return bool(self._is_silent.any() or self._is_rest_silent.any())

    def added_to(self, frames: Array, rng: np.random.Generator) -> Array:
        """Any stack of states, each with its own white noise in the silent waves."""
        space, basis = self._space, self._basis
        white = rng.standard_normal(frames.shape).reshape(-1, *space.state_shape)
        coefficients = basis.coefficients(white)
        noise = basis.states(coefficients * self._is_silent)
        if self._is_rest_silent.any():
            noise += (white - basis.states(coefficients)) * space.per_channel(self._is_rest_silent)
        noisy = frames + _NOISE * self._varies * space.physical(noise).reshape(frames.shape)
        return np.clip(noisy, np.minimum(frames, self._least), np.maximum(frames, self._largest))


def _of_channels(space: Space, frames: States, masked: float) -> Array:
    """All the values of each channel."""
    values = space.by_channel(space.filled(frames, masked))
    return values.swapaxes(0, 1).reshape(len(space.scale), -1)
