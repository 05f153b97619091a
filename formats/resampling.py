"""Evenly spaced periodic values to another grid, and what that costs."""

import numpy as np

from ..errors import StateError
from ..solvers.fourier import mode_energy, resample, spectrum_on, values_of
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
    # In units of the peak, no amplitude overflows when it is summed or squared.
    peak = float(np.abs(values).max()) or 1.0
    share = _share_lost(values / peak, n)
    lost = f"{100 * share:.3g}% of the energy" if share > ROUND_OFF_SHARE else "no energy"
    note = f"Resampled from {len(values)} to {n} points by Fourier interpolation; {lost} was lost."
    return BaseState(peak * resample(values / peak, n), (note,))


def _share_lost(values: np.ndarray, n: int) -> float:
    energy = mode_energy(values).sum()
    if n > len(values) or energy == 0:
        return 0.0
    kept = values_of(spectrum_on(resample(values, n), len(values)), len(values))
    return float(mode_energy(values - kept).sum() / energy)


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
