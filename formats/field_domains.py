"""A test set or a field on the audit's kind of grid. It may have walls, so little is changed."""

import numpy as np

from ..errors import AmbiguousStateError, StateError
from .domain import LAYOUT_NOTES, at_nodes, even_domain, from_uneven
from .endpoint import JUDGED_STATES, without_repeats
from .positions import fit_even_grid, is_monotone
from .state import BaseState


def on_even_grid(
    values: np.ndarray,
    positions: list[np.ndarray | None],
    endpoint: bool | None,
    regrid: bool | None,
) -> BaseState:
    """Without `endpoint`, the audit decides it, since that knows if the domain is periodic."""
    notes, lengths = [], []
    for axis, (name, x) in enumerate(zip("xyz", positions, strict=False), -len(positions)):
        lines, length = np.moveaxis(values, axis, -1), None
        if x is not None:
            lines, more, length = _along(lines, x, name, endpoint, regrid)
            notes += more
        if endpoint and (x is None or lines.shape[-1] == values.shape[axis]):
            lines = without_repeats(lines, 1, endpoint)[0]
            notes.append(f"Dropped the last point in {name}, a repeated end point.")
        values = np.moveaxis(lines, -1, axis)
        lengths += [float(f"{length:.9g}")] if length else []
    if len(lengths) < len(positions):
        return BaseState(values, tuple(notes))
    if any(abs(length - 1) > 1e-6 for length in lengths):
        given = ",".join(f"{length:.6g}" for length in lengths)
        notes.append(f"To keep the file's units, give length={given}.")
    return BaseState(values, tuple(notes), lengths[0] if len(lengths) == 1 else tuple(lengths))


def _along(
    lines: np.ndarray, x: np.ndarray, name: str, endpoint: bool | None, regrid: bool | None
) -> tuple[np.ndarray, list[str], float | None]:
    notes = []
    if regrid is not False and (np.diff(x) < 0).any():
        lines, x = lines[..., np.argsort(x)], np.sort(x)
        notes.append(f"Sorted the points by {name}.")
    if regrid is not False and not is_monotone(x, strictly=True):
        raise StateError(
            f"{name} repeats a position; set regrid to false to keep the values as stored"
        )
    if (even := fit_even_grid(np.sort(x))) is None:
        if regrid is None:
            raise AmbiguousStateError(
                f"{name} is uneven; set regrid to true to resample it by a periodic spline, or to "
                "false to keep the values on their own mesh",
                "regrid",
                ["true", "false"],
            )
        if not regrid:
            return lines, [f"{name} is uneven, and the values are kept as stored."], None
        lines, more, ends = from_uneven(lines, x, endpoint)
        return lines, notes + more, ends and ends[1] - ends[0]
    probes = lines[:JUDGED_STATES].reshape(-1, len(x))
    domain = even_domain(probes[probes.std(axis=1).argmax()], even, endpoint)
    if domain.offset and (regrid or (regrid is None and _joins_smoothly(probes))):
        lines = at_nodes(lines, domain.offset)
        notes.append(name + LAYOUT_NOTES[domain.offset][1:])
    elif domain.offset == 0.5:
        notes.append(f"{name} holds cell centres, and the values are kept there.")
    return lines, notes, None if even.only_counts else domain.stop - domain.start


def _joins_smoothly(lines: np.ndarray) -> bool:
    """A wall leaves a jump or a kink at the seam, which a Fourier shift would smear."""
    bends = np.abs(np.diff(np.concatenate([lines, lines[:, :2]], axis=1), n=2))
    return bool(bends[:, -2:].max() <= 1.5 * bends[:, :-2].max())
