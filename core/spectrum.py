"""How large a set of states is in each shell, and random directions of that spectrum."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array, State, States
from .basis import Basis

# Float32 leaves about this share of the largest amplitude in a shell that is empty.
_EMPTY = 1e-7
_REMAINDERS = 16


@dataclass(frozen=True)
class DataSpectrum:
    """S: for each column of the basis, the RMS coefficient of its shell.

    A mesh's or a sphere's basis is cut short. What the states hold beyond it is kept as it is, in
    the few directions of `remainder`, whose squared responses add up to the mean over the states.
    """

    basis: Basis
    amplitudes: Array
    remainder: States

    @classmethod
    def of(
        cls, basis: Basis, anomalies: Iterable[State], *, keep_remainder: bool = False
    ) -> "DataSpectrum":
        power = np.zeros(len(basis))
        count = 0
        beyond = Sketch(basis.grid.state_shape, _REMAINDERS)
        for anomaly in anomalies:
            coefficients = basis.coefficients(anomaly[None])
            power += coefficients[0] ** 2
            count += 1
            if keep_remainder:
                beyond.add(anomaly - basis.states(coefficients)[0])
        amplitudes = np.sqrt(basis.shell_means(power) / count)
        floor = _EMPTY * amplitudes.max()
        remainder = beyond.directions()
        remainder = remainder if np.linalg.norm(remainder) > floor else remainder[:0]
        return cls(basis, np.where(amplitudes > floor, amplitudes, 0), remainder)

    @classmethod
    def smooth(cls, basis: Basis, bandwidth: int, size: float = 0.6) -> "DataSpectrum":
        """Amplitudes that fall as 1/|k| up to the bandwidth, for states of RMS `size`."""
        amplitudes = np.zeros(len(basis))
        band = basis.up_to(bandwidth)
        amplitudes[band] = 1 / basis.shells[band]
        amplitudes *= size * np.sqrt(basis.grid.size / np.sum(amplitudes**2))
        return cls(basis, amplitudes, np.empty((0, *basis.grid.state_shape)))

    def draw(self, rng: np.random.Generator, count: int) -> States:
        drawn = self.basis.states(rng.standard_normal((count, len(self.basis))) * self.amplitudes)
        if len(self.remainder):
            weights = rng.standard_normal((count, len(self.remainder)))
            drawn += np.tensordot(weights, self.remainder, 1)
        return drawn

    def bandwidth(self, share: float = 0.99) -> int:
        """The first shell up to which the states hold this share of their variance."""
        energy = np.bincount(self.basis.shells, self.amplitudes**2)[1:].cumsum()
        return int(np.searchsorted(energy, share * energy[-1])) + 1


class Sketch:
    """Any number of directions, summed with random signs into a few rows.

    Under any linear map, the rows' squared norms add up to the directions' mean squared norm:
    exactly while there is a row for each, and on average after that.
    """

    def __init__(self, shape: tuple[int, ...], rows: int) -> None:
        self._shape = shape
        self._most = rows
        self._count = 0
        self._rows: list[State] = []
        self._rng = np.random.default_rng(0)

    def add(self, direction: State) -> None:
        if len(self._rows) < self._most:
            self._rows.append(direction.copy())
        else:
            self._rows[self._count % self._most] += self._rng.choice([-1, 1]) * direction
        self._count += 1

    def directions(self) -> States:
        return np.reshape(self._rows, (-1, *self._shape)) / np.sqrt(max(self._count, 1))
