"""Periodic functions on the grid x_j = j/n and their trigonometric interpolants."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy import fft

from ..core.arrays import Array, Matrix, Spectrum, State, States
from ..errors import RequestError

# Up to this size a matrix product takes less time than calling an FFT.
_MATRIX_POINTS = 96


def grid(n: int) -> State:
    return np.arange(n) / n


def wavenumbers(n: int) -> Array:
    """2πk for each mode of a real transform of n points."""
    return 2 * np.pi * np.arange(n // 2 + 1)


def highest_mode(n: int) -> int:
    """The last mode that has both a cosine and a sine on n points."""
    return (n - 1) // 2


def spectrum_on(values: Array, size: int) -> Spectrum:
    """The interpolant's Fourier coefficients, cut or padded for a grid of `size` points."""
    n = values.shape[-1]
    own = fft.rfft(values, norm="forward")
    shared = min(n, size) // 2 + 1
    spectrum = np.zeros((*values.shape[:-1], size // 2 + 1), dtype=complex)
    spectrum[..., :shared] = own[..., :shared]
    # A grid's last even mode is one cosine; a finer grid holds it as a conjugate pair.
    if n < size and n % 2 == 0:
        spectrum[..., n // 2] /= 2
    elif size < n and size % 2 == 0:
        spectrum[..., size // 2] *= 2
    return spectrum


def values_of(spectrum: Spectrum, size: int) -> Array:
    values: Array = fft.irfft(spectrum, size, norm="forward")
    return values


@lru_cache(maxsize=8)
def transforms(size: int) -> tuple[Callable[[Spectrum], Array], Callable[[Array], Spectrum]]:
    """The functions from coefficients to values and back, for a solver's inner loop."""
    to_values = partial(fft.irfft, n=size, norm="forward")
    to_spectrum = partial(fft.rfft, norm="forward")
    if size > _MATRIX_POINTS:
        return to_values, to_spectrum
    # Real matrices, which see each complex coefficient as a pair of floats.
    back = to_values(np.eye(size // 2 * 2 + 2).view(complex))
    forth = to_spectrum(np.eye(size)).view(float)
    real, both = np.dtype(float), np.dtype(complex)
    return lambda v: v.view(real) @ back, lambda u: (u @ forth).view(both)


def resample(values: Array, size: int) -> Array:
    """Fourier interpolation along the last axis; modes that `size` cannot hold are dropped."""
    return values if values.shape[-1] == size else values_of(spectrum_on(values, size), size)


def shift(values: Array, distance: float) -> Array:
    """Samples of u(x − distance)."""
    n = values.shape[-1]
    return values_of(spectrum_on(values, n) * np.exp(-1j * wavenumbers(n) * distance), n)


def mode_energy(values: State) -> Array:
    """Each mode's part of the interpolant's mean square, from the constant up."""
    n = len(values)
    energy: Array = np.abs(spectrum_on(values, 2 * n)[: n // 2 + 1]) ** 2
    energy[1:] *= 2
    return energy


def basis(n: int, pairs: int) -> Matrix:
    """Unit columns cos 1, sin 1, cos 2, sin 2, …"""
    angles = np.outer(grid(n), 2 * np.pi * np.arange(1, pairs + 1))
    columns = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    unit: Matrix = np.sqrt(2 / n) * columns.reshape(n, 2 * pairs)
    return unit


def random_states(
    rng: np.random.Generator | int,
    count: int,
    n: int,
    *,
    bandwidth: int = 16,
    amplitude: float = 0.7,
) -> States:
    """Draw smooth periodic states of mean zero, like those that the bundled models train on.

    The first states of a longer draw are those of a shorter one.

    Args:
        rng: A NumPy generator, or a seed.
        count: How many states to draw.
        n: The points in each.
        bandwidth: The last mode that they hold.
        amplitude: Mode m has Gaussian coefficients of standard deviation amplitude / m.

    Returns:
        An array of shape (count, n).

    Example:
        >>> ts.random_states(0, 100, 128, bandwidth=8).shape
        (100, 128)
    """
    if not 1 <= bandwidth <= n // 2:
        raise RequestError(f"bandwidth must be from 1 to {n // 2} on {n} points, got {bandwidth}")
    rng = np.random.default_rng(rng)
    deviation = amplitude / np.arange(1, bandwidth + 1)
    cosine, sine = rng.standard_normal((count, 2, bandwidth)).swapaxes(0, 1) * deviation
    spectrum = np.zeros((count, n // 2 + 1), dtype=complex)
    spectrum[:, 1 : bandwidth + 1] = (cosine - 1j * sine) / 2
    return values_of(spectrum, n)
