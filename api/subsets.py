"""Part of a test set, as the fields of an audit."""

from typing import Any

from ..core.arrays import Array
from ..core.operator import STATE, Inputs
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.sources import has_state


def arguments_at(setup: Setup, cases: Array) -> Inputs:
    """Each argument of the user's functions, as the user would give it."""
    named = setup.inputs.at(cases, 0 * cases)
    if not has_state(vars(setup.request)):
        return named
    return {STATE: setup.grid.as_given(setup.sample.stack(cases)), **named}


def fields_at(setup: Setup, cases: Array, main: str) -> dict[str, Any]:
    """`main` is the field that held the argument that goes by position."""
    named = dict(arguments_at(setup, cases))
    settled = {"endpoint": False, "n": setup.request.n}
    fields = {main: named.pop(STATE), **settled} if STATE in named else {}
    return fields | ({"inputs": named} if named else {})
