"""How large a set of states is in each shell, and random states of that spectrum."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array, State, States
from .basis import Basis

# Float32 leaves about this share of the largest amplitude in a shell that is empty.
_EMPTY = 1e-7


@dataclass(frozen=True)
class DataSpectrum:
    """S: for each column of the basis, the RMS coefficient of its shell."""

    basis: Basis
    amplitudes: Array

    @classmethod
    def of(cls, basis: Basis, states: Iterable[State]) -> "DataSpectrum":
        power, count = np.zeros(len(basis)), 0
        for count, state in enumerate(states, 1):  # noqa: B007
            power += basis.coefficients(state[None])[0] ** 2
        amplitudes = np.sqrt(basis.shell_means(power) / count)
        return cls(basis, np.where(amplitudes > _EMPTY * amplitudes.max(), amplitudes, 0))

    @classmethod
    def smooth(cls, basis: Basis, bandwidth: int, size: float = 0.6) -> "DataSpectrum":
        """Amplitudes that fall as 1/|k| up to the bandwidth, for states of RMS `size`."""
        amplitudes, band = np.zeros(len(basis)), basis.up_to(bandwidth)
        amplitudes[band] = 1 / basis.shells[band]
        return cls(basis, amplitudes * size * np.sqrt(basis.grid.size / np.sum(amplitudes**2)))

    def draw(self, rng: np.random.Generator, count: int) -> States:
        return self.basis.states(rng.standard_normal((count, len(self.basis))) * self.amplitudes)

    def bandwidth(self, share: float = 0.99) -> int:
        """The first shell up to which the states hold this share of their variance."""
        energy = np.bincount(self.basis.shells, self.amplitudes**2)[1:].cumsum()
        return int(np.searchsorted(energy, share * energy[-1])) + 1
