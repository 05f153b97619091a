"""The arguments of a problem that has only some of another's runs or cases."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..errors import RequestError
from ..formats.state import BaseState
from .arrays import SomeRuns, values_of
from .cases import Cases, Indices, RunCases
from .definition import CompleteDefinition


def fields_of_subset(
    definition: CompleteDefinition, cases: Cases, indices: Indices
) -> dict[str, Any]:
    """The arguments that change. Whatever the whole test set settled is stated in them."""
    chosen = checked_indices(indices, definition.run_count)
    fields: dict[str, Any] = {"notes": cases.notes, "shown": None}
    fields |= {
        name: getattr(definition, name) for name in ("space", "channels", "channel_names", "basis")
    }
    if isinstance(cases, RunCases):
        rows = cases.starts(definition.run_count, [0]).rows[chosen]
        fields |= {"data": SomeRuns(cases.runs.values, rows), "states": None, "n": definition.n}
        fields |= {"horizon": definition.horizon, "length": definition.length}
    else:
        rows = cases.rows[chosen]
    inputs = {name: _rows(values_of(each), rows) for name, each in definition.named_inputs.items()}
    fields["inputs"] = inputs or None
    if definition.outputs is not None:
        fields["outputs"] = values_of(definition.outputs)[rows]
    if cases.varied is None and not isinstance(cases, RunCases):
        values = cases.space.as_given(cases.stack(chosen))
        states = BaseState(values, cases.notes, has_known_axes=True)
        fields |= {"states": states, "base": None, "endpoint": False, "n": definition.n}
        if not definition.horizon:
            fields["horizon"] = 0.0
    return fields


def _rows(values: Array, rows: Array) -> Array:
    """An input with a single value serves every case."""
    return values[rows] if np.ndim(values) and len(values) > 1 else values


def checked_indices(indices: Indices, count: int) -> Array:
    try:
        chosen = np.arange(count)[indices if isinstance(indices, slice) else np.asarray(indices)]
    except IndexError:
        chosen = np.empty(0)
    if chosen.ndim != 1 or not chosen.size:
        raise RequestError(
            f"a subset takes one or more indices from 0 to {count - 1}, got {indices!r:.60}"
        )
    return chosen
