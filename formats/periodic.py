"""States from a file, on the even and periodic grid that our own equations need."""

import math
from dataclasses import replace

import numpy as np

from ..errors import StateError
from ..solvers.fourier import grid
from .domain import Domain, domain_of, in_order
from .positions import fit_even_grid, is_monotone
from .resampling import JUDGED_STATES, loss_note
from .state import MAX_POINTS, MAX_VALUES, BaseState, check_points

MAX_REFINEMENT = 16


def is_regular(x: np.ndarray | None) -> bool:
    """Whether positions rise evenly, so that the values say all there is to know."""
    return x is None or (x[0] < x[-1] and is_monotone(x, strictly=True) and bool(fit_even_grid(x)))


def on_periodic_grid(state: BaseState) -> BaseState:
    """The state sorted, without a repeated end point, and resampled if its nodes are uneven."""
    values = state.values
    notes = list(state.notes)
    count = len(state.positions)  # so many of the last axes are space
    for axis, name, x in zip(range(-count, 0), "xyz", state.positions, strict=False):
        lines = np.moveaxis(values, axis, -1)
        domain = domain_of(lines, x, state.endpoint)
        if x is not None and not is_regular(x):
            if (np.diff(x) < 0).any():
                notes.append(f"Sorted the points by {name}.")
            lines, x = in_order(lines, x)
            if merged := values.shape[axis] - len(x):
                notes.append(f"Merged {merged} repeated nodes by averaging their values.")
        if domain.repeats_first_point:
            lines = lines[..., :-1]
            remedy = "" if state.endpoint else "; set endpoint to false to keep it"
            notes.append(f"Dropped the last point in {name}, a repeated end point{remedy}.")
        check_points(lines.shape[-1], "the state, without its repeated points,")
        if x is not None and not domain.is_even:
            lines = _on_even_nodes(lines, x[: lines.shape[-1]], domain, notes)
        values = np.moveaxis(lines, -1, axis)
    return replace(
        state, values=values, notes=tuple(notes), positions=(None,) * count, endpoint=False
    )


def _on_even_nodes(
    lines: np.ndarray, x: np.ndarray, domain: Domain, notes: list[str]
) -> np.ndarray:
    assert domain.length
    nodes = (x - domain.start) / domain.length
    finest = math.ceil(1 / np.diff(nodes, append=nodes[0] + 1).min() - 1e-6)
    most = min(MAX_REFINEMENT * len(x), MAX_POINTS, MAX_VALUES * len(x) // lines.size)
    even = grid(max(min(finest, most), len(x)))
    values = _spline(lines, nodes, even)
    if not np.isfinite(values).all():
        raise StateError("the values are too large to interpolate in float64")
    given = np.atleast_2d(lines)[:JUDGED_STATES]
    found = np.atleast_2d(values)[:JUDGED_STATES]
    peak = np.abs(given).max() or 1.0
    lost = np.sum(np.abs((_spline(found, even, nodes) - given) / peak) ** 2)
    whole = np.sum(np.abs((given - given.mean(axis=-1, keepdims=True)) / peak) ** 2)
    what = f"Resampled {len(x)} uneven nodes onto {len(even)} even points by a periodic spline"
    notes.append(loss_note(what, lost / (whole or 1.0)))
    return values


def _spline(lines: np.ndarray, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    from scipy.interpolate import CubicSpline  # it is slow to import

    closed = np.append(lines, lines[..., :1], axis=-1)
    spline = CubicSpline(np.append(nodes, nodes[0] + 1), closed, axis=-1, bc_type="periodic")
    return np.asarray(spline(wanted))
