"""Evenly spaced periodic values to another grid, and what that costs."""

import numpy as np
from scipy import fft

from ..solvers.fourier import resample

# What holds for a whole stack is judged from its first states.
JUDGED_STATES = 16
# A note that begins so is shown as a warning.
WARNING = "Warning: "
# Shares of the energy. The second changes a state by 1%.
_ROUND_OFF = 1e-12
_MATTERS = 1e-4


def resampled(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Fourier interpolation of the last axes."""
    if values.shape[-len(shape) :] == shape:
        return values
    # In units of the peak, no amplitude overflows when it is summed or squared.
    peak = float(np.abs(values).max()) or 1.0
    values = values / peak
    for axis, size in enumerate(shape, -len(shape)):
        values = resample(values.swapaxes(axis, -1), size).swapaxes(axis, -1)
    return np.asarray(peak * values)


def resampling_note(values: np.ndarray, shape: tuple[int, ...]) -> str:
    own = values.shape[-len(shape) :]
    axes = tuple(range(-len(shape), 0))
    # Each field counts alike, whatever its units and its mean.
    peaks = np.abs(values).max(axes, keepdims=True)
    unit = values / np.where(peaks > 0, peaks, 1)
    unit = unit - unit.mean(axes, keepdims=True)
    # A finer grid, on which the mean square is the interpolant's.
    fine = tuple(size + 1 for size in own)
    whole = resampled(unit, fine)
    kept = resampled(resampled(unit, shape), fine)
    shares = np.mean((whole - kept) ** 2, axes) / (np.mean(whole**2, axes) + 1e-20)
    before, after = (" × ".join(map(str, sizes)) for sizes in (own, shape))
    what = f"Resampled from {before} to {after} points by Fourier interpolation"
    return loss_note(what, float(shares.mean()))


def loss_note(what: str, share: float) -> str:
    """A note on a conversion that lost this share of the energy about the mean."""
    lost = f"{100 * share:.3g}% of the energy" if share > _ROUND_OFF else "no energy"
    return f"{WARNING if share > _MATTERS else ''}{what}; {lost} was lost."


def leakage(values: np.ndarray) -> float:
    """The spectrum's floor: a wrong period spreads every mode over all the others."""
    amplitudes = np.abs(fft.rfft(values, norm="forward"))[1:]
    top = amplitudes[-max(2, len(amplitudes) // 8) :]
    return float(min(top.max(), np.quantile(amplitudes, 0.7, method="higher")))


def seam_notes(values: np.ndarray) -> tuple[str, ...]:
    """A note if the step from the last value to the first is unlike the steps around it."""
    unit = values / (np.abs(values).max() or 1.0)
    steps = np.roll(unit, -1) - unit
    before, after = steps[-4:-1], steps[:3]
    excess = abs(steps[-1] - (before[-1] + after[0]) / 2)
    if excess <= max(2 * np.abs([before, after]).max(), 1e-3 * np.ptp(unit), 1e-12):
        return ()
    return (
        f"There is a jump at the seam, from {values[-1]:.4g} at the end to {values[0]:.4g} at the "
        "start: the state is taken as periodic, so resampling it will ring.",
    )
