"""Values at any positions of any interval to samples at x_j = j/N."""

import math
from typing import NamedTuple

import numpy as np

from ..errors import StateError
from ..solvers.fourier import grid, shift
from .endpoint import repeats_first_point
from .positions import EvenGrid, fit_even_grid, is_monotone, roundest
from .resampling import seam_notes
from .state import MAX_POINTS, check_points

MAX_REFINEMENT = 16
# Steps from the domain's start to the first point; the first layout wins a tie.
LAYOUT_NOTES = {
    0.0: "",
    0.5: "x holds cell centres: shifted the values by half a cell with Fourier interpolation.",
    1.0: "x starts one step into the domain: moved the last point to the front.",
}


class Placed(NamedTuple):
    values: np.ndarray
    notes: list[str]
    # The file's own domain. Without one, its points only count.
    ends: tuple[float, float] | None = None


class EvenDomain(NamedTuple):
    start: float
    stop: float
    # A key of `LAYOUT_NOTES`.
    offset: float
    # The points that are left without a repeated end point.
    points: int
    notes: list[str]


def on_unit_grid(values: np.ndarray, x: np.ndarray | None, endpoint: bool | None) -> Placed:
    if x is None:
        values, notes = _settle_end(values, endpoint, margin=0.0)
        return Placed(values, [*notes, *seam_notes(values)])
    if not 0 < np.ptp(x) < 1e300:
        raise StateError("x does not span an interval: its values are all equal, or too large")

    notes = []
    if x[0] > x[-1] and is_monotone(x):
        x, values = x[::-1], values[::-1]
        notes.append("Reversed the points, since x descends.")
    elif not is_monotone(x):
        order = np.argsort(x, kind="stable")
        x, values = x[order], values[order]
        notes.append("Sorted the points by x.")
    if not _repeats_by_rounding(values, x):
        values, x = _merge_repeats(values, x, notes)
    even = fit_even_grid(x)
    if even is None or _smoother_as_given(values, x, even):
        placed = from_uneven(values, x, endpoint)
    else:
        placed = _from_even(values, even, endpoint)
    return placed._replace(notes=notes + placed.notes)


def _is_repeat(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.diff(x) <= 1e-10 * np.ptp(x))


def _repeats_by_rounding(values: np.ndarray, x: np.ndarray) -> bool:
    """A short number format repeats positions too, but the values go smoothly on."""
    if not (repeats := _is_repeat(x)).any() or fit_even_grid(x) is None:
        return False
    steps = np.abs(np.diff(values))
    changing = steps[repeats].mean() > 0.1 * steps[~repeats].mean()
    return bool(changing and np.abs(np.diff(values, n=2)).sum() < steps.sum())


def _merge_repeats(
    values: np.ndarray, x: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    repeats = _is_repeat(x)
    if not repeats.any():
        return values, x
    # Both sides of a jump or two may share a node; more than that is not one function.
    clashes = np.flatnonzero(repeats & (np.abs(np.diff(values)) > 0.01 * np.ptp(values)))
    if len(clashes) > 2:
        raise StateError(
            f"x = {x[clashes[0]]:g} appears with different values, as do other positions; "
            "the file holds several curves, or x has too few digits"
        )
    node = np.concatenate([[0], np.cumsum(~repeats)])
    check_points(node[-1] + 1, "the state, without its repeated nodes,")
    notes.append(f"Merged {repeats.sum()} repeated nodes by averaging their values.")
    return np.bincount(node, values) / np.bincount(node), x[np.concatenate([[True], ~repeats])]


def _smoother_as_given(values: np.ndarray, x: np.ndarray, even: EvenGrid) -> bool:
    """Tells a missing row or a slight stretch from positions that were only rounded."""
    if even.scatter <= 1e-6 * even.step or _is_repeat(x).any():
        return False
    as_given = np.diff(np.diff(values) / np.diff(x) * even.step, n=3)
    return bool(np.abs(as_given).sum() < 0.7 * np.abs(np.diff(values, n=4)).sum())


def _settle_end(
    values: np.ndarray, endpoint: bool | None, margin: float
) -> tuple[np.ndarray, list[str]]:
    repeated, reason = (
        repeats_first_point(values, margin) if endpoint is None else (endpoint, "as asked")
    )
    hint = "" if endpoint is not None else " The endpoint option overrides this."
    if not repeated:
        return values, [f"Kept the end point: {reason}.{hint}"] if reason else []
    check_points(len(values) - 1, "the state, without its end point,")
    return values[:-1], [f"Dropped the end point as a repeat of the first: {reason}.{hint}"]


def even_domain(values: np.ndarray, even: EvenGrid, endpoint: bool | None) -> EvenDomain:
    count, step = len(values), even.step
    reach = abs(even.first) + count * step
    slack = min(even.scatter + 1e-7 * reach, step / 5)

    def ends(offset: float, steps: int) -> tuple[float, float, float]:
        """The digits that a domain's ends take, and the ends."""
        low = even.first - offset * step
        (start, first), (stop, second) = (
            roundest(end, end - slack, end + slack) for end in (low, low + steps * step)
        )
        return first + second, start, stop

    counting = even.only_counts
    offsets = [0.0] if counting or abs(even.first) <= slack else list(LAYOUT_NOTES)
    offset = min(offsets, key=lambda offset: ends(offset, count)[0] + 0.3 * bool(offset))
    margin = 0.0 if counting else ends(offset, count)[0] - ends(0.0, count - 1)[0]
    values, notes = _settle_end(values, endpoint, margin)
    if len(values) < count:
        offset = 0.0
    return EvenDomain(*ends(offset, len(values))[1:], offset, len(values), notes)


def _from_even(values: np.ndarray, even: EvenGrid, endpoint: bool | None) -> Placed:
    start, stop, offset, count, notes = even_domain(values, even, endpoint)
    values = values[:count]
    notes += [*seam_notes(values), *_domain_notes(start, stop)]
    if even.scatter > 1e-3 * even.step:
        notes.append("Took x as evenly spaced: it is uneven only in its last digit.")
    notes += [LAYOUT_NOTES[offset]] * bool(offset)
    return Placed(at_nodes(values, offset), notes, None if even.only_counts else (start, stop))


def at_nodes(values: np.ndarray, offset: float) -> np.ndarray:
    """From points that stand `offset` steps after the nodes of the last axis."""
    if offset == 0.5:
        return shift(values, offset / values.shape[-1])
    return np.roll(values, int(offset), axis=-1)


def from_uneven(values: np.ndarray, x: np.ndarray, endpoint: bool | None) -> Placed:
    """Along the last axis. The first line decides about the end point."""
    from scipy.interpolate import CubicSpline

    line = values.reshape(-1, len(x))[0]
    gaps, slack = np.diff(x), 1e-7 * np.abs(x).max()
    reach = min(2 * gaps.max(), np.ptp(x) / 3)
    start = roundest(x[0], x[0] - reach, x[0] + slack)[0]
    stop = roundest(x[-1], x[-1] - slack, x[-1] + reach)[0]
    spans_domain = (stop - start) - np.ptp(x) <= 2 * slack
    if endpoint is None:
        end_step = min(abs(line[1] - line[0]), abs(line[-1] - line[-2]))
        endpoint = bool(spans_domain or abs(line[-1] - line[0]) < 1e-3 * end_step)
    if endpoint:
        notes = ["Dropped the end point as a repeat of the first: x includes both ends."]
        start, stop, x, values = x[0], x[-1], x[:-1], values[..., :-1]
        check_points(len(x), "the state, without its end point,")
    else:
        notes = ["Kept the end point, and took the simplest interval around x as the domain."]
        stop += gaps[-1] if spans_domain else 0.0

    nodes = (np.append(x, x[0] + stop - start) - start) / (stop - start)
    finest = math.ceil(1 / np.diff(nodes).min() - 1e-6)
    size = min(max(finest, len(x)), MAX_REFINEMENT * len(x), MAX_POINTS)
    spline = CubicSpline(nodes, np.append(values, values[..., :1], -1), -1, bc_type="periodic")
    notes.append(
        f"x is uneven: resampled its {len(x)} nodes onto {size} even points by a periodic spline."
    )
    seam = seam_notes(line[: len(x)], np.diff(nodes))
    return Placed(spline(grid(size)), [*notes, *seam, *_domain_notes(start, stop)], (start, stop))


def _domain_notes(start: float, stop: float) -> list[str]:
    if abs(start) < 1e-6 and abs(stop - 1) < 1e-6:
        return []
    note = f"Rescaled the domain [{start:.6g}, {stop:.6g}) to [0, 1); the values are unchanged."
    if abs(stop - start - 1) > 1e-6:
        note += f" To keep the file's units, give length={stop - start:.6g}."
    return [note]
