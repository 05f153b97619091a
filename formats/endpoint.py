"""Whether the last of some evenly spaced values repeats the first."""

import numpy as np
from scipy import fft

from .state import MIN_POINTS

# Positions whose ends are this many digits simpler one way than the other settle the matter.
CLEAR_MARGIN = 1.5
# A repeat softens a true kink about sixfold, so keeping it takes far more proof than dropping it.
SMOOTHER_WITHOUT, SMOOTHER_WITH = 4.0, 30.0
ROUND_OFF = 1e-14
# What holds for a whole stack is judged from its first states, and their liveliest lines.
JUDGED_STATES, _JUDGED_LINES = 16, 8


def without_repeats(
    stack: np.ndarray, dimensions: int, endpoint: bool | None
) -> tuple[np.ndarray, list[str]]:
    """A view of the stack without the last point of each axis on which it repeats the first."""
    notes = []
    for axis, name in zip(range(-dimensions, 0), "xyz", strict=False):
        lines = np.moveaxis(stack[:JUDGED_STATES], axis, -1).reshape(-1, stack.shape[axis])
        lines = lines[np.argsort(-lines.std(axis=1))[:_JUDGED_LINES]].astype(float)
        verdicts = [repeats_first_point(line) for line in lines if np.ptp(line)]
        if endpoint or (endpoint is None and verdicts and all(found for found, _ in verdicts)):
            stack = np.moveaxis(np.moveaxis(stack, axis, 0)[:-1], 0, axis)
            reason = "" if endpoint else f" ({verdicts[0][1]}); set endpoint to false to keep it"
            notes.append(f"Dropped the last point in {name}, a repeated end point{reason}.")
    return stack, notes


def repeats_first_point(values: np.ndarray, margin: float = 0.0) -> tuple[bool, str]:
    """The verdict and its reason; the reason is empty where there was no doubt.

    `margin` is how many digits simpler the domain's ends are if the last point is one of them.
    """
    count = len(values)
    if count <= MIN_POINTS:
        return False, ""
    unit = values / (np.abs(values).max() or 1.0)
    gap = abs(unit[-1] - unit[0])
    step = min(abs(unit[1] - unit[0]), abs(unit[-1] - unit[-2]))
    equal = gap <= 1e-6 * np.ptp(unit) + ROUND_OFF
    close = equal or gap <= 0.05 * step
    if margin <= 0 and not close:
        return False, ""
    if margin <= -CLEAR_MARGIN:
        return False, "x stops one step short of the domain's end"

    smoother_dropped = _smoother_without_last(unit)
    if margin > 0:
        if not close and smoother_dropped is False:
            return False, "though x reaches the domain's end, the values join smoothly only with it"
        if close or margin >= CLEAR_MARGIN - 0.5:
            return True, "x includes both ends of the domain"
        return False, "the first and last values differ"
    if smoother_dropped is not None:
        return smoother_dropped, f"the seam is smoother with{'out' * smoother_dropped} it"
    if margin < 0:
        return False, "x stops one step short of the domain's end"
    if not equal:
        return False, "the first and last values differ slightly"
    resolution = np.diff(np.unique(unit)).min(initial=np.inf)
    if step > max(1e-4 * np.ptp(unit), 3 * resolution):
        return True, "it equals the first where the state is not flat"
    repeated = _is_round(count - 1) and not _is_round(count)
    return repeated, f"the ends are equal but flat, so the count of {count} points decided"


def _is_round(count: int) -> bool:
    return count % 10 == 0 or count % 16 == 0 or count in (4, 8)


def _smoother_without_last(unit: np.ndarray) -> bool | None:
    for roughness in (leakage, _seam_roughness):
        kept, dropped = roughness(unit) + ROUND_OFF, roughness(unit[:-1]) + ROUND_OFF
        if dropped > SMOOTHER_WITH * kept:
            return False
        if kept > SMOOTHER_WITHOUT * dropped:
            return True
    return None


def leakage(values: np.ndarray) -> float:
    """The spectrum's floor: a wrong period spreads every mode over all the others."""
    amplitudes = np.abs(fft.rfft(values, norm="forward"))[1:]
    top = amplitudes[-max(2, len(amplitudes) // 8) :]
    return float(min(top.max(), np.quantile(amplitudes, 0.7, method="higher")))


def _seam_roughness(unit: np.ndarray) -> float:
    """Local, so that a shock elsewhere does not drown it."""
    return float(np.abs(np.diff(unit.take(range(-4, 4), mode="wrap"), n=4)).max())
