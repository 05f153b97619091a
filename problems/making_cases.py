"""The cases of a problem: the user's states or runs, or states that are drawn for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import States
from ..core.grid import Grid
from ..core.space import Space
from ..core.spectrum import DataSpectrum
from ..formats import store
from ..formats.periodic import on_periodic_grid
from ..formats.resampling import JUDGED_STATES, resampling_note, seam_notes
from ..formats.state import BaseState
from ..models.prompts import Stream
from ..solvers.equation import Equation
from .arrays import UserArray, UserRuns, as_floats, stored_values
from .cases import Cases, InputCases, RunCases
from .definition import CompleteDefinition
from .inputs import NamedInputs
from .spaces import Flattened, declared_for, declared_space, plain_space


def main_space(
    definition: CompleteDefinition, declared: Space | Mapping[str, Space] | None
) -> Space:
    """The space of a state, or of a map's main input."""
    shape, is_complex = definition.source.shape, definition.source.is_complex
    if space := declared_for(declared, definition.main_argument):
        if isinstance(space, Grid):
            space = Grid(space.shape, definition.length, mask=space.mask)
        if shape is None:
            return space.with_channels(definition.channels)
        return declared_space(space, shape, "a state", is_complex=is_complex)
    if definition.horizon or definition.equation or shape is None:
        return definition.grid
    plain = plain_space(shape, definition.channels, is_complex=is_complex)
    return definition.grid if definition.n and not isinstance(plain, Flattened) else plain


def cases_of(
    definition: CompleteDefinition,
    equation: Equation[Any] | None,
    space: Space,
    inputs: NamedInputs,
    span: int,
) -> Cases:
    """The cases of an audit. From data they are frames that have `span` more after them."""
    source = definition.source
    if main := definition.main_argument:
        rows = np.arange(source.count)
        return InputCases(inputs, main, rows, np.zeros_like(rows))
    if definition.data is not None:
        return _runs(definition, space, inputs).spread(source.count, span)
    if source.shape is None:
        return Cases(space.as_given(_made_states(definition, equation, space)), space, inputs)
    return _given_states(definition, space, inputs)


def _runs(definition: CompleteDefinition, space: Space, inputs: NamedInputs) -> RunCases:
    runs: Any = definition.data
    notes = definition.notes
    if isinstance(runs, str):
        runs, notes = UserRuns(stored_values(runs)), tuple(store.describe(runs).notes)
    if tuple(runs.values.shape[2:]) != space.given_shape:
        notes += (resampling_note(runs.frames(0, 0, 1).real, space.shape),)
    return RunCases(runs, space, inputs, notes)


def _given_states(definition: CompleteDefinition, space: Space, inputs: NamedInputs) -> Cases:
    is_single = definition.states is None
    given = definition.base if is_single else definition.states
    endpoint, positions = definition.endpoint, [None] * space.dimensions
    if isinstance(given, str):
        stored, details = store.describe(given), store.details_of(given)
        values, notes = stored_values(given), list(stored.notes)
        positions = details.get("positions", positions)
        if endpoint is None and stored.count is None and len(stored.shape) == 1:
            endpoint = details.get("endpoint", False)  # that of a line is settled when it is stored
    else:
        values = given.values if isinstance(given, UserArray) else np.array(given)
        values, notes = values[None] if is_single else values, list(definition.notes)
    # Only our own solvers are known to be periodic; a user's is given what the user gave.
    is_periodic = definition.has_solver and not definition.truth
    if is_periodic or definition.endpoint:
        axes = tuple(np.array(x) if x and is_periodic else None for x in positions)
        state = on_periodic_grid(BaseState(values, tuple(notes), positions=axes, endpoint=endpoint))
        values, notes = state.values, list(state.notes)
    if is_periodic and is_single and values.ndim == 2:
        notes += seam_notes(values[0].astype(float))
    if values.shape[1:] != space.given_shape:
        notes.append(resampling_note(as_floats(values[:JUDGED_STATES]).real, space.shape))
    return Cases(values, space, inputs, tuple(dict.fromkeys(notes)))


def _made_states(
    definition: CompleteDefinition, equation: Equation[Any] | None, space: Space
) -> States:
    """One of the equation's named states, or random ones."""
    grid, eta, bandwidth = definition.grid, definition.eta, definition.bandwidth
    if equation and definition.base in equation.base_states:
        return equation.named_state(str(definition.base), grid, eta)[None]
    rng, count = Stream.QUERIES.seeded(definition.base_seed), definition.states or 1
    if equation:
        return equation.draw_states(rng, count, grid, eta, bandwidth)
    basis = space.basis(None if definition.basis == "pod" else definition.basis)
    return space.physical(DataSpectrum.smooth(basis, bandwidth).draw(rng, count))
