"""Values at any positions of any interval to samples at x_j = j/N."""

import math
from typing import NamedTuple

import numpy as np

from ..errors import AmbiguousStateError, StateError
from ..solvers.fourier import grid, shift
from .endpoint import JUDGED_STATES, repeats_first_point
from .positions import EvenGrid, fit_even_grid, is_monotone, roundest
from .resampling import seam_notes
from .state import MAX_POINTS, BaseState, check_points

MAX_REFINEMENT = 16
# Steps from the domain's start to the first point; the first one wins a tie.
_OFFSET_NOTES = {
    0.0: "",
    0.5: "holds cell centres: shifted the values by half a cell with Fourier interpolation.",
    1.0: "starts one step into the domain: moved the last point to the front.",
}
# The file's own domain. Without one, its points only count.
Ends = tuple[float, float] | None


class _Axis(NamedTuple):
    name: str
    endpoint: bool | None
    regrid: bool | None
    # A lone line is taken as periodic. Anything else may have walls, so little of it is changed,
    # and the audit decides about its end point.
    is_periodic: bool
    notes: list[str]


def on_even_grid(
    given: np.ndarray,
    positions: list[np.ndarray | None],
    endpoint: bool | None,
    regrid: bool | None,
) -> BaseState:
    is_periodic = given.ndim == 1 and regrid is not False
    values, notes, lengths = given, list[str](), []
    for at, (name, x) in enumerate(zip("xyz", positions, strict=False), -len(positions)):
        axis = _Axis(name, endpoint, is_periodic or regrid, is_periodic, [])
        lines, ends = _along(np.moveaxis(values, at, -1), x, axis)
        values, notes = np.moveaxis(lines, -1, at), notes + axis.notes
        lengths += [float(f"{ends[1] - ends[0]:.9g}")] if ends else []
    if regrid is not False and not np.isfinite(values).all():
        raise StateError("the values are too large to interpolate in float64")
    points = None
    if is_periodic:
        places = (
            (x - ends[0]) / lengths[0]
            if ends and x is not None
            else np.arange(len(given)) / len(values)
        )
        points = np.stack([places, given])
        if ends and np.abs(np.subtract(ends, (0, 1))).max() > 1e-6:
            notes.append(f"Rescaled the domain [{ends[0]:.6g}, {ends[1]:.6g}) to [0, 1).")
    if len(lengths) < len(positions):
        return BaseState(values, tuple(notes), None, points)
    if any(abs(length - 1) > 1e-6 for length in lengths):
        sizes = ",".join(f"{length:.6g}" for length in lengths)
        notes.append(f"To keep the file's units, give length={sizes}.")
    return BaseState(values, tuple(notes), tuple(lengths) if lengths[1:] else lengths[0], points)


def _along(lines: np.ndarray, x: np.ndarray | None, axis: _Axis) -> tuple[np.ndarray, Ends]:
    if x is None:
        return _from_even(lines, EvenGrid(0, 1, 0), axis)
    if axis.regrid is not False:
        if not 0 < np.ptp(x) < 1e300:
            raise StateError(
                f"{axis.name} does not span an interval: its values are all equal, or too large"
            )
        if (np.diff(x) < 0).any():
            order = np.arange(len(x))[::-1] if is_monotone(x) else np.argsort(x, kind="stable")
            lines, x = lines[..., order], x[order]
            axis.notes.append(f"Sorted the points by {axis.name}.")
        if axis.is_periodic and not _repeats_by_rounding(lines, x):
            lines, x = _merge_repeats(lines, x, axis.notes)
        elif not (axis.is_periodic or is_monotone(x, strictly=True)):
            raise StateError(
                f"{axis.name} repeats a position; set regrid to false to keep the values as stored"
            )
    even = fit_even_grid(x)
    if even and not (axis.is_periodic and _smoother_as_given(lines, x, even)):
        return _from_even(lines, even, axis)
    if axis.regrid is None:
        raise AmbiguousStateError(
            f"{axis.name} is uneven; set regrid to true to resample it by a periodic spline, or to "
            "false to keep the values on their own mesh",
            "regrid",
            ["true", "false"],
        )
    if axis.regrid:
        return _from_uneven(lines, x, axis)
    axis.notes.append(f"{axis.name} is uneven, and the values are kept as stored.")
    return _from_even(lines, EvenGrid(0, 1, 0), axis)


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


def _from_even(lines: np.ndarray, even: EvenGrid, axis: _Axis) -> tuple[np.ndarray, Ends]:
    count, step, notes = lines.shape[-1], even.step, axis.notes
    slack = min(even.scatter + 1e-7 * (abs(even.first) + count * step), step / 5)

    def ends(offset: float, steps: int) -> tuple[float, float, float]:
        """The digits that a domain's ends take, and the ends."""
        low = even.first - offset * step
        (start, first), (stop, second) = (
            roundest(end, end - slack, end + slack) for end in (low, low + steps * step)
        )
        return first + second, start, stop

    offsets = [0.0] if even.only_counts or abs(even.first) <= slack else list(_OFFSET_NOTES)
    offset = min(offsets, key=lambda offset: ends(offset, count)[0] + 0.3 * bool(offset))
    margin = 0.0 if even.only_counts else ends(offset, count)[0] - ends(0.0, count - 1)[0]
    probes = np.nan_to_num(np.atleast_2d(lines)[:JUDGED_STATES].real.reshape(-1, count))
    repeated, reason = bool(axis.endpoint), "as asked"
    if axis.endpoint is None:
        repeated, reason = repeats_first_point(probes[probes.std(axis=1).argmax()], margin)
        reason += ". The endpoint option overrides this" * bool(reason)
    if repeated and (axis.is_periodic or axis.endpoint):
        check_points(count - 1, "the state, without its end point,")
        lines = lines[..., :-1]
        notes.append(f"Dropped the end point in {axis.name} as a repeat of the first: {reason}.")
    elif axis.is_periodic and reason:
        notes.append(f"Kept the end point: {reason}.")
    elif repeated and axis.regrid is False:
        notes.append(f"If the last point in {axis.name} repeats the first, set endpoint to true.")
    notes += seam_notes(lines) if axis.is_periodic else ()
    if even.scatter > 1e-3 * step:
        notes.append(f"Took {axis.name} as evenly spaced: it is uneven only in its last digit.")
    offset *= not repeated
    if offset and (axis.regrid or (axis.regrid is None and _joins_smoothly(probes))):
        lines = shift(lines, 0.5 / count) if offset == 0.5 else np.roll(lines, 1, axis=-1)
        notes.append(f"{axis.name} {_OFFSET_NOTES[offset]}")
    elif offset == 0.5:
        notes.append(f"{axis.name} holds cell centres, and the values are kept there.")
    return lines, None if even.only_counts else ends(offset, count - repeated)[1:]


def _joins_smoothly(lines: np.ndarray) -> bool:
    """A wall leaves a jump or a kink at the seam, which a Fourier shift would smear."""
    bends = np.abs(np.diff(np.concatenate([lines, lines[:, :2]], axis=1), n=2))
    return bool(bends[:, -2:].max() <= 1.5 * bends[:, :-2].max())


def _from_uneven(values: np.ndarray, x: np.ndarray, axis: _Axis) -> tuple[np.ndarray, Ends]:
    """The first line decides about the end point."""
    from scipy.interpolate import CubicSpline

    line, endpoint, notes = values.reshape(-1, len(x))[0], axis.endpoint, axis.notes
    gaps, slack = np.diff(x), 1e-7 * np.abs(x).max()
    reach = min(2 * gaps.max(), np.ptp(x) / 3)
    start = roundest(x[0], x[0] - reach, x[0] + slack)[0]
    stop = roundest(x[-1], x[-1] - slack, x[-1] + reach)[0]
    spans_domain = (stop - start) - np.ptp(x) <= 2 * slack
    if endpoint is None:
        end_step = min(abs(line[1] - line[0]), abs(line[-1] - line[-2]))
        endpoint = bool(spans_domain or abs(line[-1] - line[0]) < 1e-3 * end_step)
    if endpoint:
        notes.append("Dropped the end point as a repeat of the first: x includes both ends.")
        start, stop, x, values = x[0], x[-1], x[:-1], values[..., :-1]
        check_points(len(x), "the state, without its end point,")
    else:
        notes.append("Kept the end point, and took the simplest interval around x as the domain.")
        stop += gaps[-1] if spans_domain else 0.0

    nodes = (np.append(x, x[0] + stop - start) - start) / (stop - start)
    finest = math.ceil(1 / np.diff(nodes).min() - 1e-6)
    size = min(max(finest, len(x)), MAX_REFINEMENT * len(x), MAX_POINTS)
    spline = CubicSpline(nodes, np.append(values, values[..., :1], -1), -1, bc_type="periodic")
    notes.append(
        f"x is uneven: resampled its {len(x)} nodes onto {size} even points by a periodic spline."
    )
    notes += seam_notes(line[: len(x)], np.diff(nodes))
    return spline(grid(size)), (start, stop)
