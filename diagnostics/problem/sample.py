"""The states that a request gives or names by id, on the audit's grid."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import State, States
from ...core.grid import Grid
from ...errors import RequestError
from ...formats import store
from ...formats.endpoint import JUDGED_STATES, without_repeats
from ...formats.given import Given
from ...formats.resampling import resampled, resampling_note, seam_notes

if TYPE_CHECKING:
    from .request import AuditRequest, ResolvedRequest


class Sample:
    """A stack of states. Each is put on the grid when it is read, so memory stays flat."""

    def __init__(self, values: States, grid: Grid, notes: tuple[str, ...] = ()) -> None:
        self._values, self._grid, self.notes = values, grid, notes

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> State:
        return resampled(np.array(self._values[index], dtype=float), self._grid.shape)

    def __iter__(self) -> Iterator[State]:
        return (self[index] for index in range(len(self)))


def given_shape(request: "AuditRequest") -> tuple[int, tuple[int, ...] | None]:
    """The number of states, and the shape of each unless they are still to be made."""
    is_stack = request.states is not None
    source = request.states if is_stack else request.base
    if isinstance(source, str) and source.startswith("sha256:"):
        raise RequestError("a report holds only the hash of so large an array; give the array")
    if isinstance(source, str) and store.is_id(source):
        stored = store.describe(source)
        if stored.count and not is_stack:
            raise RequestError(f"{source} is a stack of {stored.count} states; give it as `states`")
        return stored.count or 1, stored.shape
    if is_stack and isinstance(source, str):
        raise RequestError(
            f"states is a count, an array or a stored stack's id, got {source[:80]!r}; in Python, "
            "read a file with read_states"
        )
    if isinstance(source, tuple):
        return 1, (len(source),)
    if isinstance(source, Given):
        shape = source.values.shape
        return (shape[0], shape[1:]) if is_stack else (1, shape)
    return source if isinstance(source, int) else 1, None


def given_sample(request: "ResolvedRequest") -> Sample | None:
    """None where the states are named or random."""
    grid, source = request.grid, request.base if request.states is None else request.states
    if given_shape(request)[1] is None:
        return None
    if isinstance(source, str):
        stored = store.describe(source)
        values, notes = _stored(source), [*stored.notes]
        settled = stored.count is None and len(stored.shape) == 1  # by the reader of lines
    else:
        values = source.values if isinstance(source, Given) else np.array(source)
        values, notes = values[None] if request.states is None else values, [*request.notes]
        settled = bool(notes) and request.states is None and values.ndim == 2
    # Only our own solvers are known to be periodic; a user's is given what the user gave.
    if request.endpoint or not (settled or request.truth):
        values, dropped = without_repeats(values, grid.dimensions, request.endpoint)
        notes += dropped
    if not (settled or request.truth) and request.states is None and values.ndim == 2:
        notes += seam_notes(values[0])
    if values.shape[-grid.dimensions :] != grid.shape:
        notes.append(resampling_note(np.array(values[:JUDGED_STATES], dtype=float), grid.shape))
    return Sample(values, grid, tuple(dict.fromkeys(notes)))


@lru_cache(maxsize=4)
def _stored(state_id: str) -> States:
    """An id is a hash of the values, so this cannot go stale."""
    return store.load(state_id).reshape(-1, *store.describe(state_id).shape)
