"""Evenly spaced periodic values to another grid, and what that costs."""

import numpy as np

from ..errors import StateError
from ..solvers.fourier import resample
from .state import BaseState, check_points

ROUND_OFF_SHARE = 1e-12


def to_grid(values: np.ndarray, n: int) -> BaseState:
    """Fourier interpolation onto x_j = j/n."""
    values = np.asarray(values, dtype=np.float64)
    if values.ndim != 1:
        raise StateError(f"a state is one list of values, not an array of shape {values.shape}")
    check_points(len(values), "the state")
    if not np.isfinite(values).all():
        point = int(np.argmin(np.isfinite(values)))
        raise StateError(f"the state is {values[point]} at index {point}; it must be finite")
    if len(values) == n:
        return BaseState(values, ())
    return BaseState(resampled(values, (n,)), (resampling_note(values, (n,)),))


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
    unit = values / (np.abs(values).max() or 1.0)
    # A finer grid, on which the mean square is the interpolant's.
    fine = tuple(size + 1 for size in own)
    whole, kept = (resampled(part, fine) for part in (unit, resampled(unit, shape)))
    share = np.sum((whole - kept) ** 2) / (np.sum(whole**2) or 1.0)
    lost = f"{100 * share:.3g}% of the energy" if share > ROUND_OFF_SHARE else "no energy"
    before, after = (" × ".join(map(str, sizes)) for sizes in (own, shape))
    return f"Resampled from {before} to {after} points by Fourier interpolation; {lost} was lost."


def seam_notes(values: np.ndarray, gaps: np.ndarray | None = None) -> tuple[str, ...]:
    """A note if the step from the last value to the first is unlike the steps around it.

    On an uneven grid, `gaps` holds the distance from each point to the next.
    """
    unit = values / (np.abs(values).max() or 1.0)
    steps = np.roll(unit, -1) - unit
    if gaps is not None:
        steps *= gaps[-1] / gaps
    before, after = steps[-4:-1], steps[:3]
    excess = abs(steps[-1] - (before[-1] + after[0]) / 2)
    if excess <= max(2 * np.abs([before, after]).max(), 1e-3 * np.ptp(unit), 1e-12):
        return ()
    return (
        f"There is a jump at the seam, from {values[-1]:.4g} at the end to {values[0]:.4g} at the "
        "start: the state is taken as periodic, so resampling it will ring.",
    )
